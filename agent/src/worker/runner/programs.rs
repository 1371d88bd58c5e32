//! Jobs' programs, kept built for the same user's later jobs, with the types of their parameters.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use itertools::Itertools;
use oclave_compiler::{PROBE_KERNEL, Type, named, probe};
use oclave_link::{Argument, Build, BuildFailure, Code, Parameter, ParameterKind, Range, Recipe, Watch};
use oclave_protocol::{
    api::{ErrorCode, JobError},
    plan::Plan,
};
use oclave_runtime::{BuildError, Collected, Device, Failure, Memory, Order, Program, Queue, Work};
use opencl3::error_codes::CL_INVALID_BUILD_OPTIONS;

use super::failed;
use crate::worker::cl;

const KEPT: usize = 32;
/// Of a compiler's log, so much stands in the job's error.
const SHOWN_LINES: usize = 20;

pub struct Programs {
    device: Device,
    /// The most recently used is last.
    kept: VecDeque<(Build, Built)>,
}

pub struct Built {
    pub program: Program,
    /// The types that only the compiler knows, by [`spelling`].
    probed: HashMap<String, Type>,
}

impl Programs {
    pub fn new(device: Device) -> Self {
        Self { device, kept: VecDeque::new() }
    }

    /// `log` gets the compiler's messages, if there are any.
    pub fn get(&mut self, plan: &Plan, log: impl Fn(&str)) -> Result<&Built, JobError> {
        let source = named(&plan.source_name, &plan.source);
        let build = recipe(plan, source.clone());
        let known = self.kept.iter().rposition(|(kept, _)| *kept == build).and_then(|index| self.kept.remove(index));
        let built = match known {
            Some((_, built)) => built,
            None => {
                let program = Program::build(&self.device, build.clone()).map_err(|error| refusal(error, &log))?;
                Built { probed: self.probe_all(plan, &source, &program).map_err(failed)?, program }
            }
        };
        if self.kept.len() == KEPT {
            self.kept.pop_front();
        }
        let built = &self.kept.push_back_mut((build, built)).1;
        Some(&built.program.info().log).filter(|text| !text.is_empty()).into_iter().for_each(|text| log(text));
        Ok(built)
    }

    fn probe_all(&self, plan: &Plan, source: &str, program: &Program) -> Result<HashMap<String, Type>, Failure> {
        let parameters = program.info().kernels.iter().flat_map(|kernel| &kernel.parameters);
        let unknown: Vec<_> =
            parameters.filter_map(spelling).filter(|name| Type::built_in(name).is_none()).unique().collect();
        if unknown.is_empty() {
            return Ok(HashMap::new());
        }
        let names: Vec<_> = unknown.iter().map(String::as_str).collect();
        let types = match self.probe(plan, source, &names)? {
            Some(types) => types,
            // One type without a size fails them all, so each is asked for alone.
            None => {
                let alone = names.chunks(1).map(|name| self.probe(plan, source, name));
                alone.map_ok(|found| found.map_or(Type::Opaque { size: None }, |found| found[0])).try_collect()?
            }
        };
        Ok(unknown.into_iter().zip(types).collect())
    }

    fn probe(&self, plan: &Plan, source: &str, names: &[&str]) -> Result<Option<Vec<Type>>, Failure> {
        let mut build = recipe(plan, probe(source, names));
        // The user's -Werror is not for our own text.
        build.options.insert_str(0, "-w ");
        let program = match Program::build(&self.device, build) {
            Ok(program) => program,
            Err(BuildError::Refused(_)) => return Ok(None),
            Err(BuildError::Failed(failure)) => return Err(failure),
        };
        let Some(kernel) = program.info().kernels.iter().position(|kernel| kernel.name == PROBE_KERNEL) else {
            return Ok(None);
        };
        let queue = Queue::new(self.device.clone(), Order::Sequential);
        let (memory, found) =
            (Memory::buffer(names.len() * size_of::<[u32; 2]>(), None), Arc::new(Collected::default()));
        let range = Range { dimensions: 1, offset: [0; 3], global: [1; 3], local: None };
        let arguments = vec![Argument::Memory { memory: memory.clone(), written: true }];
        queue.enqueue(Work::Launch { program, kernel: kernel as u32, range, arguments }, &[], Watch::Nothing);
        queue.enqueue(Work::Read { place: memory.whole(), memory, sink: found.clone() }, &[], Watch::End);
        queue.finish()?;
        Ok(Some(bytemuck::pod_collect_to_vec(&found.take()).into_iter().map(Type::probed).collect()))
    }
}

impl Built {
    /// The type of a value, or of what a buffer holds.
    pub fn type_of(&self, parameter: &Parameter) -> Option<Type> {
        let name = spelling(parameter)?;
        Type::built_in(&name).or_else(|| self.probed.get(&name).copied())
    }
}

/// That type, as C spells it.
fn spelling(parameter: &Parameter) -> Option<String> {
    let name = &parameter.declaration.as_ref()?.type_name;
    match (parameter.kind, name.strip_suffix('*')) {
        (ParameterKind::Value { .. }, _) => Some(name.clone()),
        (ParameterKind::Buffer, Some(element)) => Some(element.trim_end().to_owned()),
        (ParameterKind::Buffer, None) => Some(format!("__typeof__(*({name})0)")),
        _ => None,
    }
}

fn recipe(plan: &Plan, text: String) -> Build {
    let headers = plan.headers.iter().map(|(name, text)| (name.clone(), named(name, text))).collect();
    Build { recipe: Recipe::Executable(Code::Source { text, headers }), options: plan.options.clone() }
}

fn refusal(error: BuildError, log: impl Fn(&str)) -> JobError {
    let BuildFailure { status, log: text } = match error {
        BuildError::Refused(failure) => failure,
        BuildError::Failed(failure) => return failed(failure),
    };
    log(&text);
    let what = if status == CL_INVALID_BUILD_OPTIONS {
        "the compiler refused the options"
    } else {
        "the source did not build"
    };
    let shown = match text.lines().take(SHOWN_LINES).map(|line| &line[..line.floor_char_boundary(500)]).join("\n") {
        lines if lines.is_empty() => cl::describe(status),
        lines => lines,
    };
    JobError::new(ErrorCode::BuildFailed, format!("{what}:\n{shown}"))
}
