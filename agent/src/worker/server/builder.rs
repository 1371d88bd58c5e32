//! Builds programs on a thread of its own, so that a long build holds up no other command.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, mpsc},
    thread,
};

use oclave_link::{Build, BuildFailure, Part, ProgramId, ProgramInfo, Recipe, Status};
use opencl3::{
    context::Context,
    device::Device,
    error_codes::CL_INVALID_PROGRAM_EXECUTABLE,
    program::{CL_PROGRAM_BINARIES, get_program_info},
};

use super::{bell::Bell, compiler::Compiler};
use crate::worker::cl::Owned;

/// Compilers recurse deeply.
const STACK_BYTES: usize = 64 << 20;

pub struct Program {
    pub handle: Arc<Owned>,
    /// In the order of `info.kernels`.
    pub kernels: Vec<Owned>,
    pub info: ProgramInfo,
}

impl Program {
    pub fn binary(&self) -> Result<Vec<u8>, Status> {
        let binaries = Vec::<Vec<u8>>::from(get_program_info(self.handle.get(), CL_PROGRAM_BINARIES)?);
        binaries.into_iter().next().ok_or(CL_INVALID_PROGRAM_EXECUTABLE)
    }
}

pub struct Builder {
    requests: mpsc::Sender<(ProgramId, Build, Parts)>,
    results: mpsc::Receiver<(ProgramId, Result<Program, BuildFailure>)>,
}

/// The built programs that a link names, and whether each prints.
pub type Parts = HashMap<ProgramId, (Arc<Owned>, bool)>;

impl Builder {
    pub fn start(context: Arc<Context>, device: Device, bell: &'static Bell) -> io::Result<Self> {
        let ((requests, inbox), (outbox, results)) = (mpsc::channel::<(_, Build, Parts)>(), mpsc::channel());
        let compiler = Compiler { context, device };
        thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            for (id, build, parts) in inbox {
                let _ = outbox.send((id, compiler.build(&build, &parts)));
                bell.announce();
            }
        })?;
        Ok(Self { requests, results })
    }

    pub fn build(&self, id: ProgramId, build: Build, programs: &HashMap<ProgramId, Program>) {
        let named = if let Recipe::Link(parts) = &build.recipe { parts.as_slice() } else { &[] };
        let parts = named.iter().filter_map(|part| match part {
            Part::Built(id) => {
                programs.get(id).map(|program| (*id, (Arc::clone(&program.handle), program.info.prints)))
            }
            Part::Binary(_) => None,
        });
        let parts = parts.collect();
        self.requests.send((id, build, parts)).expect("the building thread lives as long as the worker");
    }

    pub fn finished(&self) -> Option<(ProgramId, Result<Program, BuildFailure>)> {
        self.results.try_recv().ok()
    }
}
