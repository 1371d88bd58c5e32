//! Checks a launch's sizes, so that a mistake gets a sentence rather than an error code.

use oclave_link::{KernelInfo, Range};
use oclave_protocol::{
    Expr,
    api::{ErrorCode, JobError},
    plan::{Launch, Plan},
};

use super::bad_value;
use crate::worker::server::Limits;

/// `None` if there are no work-items.
pub fn range(
    field: &str,
    launch: &Launch,
    kernel: &KernelInfo,
    plan: &Plan,
    limits: &Limits,
    rounds: &[u64],
) -> Result<Option<Range>, JobError> {
    let sizes = |part: &str, given: &[Expr], mut sizes: [usize; 3]| {
        for (axis, (size, given)) in sizes.iter_mut().zip(given).enumerate() {
            *size = given.count(rounds).map_err(|error| bad_value(&format!("{field}.{part}[{axis}]"), error))? as usize;
        }
        Ok::<_, JobError>(sizes)
    };
    let range = Range {
        dimensions: launch.global.len() as u8,
        offset: sizes("offset", launch.offset.as_deref().unwrap_or_default(), [0; 3])?,
        global: sizes("global", &launch.global, [1; 3])?,
        local: launch
            .local
            .as_ref()
            .map(|local| sizes("local", local, [1; 3]))
            .transpose()?
            .or(kernel.required_work_group),
    };
    if range.global.contains(&0) {
        return Ok(None);
    }
    // From OpenCL C 2.0 on, a device may allow a smaller last work-group.
    let uniform =
        || !limits.uneven_groups || !["-cl-std=CL2", "-cl-std=CL3"].iter().any(|std| plan.options.contains(std));
    match fault(&range, kernel, limits, uniform) {
        Some(fault) => Err(JobError::new(ErrorCode::BadWorkSize, format!("{field}.{fault}"))),
        None => Ok(Some(range)),
    }
}

fn fault(range: &Range, kernel: &KernelInfo, limits: &Limits, uniform: impl Fn() -> bool) -> Option<String> {
    let Range { offset, global, local, .. } = *range;
    let name = &kernel.name;
    let product = |sizes: [usize; 3]| sizes.into_iter().try_fold(1, usize::checked_mul);
    if product(global).is_none() || (0..3).any(|axis| offset[axis].checked_add(global[axis]).is_none()) {
        return Some("global: there are more work-items than 64 bits can number".to_owned());
    }
    let local = local?;
    let shown = &local[..range.dimensions.into()];
    if let Some(required) = kernel.required_work_group.filter(|&required| required != local) {
        return Some(format!("local: {name} requires the work-group size {required:?}, not {shown:?}"));
    }
    let largest = kernel.largest_work_group;
    if product(local).is_none_or(|items| items == 0 || items > largest) {
        return Some(format!("local: on this device a work-group of {name} has 1 to {largest} items, not {shown:?}"));
    }
    (0..3).find_map(|axis| {
        let (items, group, most) = (global[axis], local[axis], limits.work_items.get(axis).copied().unwrap_or(1));
        if group > most {
            Some(format!("local[{axis}]: this device allows at most {most} along that axis, not {group}"))
        } else if !items.is_multiple_of(group) && uniform() {
            let fix = format!("use \"round_up({items}, {group})\" and let the kernel skip the extra items");
            Some(format!("global[{axis}]: {items} is not a multiple of the work-group size {group}; {fix}"))
        } else {
            None
        }
    })
}
