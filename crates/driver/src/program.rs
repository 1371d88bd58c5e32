pub mod build;
pub mod il;
pub mod queries;

use std::{
    collections::BTreeMap,
    ffi::{CStr, c_char, c_void},
    sync::{Arc, Mutex, MutexGuard},
};

use oclave_runtime::{
    self as runtime,
    link::{Binary, ProgramInfo},
};
use opencl_sys as cl;

use crate::{
    Result,
    context::Context,
    device::Device,
    ffi::{FromC, Kind, Object, Out, Shared, Tag, list},
    lock, require,
};

pub struct Program {
    pub context: Shared<Context>,
    origin: Origin,
    /// Its devices, by their indices in the context.
    devices: Vec<usize>,
    state: Mutex<State>,
}

enum Origin {
    Source(Vec<u8>),
    Il(Vec<u8>),
    Binaries,
    Link,
}

pub struct State {
    /// By the context's devices.
    pub targets: Vec<Target>,
    /// Each kernel holds a clone: while there are any, the program cannot be built again.
    pub attached: Arc<()>,
    /// Specialisation constants, by id.
    constants: BTreeMap<u32, Vec<u8>>,
}

/// A program on one device.
#[derive(Default)]
pub struct Target {
    stage: Stage,
    options: Option<String>,
    /// The one that the program was made from, or that has been fetched.
    binary: Option<Arc<Binary>>,
}

#[derive(Default)]
enum Stage {
    #[default]
    Unbuilt,
    Building,
    Built(runtime::Program),
    Failed {
        log: String,
    },
}

impl Kind for Program {
    const TAG: Tag = Tag::Program;
}

impl Program {
    fn new(context: &Object<Context>, origin: Origin, devices: Vec<usize>) -> Shared<Self> {
        let targets = context.devices.iter().map(|_| Target::default()).collect();
        let state = Mutex::new(State { targets, attached: Arc::default(), constants: BTreeMap::new() });
        Object::new(Self { context: context.share(), origin, devices, state })
    }

    fn on_all_devices(context: &Object<Context>, origin: Origin) -> Shared<Self> {
        Self::new(context, origin, (0..context.devices.len()).collect())
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn index_of(&self, device: &Object<Device>) -> Result<usize> {
        self.context.index_of(device).ok().filter(|index| self.devices.contains(index)).ok_or(cl::CL_INVALID_DEVICE)
    }

    /// Only a source's options are known: what was made otherwise gets the benefit of the doubt.
    pub fn permissions(&self, target: &Target) -> Permissions {
        let has = |prefix| {
            target.options.iter().flat_map(|all| all.split_whitespace()).any(|option| option.starts_with(prefix))
        };
        let unknown = !matches!(self.origin, Origin::Source(_));
        let modern = unknown || has("-cl-std=CL2") || has("-cl-std=CL3") || has("-cl-std=CLC++");
        Permissions {
            uneven_work_groups: modern && !has("-cl-uniform-work-group-size"),
            // With no options at all, PoCL answers too.
            argument_info: unknown || target.options.is_none() || has("-cl-kernel-arg-info"),
        }
    }
}

/// What a build's options allow its kernels.
#[derive(Clone, Copy)]
pub struct Permissions {
    /// Work-groups that do not divide the range.
    pub uneven_work_groups: bool,
    pub argument_info: bool,
}

impl State {
    /// What the first device with an executable knows of it.
    pub fn executable(&self) -> Result<&ProgramInfo> {
        let first = self.targets.iter().find_map(Target::executable);
        first.map(runtime::Program::info).ok_or(cl::CL_INVALID_PROGRAM_EXECUTABLE)
    }
}

impl Target {
    pub fn executable(&self) -> Option<&runtime::Program> {
        self.built().filter(|built| built.info().binary_type == cl::CL_PROGRAM_BINARY_TYPE_EXECUTABLE)
    }

    fn built(&self) -> Option<&runtime::Program> {
        if let Stage::Built(built) = &self.stage { Some(built) } else { None }
    }

    fn binary_type(&self) -> u32 {
        let info = self.built().map(runtime::Program::info).or(self.binary.as_ref().map(|binary| &binary.info));
        info.map_or(cl::CL_PROGRAM_BINARY_TYPE_NONE, |info| info.binary_type)
    }
}

/// The strings of a source, joined.
pub struct Text(Vec<u8>);

impl FromC<(u32, *mut *const c_char, *const usize)> for Text {
    unsafe fn from_c((count, strings, lengths): (u32, *mut *const c_char, *const usize)) -> Result<Self> {
        require(count > 0, cl::CL_INVALID_VALUE)?;
        let mut text = Vec::new();
        // SAFETY: there are so many strings and, if any, lengths. A string without a length ends in NUL.
        unsafe {
            for (index, &string) in list(count as usize, strings)?.iter().enumerate() {
                let bytes = match if lengths.is_null() { 0 } else { *lengths.add(index) } {
                    0 => <&CStr>::from_c(string)?.to_bytes(),
                    length => list(length, string.cast())?,
                };
                // Programs often count the NUL, or give the size of a larger array.
                text.extend(bytes.iter().take_while(|byte| **byte != 0));
            }
        }
        Ok(Self(text))
    }
}

pub fn from_source(context: &Object<Context>, Text(text): Text) -> Result<Shared<Program>> {
    Ok(Program::on_all_devices(context, Origin::Source(text)))
}

/// A binary for a device, and where the caller wants to hear whether it is good.
pub struct Offered<'a> {
    device: &'a Object<Device>,
    bytes: &'a [u8],
    status: Out<i32>,
}

type RawBinaries = (u32, *const *mut c_void, *const usize, *mut *const u8, *mut i32);

impl FromC<RawBinaries> for Vec<Offered<'_>> {
    unsafe fn from_c((count, devices, lengths, binaries, statuses): RawBinaries) -> Result<Self> {
        require(count > 0, cl::CL_INVALID_VALUE)?;
        // SAFETY: each array has so many items, and each binary has its length.
        unsafe {
            let devices: Vec<&Object<Device>> = FromC::from_c((count, devices))?;
            let (lengths, binaries) = (list(devices.len(), lengths)?, list(devices.len(), binaries)?);
            let offer = |(index, device)| Offered {
                device,
                bytes: list(lengths[index], binaries[index]).unwrap_or_default(),
                status: Out::new(if statuses.is_null() { statuses } else { statuses.add(index) }),
            };
            Ok(devices.into_iter().enumerate().map(offer).collect())
        }
    }
}

pub fn from_binaries(context: &Object<Context>, offered: Vec<Offered>) -> Result<Shared<Program>> {
    let devices = offered.iter().map(|offer| context.index_of(offer.device)).collect::<Result<_>>()?;
    let program = Program::new(context, Origin::Binaries, devices);
    let mut result = Ok(());
    for (Offered { device, bytes, status }, &index) in offered.into_iter().zip(&program.devices) {
        let binary = Binary::from_bytes(bytes, &device.model);
        let own =
            require(!bytes.is_empty(), cl::CL_INVALID_VALUE).and(require(binary.is_some(), cl::CL_INVALID_BINARY));
        status.set(own.err().unwrap_or(cl::CL_SUCCESS));
        result = result.and(own);
        program.state().targets[index].binary = binary.map(Arc::new);
    }
    result.map(|()| program)
}
