//! Building, compiling and linking. Each ends before its call returns, callback and all.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    ffi::{CStr, c_char, c_void},
    fs::{self, File},
    io::Read,
    panic,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
};

use oclave_compiler::includes::{self, Resolved};
use oclave_runtime::{
    self as runtime, BuildError,
    link::{Build, BuildFailure, Code, Part, Recipe, Status},
};
use opencl_sys as cl;

use super::{Origin, Program, Stage};
use crate::{
    Result,
    callback::Notify,
    context::Context,
    device::Device,
    ffi::{FromC, Object, Shared, list},
    require, status_of,
};

/// Embedded headers' texts, by name.
#[derive(Default)]
pub struct Headers(BTreeMap<String, String>);

impl FromC<(u32, *const *mut c_void, *mut *const c_char)> for Headers {
    unsafe fn from_c((count, programs, names): (u32, *const *mut c_void, *mut *const c_char)) -> Result<Self> {
        // SAFETY: there are so many of both.
        let (programs, names): (Vec<&Object<Program>>, _) =
            unsafe { (FromC::from_c((count, programs))?, list(count as usize, names)?) };
        let mut headers = BTreeMap::new();
        for (program, &name) in programs.into_iter().zip(names) {
            // SAFETY: each name is a string.
            let name = unsafe { <&CStr>::from_c(name) }?.to_string_lossy().into_owned();
            let Origin::Source(text) = &program.origin else { return Err(cl::CL_INVALID_OPERATION) };
            // Of two with one name, the first counts.
            headers.entry(name).or_insert_with(|| String::from_utf8_lossy(text).into_owned());
        }
        Ok(Self(headers))
    }
}

pub fn build(
    program: &Object<Program>,
    devices: Vec<&Object<Device>>,
    options: Option<Cow<str>>,
    notify: Option<Notify>,
) -> Result {
    require(!matches!(program.origin, Origin::Link), cl::CL_INVALID_OPERATION)?;
    let step = Step { recipe: Recipe::Executable, failure: cl::CL_BUILD_PROGRAM_FAILURE };
    step.run(program, &devices, options.as_deref(), Headers::default(), notify)
}

pub fn compile(
    program: &Object<Program>,
    devices: Vec<&Object<Device>>,
    options: Option<Cow<str>>,
    headers: Headers,
    notify: Option<Notify>,
) -> Result {
    require(matches!(program.origin, Origin::Source(_) | Origin::Il(_)), cl::CL_INVALID_OPERATION)?;
    let step = Step { recipe: Recipe::Object, failure: cl::CL_COMPILE_PROGRAM_FAILURE };
    step.run(program, &devices, options.as_deref(), headers, notify)
}

/// What tells building from compiling.
struct Step {
    recipe: fn(Code) -> Recipe,
    failure: Status,
}

impl Step {
    fn run(
        self,
        program: &Object<Program>,
        devices: &[&Object<Device>],
        options: Option<&str>,
        headers: Headers,
        notify: Option<Notify>,
    ) -> Result {
        let indices = choose(devices, |device| program.index_of(device), &program.devices)?;
        let source = if let Origin::Source(text) = &program.origin { String::from_utf8_lossy(text) } else { "".into() };
        let resolved = includes::resolve(&source, options.unwrap_or_default(), &headers.0, read_header);
        let plan = |index: usize| {
            let Resolved { text, headers, options } = resolved
                .as_ref()
                .cloned()
                .map_err(|error| BuildFailure { status: self.failure, log: error.to_string() })?;
            let state = program.state();
            let code = match (&program.origin, &state.targets[index].binary) {
                (Origin::Il(module), _) => Code::Il { module: module.clone(), constants: state.constants.clone() },
                (Origin::Binaries, Some(binary)) => Code::Binary((**binary).clone()),
                _ => Code::Source { text: program.context.devices[index].prelude.clone() + &text, headers },
            };
            Ok(Build { recipe: (self.recipe)(code), options })
        };
        program.begin(&indices, options)?;
        let result = program.make(indices.iter().map(|&index| (index, plan(index))).collect());
        notify.iter().for_each(|notify| notify.call(program.handle()));
        result
    }
}

pub fn link(
    context: &Object<Context>,
    devices: Vec<&Object<Device>>,
    options: Option<Cow<str>>,
    inputs: Vec<&Object<Program>>,
    notify: Option<Notify>,
) -> Result<(Shared<Program>, Result)> {
    require(!inputs.is_empty(), cl::CL_INVALID_VALUE)?;
    require(inputs.iter().all(|input| *input.context == *context), cl::CL_INVALID_PROGRAM)?;
    let all: Vec<_> = (0..context.devices.len()).collect();
    let indices = choose(&devices, |device| context.index_of(device), &all)?;
    // An id names a program only while it is kept, and another thread might build an input again.
    let mut kept = Vec::new();
    let mut builds = Vec::new();
    for &index in &indices {
        let parts: Vec<_> = inputs.iter().filter_map(|input| input.part(index, &mut kept)).collect();
        if !parts.is_empty() {
            require(parts.len() == inputs.len(), cl::CL_INVALID_OPERATION)?;
            builds.push((
                index,
                Ok(Build { recipe: Recipe::Link(parts), options: options.as_deref().unwrap_or_default().to_owned() }),
            ));
        }
    }
    require(!builds.is_empty(), cl::CL_INVALID_OPERATION)?;

    let program = Program::new(context, Origin::Link, indices);
    program.begin(&builds.iter().map(|(index, _)| *index).collect::<Vec<_>>(), options.as_deref())?;
    let result = program.make(builds);
    if result.is_err_and(|status| status != cl::CL_LINK_PROGRAM_FAILURE) {
        result?;
    }
    notify.iter().for_each(|notify| notify.call(program.handle()));
    Ok((program, result))
}

/// The indices of the devices given, each once; or `all` if none is.
fn choose(
    devices: &[&Object<Device>],
    index_of: impl Fn(&Object<Device>) -> Result<usize>,
    all: &[usize],
) -> Result<Vec<usize>> {
    let mut indices = Vec::new();
    for device in devices {
        indices.extend(Some(index_of(device)?).filter(|index| !indices.contains(index)));
    }
    Ok(if indices.is_empty() { all.to_vec() } else { indices })
}

fn read_header(path: &Path) -> Option<(PathBuf, String)> {
    // Opening a pipe could block for good.
    let path = fs::canonicalize(path).ok().filter(|path| path.is_file())?;
    let mut bytes = Vec::new();
    File::open(&path).ok()?.take(includes::MOST_BYTES as u64 + 1).read_to_end(&mut bytes).ok()?;
    Some((path, String::from_utf8_lossy(&bytes).into_owned()))
}

type Plan = std::result::Result<Build, BuildFailure>;

impl Program {
    fn begin(&self, indices: &[usize], options: Option<&str>) -> Result {
        let mut state = self.state();
        let busy = indices.iter().any(|&index| matches!(state.targets[index].stage, Stage::Building));
        require(!busy && Arc::strong_count(&state.attached) == 1, cl::CL_INVALID_OPERATION)?;
        for &index in indices {
            let target = &mut state.targets[index];
            (target.stage, target.options) = (Stage::Building, options.map(str::to_owned));
            target.binary.take_if(|_| !matches!(self.origin, Origin::Binaries));
        }
        Ok(())
    }

    /// Builds on all the devices at once.
    fn make(&self, mut plans: Vec<(usize, Plan)>) -> Result {
        let Some((index, own)) = plans.pop() else { return Ok(()) };
        thread::scope(|scope| {
            let others: Vec<_> =
                plans.into_iter().map(|(index, plan)| scope.spawn(move || self.make_one(index, plan))).collect();
            let own = self.make_one(index, own);
            others
                .into_iter()
                .map(|other| other.join().unwrap_or_else(|panic| panic::resume_unwind(panic)))
                .fold(own, Result::and)
        })
    }

    fn make_one(&self, index: usize, plan: Plan) -> Result {
        let built = plan.and_then(|build| {
            let unreachable = |status| BuildFailure { status, log: "the device cannot be reached".to_owned() };
            let connection = self.context.connection(index).map_err(unreachable)?;
            runtime::Program::build(&connection.device, build).map_err(|error| match error {
                BuildError::Refused(failure) => BuildFailure { status: failure.status.min(-1), ..failure },
                BuildError::Failed(failure) => BuildFailure { log: failure.to_string(), status: status_of(failure) },
            })
        });
        let (stage, result) = match built {
            Ok(built) => (Stage::Built(built), Ok(())),
            Err(BuildFailure { status, log }) => (Stage::Failed { log }, Err(status)),
        };
        self.state().targets[index].stage = stage;
        result
    }

    /// Its object or library for a device, if it has one.
    fn part(&self, index: usize, kept: &mut Vec<runtime::Program>) -> Option<Part> {
        let target = &self.state().targets[index];
        let kinds = [cl::CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT, cl::CL_PROGRAM_BINARY_TYPE_LIBRARY];
        kinds.contains(&target.binary_type()).then_some(())?;
        match target.built() {
            Some(built) => Some(Part::Built(kept.push_mut(built.clone()).id())),
            None => Some(Part::Binary((**target.binary.as_ref()?).clone())),
        }
    }
}
