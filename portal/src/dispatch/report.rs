//! Checks an outcome against the plan. A worker runs users' code, so nothing that comes from a node is trusted.

use std::collections::BTreeMap;

use oclave_protocol::{
    Layout, NodeId,
    api::{Phase, Timings},
    control::{Attempt, Data, Ending, Outcome, Produced},
    limits,
    plan::Keep,
};
use strum::VariantArray;

use super::jobs::Run;
use crate::{arrays::Staged, jobs::Expected};

const MESSAGE_BYTES: usize = 64 << 10;
/// A loop's field, nested as deeply as loops can be, is shorter.
const FIELD_BYTES: usize = 256;

pub(super) struct Report {
    pub node: NodeId,
    pub attempt: Attempt,
    pub timings: Timings,
    pub rounds: BTreeMap<String, u64>,
    pub outputs: Vec<(String, Layout, Staged)>,
}

impl Report {
    /// Puts what is sound of `outcome` in `run`, and returns how the attempt counts as having ended.
    pub fn file(node: NodeId, attempt: Attempt, outcome: Outcome, expected: &[Expected], run: &mut Run) -> Ending {
        let Outcome { mut ending, mut log, mut timings, rounds, outputs } = outcome;
        shorten(&mut log, limits::LOG_BYTES);
        // A copy, so as not to hold on to the room that a longer log took.
        run.log = log.as_str().to_owned();
        for &phase in Phase::VARIANTS {
            *timings.of(phase) = within(*timings.of(phase), f64::MAX);
        }
        let rounds = rounds.into_iter().filter(|(field, _)| field.len() <= FIELD_BYTES).take(limits::STEPS).collect();
        let outputs = accept(outputs, expected, ending == Ending::Succeeded, run).unwrap_or_else(|fault| {
            ending = Ending::Interrupted(fault);
            Vec::new()
        });
        match &mut ending {
            Ending::Failed(error) => shorten(&mut error.message, MESSAGE_BYTES),
            Ending::Interrupted(cause) => shorten(cause, MESSAGE_BYTES),
            Ending::Succeeded | Ending::Cancelled => {}
        }
        run.report = Some(Self { node, attempt, timings, rounds, outputs });
        ending
    }
}

fn accept(
    produced: Vec<Produced>,
    expected: &[Expected],
    succeeded: bool,
    run: &mut Run,
) -> Result<Vec<(String, Layout, Staged)>, String> {
    let mut due: BTreeMap<_, _> = expected.iter().map(|expected| (expected.name.as_str(), expected)).collect();
    let mut outputs = Vec::new();
    for Produced { name, layout, data } in produced {
        let expected = due.remove(name.as_str()).ok_or("it reported an output that the job does not have")?;
        let planned = match (expected.keep, layout.shape.first()) {
            (Keep::Frames, Some(&frames)) => layout == expected.layout.stacked(frames),
            (keep, _) => keep == Keep::Final && layout == expected.layout,
        };
        let staged = match data {
            Data::Small(data) => (data.len() as u64 <= limits::SMALL_ARRAY_BYTES).then(|| Staged::small(data)),
            Data::Uploaded => run.uploads.remove(&name),
        };
        let staged = staged.ok_or_else(|| format!("its output \"{name}\" did not reach the portal"))?;
        if !planned || staged.bytes != layout.bytes() {
            return Err(format!("its output \"{name}\" has not the type, shape or size of the buffer"));
        }
        outputs.push((name, layout, staged));
    }
    match due.into_values().find(|expected| succeeded && expected.keep == Keep::Final) {
        Some(missing) => Err(format!("it left out the output \"{}\"", missing.name)),
        None => Ok(outputs),
    }
}

/// From 0 to `most`, and so fit for JSON; NaN is 0.
pub(crate) fn within(number: f64, most: f64) -> f64 {
    if number > 0.0 { number.min(most) } else { 0.0 }
}

/// Cuts the middle out of a text that is longer than `limit`.
pub(super) fn shorten(text: &mut String, limit: usize) {
    const GAP: &str = "\n[… left out …]\n";
    if text.len() > limit {
        let kept = (limit - GAP.len()) / 2;
        text.replace_range(text.floor_char_boundary(kept)..text.ceil_char_boundary(text.len() - kept), GAP);
    }
}
