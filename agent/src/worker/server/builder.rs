//! Builds programs on a thread of its own, so that a long build holds up no other command.

use std::{
    collections::{BTreeMap, HashMap},
    ffi::CString,
    fs, io,
    path::PathBuf,
    ptr,
    sync::{Arc, mpsc},
    thread,
};

use oclave_link::{Binary, Build, BuildFailure, Code, KernelInfo, Part, ProgramId, ProgramInfo, Recipe, Status};
use opencl3::{context::Context, device::Device, error_codes::*, program::*, types::cl_program};

use super::{bell::Bell, kernels};
use crate::worker::cl::{self, Owned};

/// Compilers recurse deeply.
const STACK_BYTES: usize = 64 << 20;

pub struct Program {
    handle: Arc<Owned>,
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
type Parts = HashMap<ProgramId, (Arc<Owned>, bool)>;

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

struct Compiler {
    context: Arc<Context>,
    device: Device,
}

/// A program that the driver has tried to build.
struct Tried {
    handle: Owned,
    result: Result<(), Status>,
    prints: bool,
}

impl Compiler {
    fn build(&self, Build { recipe, options }: &Build, parts: &Parts) -> Result<Program, BuildFailure> {
        let tried = match recipe {
            Recipe::Executable(code) => self.compile(code, options, true),
            Recipe::Object(code) => self.compile(code, options, false),
            Recipe::Link(named) => self.link(named, parts, options),
        };
        let Tried { handle, result, prints } = tried.map_err(|status| BuildFailure { status, log: String::new() })?;
        let property = |name| get_program_build_data(handle.get(), self.device.id(), name).unwrap_or_default();
        let log = cl::text(&property(CL_PROGRAM_BUILD_LOG));
        let (binary_type, known) = match recipe {
            Recipe::Executable(Code::Binary(binary)) => (CL_PROGRAM_BINARY_TYPE_EXECUTABLE, &binary.info.kernels[..]),
            Recipe::Object(_) => (CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT, &[][..]),
            Recipe::Link(_) if options.split_whitespace().any(|option| option == "-create-library") => {
                (CL_PROGRAM_BINARY_TYPE_LIBRARY, &[][..])
            }
            _ => (CL_PROGRAM_BINARY_TYPE_EXECUTABLE, &[][..]),
        };
        let created = result.and_then(|()| match binary_type {
            CL_PROGRAM_BINARY_TYPE_EXECUTABLE => kernels::create(handle.get(), self.device, known),
            _ => Ok(Vec::new()),
        });
        match created.map(|created| created.into_iter().unzip::<_, _, Vec<Owned>, Vec<KernelInfo>>()) {
            Ok((kernels, infos)) => Ok(Program {
                handle: Arc::new(handle),
                kernels,
                info: ProgramInfo { log, binary_type, prints, kernels: infos },
            }),
            Err(status) => Err(BuildFailure { status, log }),
        }
    }

    fn compile(&self, code: &Code, options: &str, and_link: bool) -> Result<Tried, Status> {
        let mut options = options.to_owned();
        let mut folder = None;
        let (handle, prints) = match code {
            Code::Source { text, headers } => {
                // First, so that an option that lacks its value cannot swallow these.
                options.insert_str(0, "-cl-kernel-arg-info ");
                if !headers.is_empty() {
                    let folder = folder.insert(Headers::write(headers).map_err(|_| CL_OUT_OF_HOST_MEMORY)?);
                    options.insert_str(0, &format!("-I {} ", folder.0.display()));
                }
                let prints = headers.values().chain([text, &options]).any(|text| text.contains("printf"));
                // To OpenCL, a length of 0 means that the text ends with a NUL.
                let text = if text.is_empty() { "\n" } else { text };
                (own(create_program_with_source(self.context.get(), &[text])?), prints)
            }
            Code::Il { module, constants } => {
                let handle = own(create_program_with_il(self.context.get(), module)?);
                for (&id, value) in constants {
                    // SAFETY: the value has that many bytes.
                    unsafe {
                        set_program_specialization_constant(handle.get(), id, value.len(), value.as_ptr().cast())
                    }?;
                }
                (handle, true)
            }
            Code::Binary(binary) => (self.load(binary)?, binary.info.prints),
        };
        let (devices, options) = ([self.device.id()], CString::new(options).map_err(|_| CL_INVALID_BUILD_OPTIONS)?);
        let result = if and_link {
            build_program(handle.get(), &devices, &options, None, ptr::null_mut())
        } else {
            compile_program(handle.get(), &devices, &options, &[], &[], None, ptr::null_mut())
        };
        Ok(Tried { handle, result, prints })
    }

    fn link(&self, named: &[Part], built: &Parts, options: &str) -> Result<Tried, Status> {
        let parts = named.iter().map(|part| match part {
            Part::Built(id) => built.get(id).cloned().ok_or(CL_INVALID_PROGRAM),
            Part::Binary(binary) => Ok((Arc::new(self.load(binary)?), binary.info.prints)),
        });
        let parts = parts.collect::<Result<Vec<_>, _>>()?;
        let handles: Vec<_> = parts.iter().map(|(handle, _)| handle.get()).collect();
        let options = CString::new(options).map_err(|_| CL_INVALID_LINKER_OPTIONS)?;
        let (context, device, mut status) = (self.context.get(), self.device.id(), CL_SUCCESS);
        let (count, handles, no_data) = (handles.len() as u32, handles.as_ptr(), ptr::null_mut());
        // Called directly, since the wrapper drops the failed program that has the log.
        let linked = cl::call!(clLinkProgram(
            context,
            1,
            &device,
            options.as_ptr(),
            count,
            handles,
            None,
            no_data,
            &mut status
        ))?;
        if linked.is_null() {
            return Err(status);
        }
        Ok(Tried { handle: own(linked), result: cl::check(status), prints: parts.iter().any(|&(_, prints)| prints) })
    }

    fn load(&self, binary: &Binary) -> Result<Owned, Status> {
        // SAFETY: one device of this context, and one binary.
        unsafe { create_program_with_binary(self.context.get(), &[self.device.id()], &[&binary.vendor]) }.map(own)
    }
}

fn own(new: cl_program) -> Owned {
    // SAFETY: every caller has just been given this program by the driver.
    unsafe { Owned::new(new, release_program) }
}

/// A folder of headers, for the length of a build.
struct Headers(PathBuf);

impl Headers {
    /// It is named by its contents, because some drivers' caches go by source and options alone.
    fn write(headers: &BTreeMap<String, String>) -> io::Result<Self> {
        let digest = blake3::hash(&rmp_serde::to_vec(headers).map_err(io::Error::other)?);
        let folder = Self(std::env::temp_dir().join(&digest.to_hex()[..32]));
        for (name, text) in headers {
            let file = folder.0.join(name);
            file.parent().map(fs::create_dir_all).transpose()?;
            fs::write(file, text)?;
        }
        Ok(folder)
    }
}

impl Drop for Headers {
    fn drop(&mut self) {
        // What remains goes with the worker's folder.
        let _ = fs::remove_dir_all(&self.0);
    }
}
