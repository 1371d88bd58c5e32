//! Programs in SPIR-V.

use std::collections::HashMap;

use opencl_sys as cl;

use super::{Origin, Program};
use crate::{
    Result,
    context::Context,
    ffi::{Object, Shared},
    kernel::arguments::Value,
    require,
};

const MAGIC: u32 = 0x0723_0203;
const HEADER_WORDS: usize = 5;
const TYPE_BOOL: u32 = 20;
const TYPE_INT: u32 = 21;
const TYPE_FLOAT: u32 = 22;
const SPEC_CONSTANT_TRUE: u32 = 48;
const SPEC_CONSTANT: u32 = 50;
const DECORATE: u32 = 71;
const SPEC_ID: u32 = 1;

pub fn create(context: &Object<Context>, module: &[u8]) -> Result<Shared<Program>> {
    require_il(context)?;
    require(constant_sizes(module).is_some(), cl::CL_INVALID_VALUE)?;
    Ok(Program::on_all_devices(context, Origin::Il(module.to_vec())))
}

pub fn specialize(program: &Object<Program>, id: u32, value: Value) -> Result {
    require_il(&program.context)?;
    let Origin::Il(module) = &program.origin else { return Err(cl::CL_INVALID_PROGRAM) };
    let size = constant_sizes(module).and_then(|sizes| sizes.get(&id).copied()).ok_or(cl::CL_INVALID_SPEC_ID)?;
    let bytes = value.bytes().filter(|bytes| bytes.len() == size).ok_or(cl::CL_INVALID_VALUE)?;
    program.state().constants.insert(id, bytes.to_vec());
    Ok(())
}

fn require_il(context: &Context) -> Result {
    require(
        context.any_device(|device| !device.answers.text(cl::CL_DEVICE_IL_VERSION).is_empty()),
        cl::CL_INVALID_OPERATION,
    )
}

/// The bytes of each specialisation constant, by id. None if this is not SPIR-V.
fn constant_sizes(module: &[u8]) -> Option<HashMap<u32, usize>> {
    let (words, []) = module.as_chunks() else { return None };
    let swapped = u32::from_le_bytes(*words.first()?) != MAGIC;
    let words: Vec<_> =
        words.iter().map(|&word| if swapped { u32::from_be_bytes(word) } else { u32::from_le_bytes(word) }).collect();
    let mut rest = words.get(HEADER_WORDS..).filter(|_| words[0] == MAGIC)?;
    let (mut ids, mut sizes) = (HashMap::new(), HashMap::new());
    while let Some(first) = rest.first() {
        let instruction;
        (instruction, rest) = rest.split_at_checked((first >> 16) as usize)?;
        match (first & 0xffff, instruction.get(1..)?) {
            (DECORATE, &[target, SPEC_ID, id]) => drop(ids.insert(id, target)),
            (TYPE_BOOL, &[result]) => drop(sizes.insert(result, 1)),
            (TYPE_INT | TYPE_FLOAT, &[result, bits, ..]) => drop(sizes.insert(result, bits as usize / 8)),
            (SPEC_CONSTANT_TRUE..=SPEC_CONSTANT, &[kind, result, ..]) => drop(sizes.insert(result, *sizes.get(&kind)?)),
            _ => {}
        }
    }
    Some(ids.into_iter().filter_map(|(id, target)| Some((id, *sizes.get(&target)?))).collect())
}

#[cfg(test)]
mod tests {
    use super::{HashMap, MAGIC, constant_sizes};

    #[test]
    fn constants_are_found_with_their_sizes_and_a_cut_module_is_refused() {
        let instructions: [&[u32]; 7] = [
            &[MAGIC, 0x1_0000, 0, 9, 0],
            &[4 << 16 | 71, 3, 1, 101],
            &[4 << 16 | 71, 4, 1, 102],
            &[2 << 16 | 20, 1],
            &[4 << 16 | 21, 2, 64, 0],
            &[3 << 16 | 49, 1, 3],
            &[5 << 16 | 50, 2, 4, 7, 0],
        ];
        let module: Vec<u8> = instructions.concat().into_iter().flat_map(u32::to_le_bytes).collect();
        assert_eq!(constant_sizes(&module), Some(HashMap::from([(101, 1), (102, 8)])));
        assert_eq!(constant_sizes(&module[..module.len() - 4]), None);
        assert_eq!(constant_sizes(b"kernel void k() { return; }\n"), None);
    }
}
