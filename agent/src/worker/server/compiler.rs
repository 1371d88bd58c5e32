//! Has the vendor's compiler make a program, and mends what that gets wrong.

use std::{collections::BTreeMap, ffi::CString, fs, io, path::PathBuf, ptr, sync::Arc};

use itertools::Itertools;
use oclave_link::{Binary, Build, BuildFailure, Code, KernelInfo, Part, ProgramInfo, Recipe, Status};
use opencl3::{context::Context, device::Device, error_codes::*, program::*, types::cl_program};

use super::{
    builder::{Parts, Program},
    kernels,
};
use crate::worker::cl::{self, Owned};

pub struct Compiler {
    pub context: Arc<Context>,
    pub device: Device,
}

/// A program that the driver has tried to build.
struct Tried {
    handle: Owned,
    result: Result<(), Status>,
    log: String,
    prints: bool,
    /// Kernels whose parameters the driver will not tell of this program.
    known: Vec<KernelInfo>,
}

impl Compiler {
    pub fn build(&self, Build { recipe, options }: &Build, parts: &Parts) -> Result<Program, BuildFailure> {
        let tried = match recipe {
            Recipe::Executable(code) => self.build_telling(code, options),
            // The fault that `build_telling` works around would show only at the link, too late to mend.
            Recipe::Object(code) if self.is_nvidias() => self.compile(code, options, false),
            Recipe::Object(code) => self.compile(code, &telling(options), false),
            Recipe::Link(named) => self.link(named, parts, options),
        };
        let Tried { handle, result, log, prints, known } =
            tried.map_err(|status| BuildFailure { status, log: String::new() })?;
        let binary_type = match recipe {
            Recipe::Object(_) => CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT,
            Recipe::Link(_) if options.split_whitespace().any(|option| option == "-create-library") => {
                CL_PROGRAM_BINARY_TYPE_LIBRARY
            }
            _ => CL_PROGRAM_BINARY_TYPE_EXECUTABLE,
        };
        let created = result.and_then(|()| match binary_type {
            CL_PROGRAM_BINARY_TYPE_EXECUTABLE => kernels::create(handle.get(), self.device, &known),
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

    /// Builds so that the driver tells the kernels' parameters.
    fn build_telling(&self, code: &Code, options: &str) -> Result<Tried, Status> {
        let Code::Source { text, headers } = code else { return self.compile(code, options, true) };
        let tried = self.compile(code, &telling(options), true)?;
        // Asked for the parameters of a kernel that has none, NVIDIA's compiler writes what its assembler refuses.
        if tried.result.is_ok() || !self.is_nvidias() || !tried.log.contains("Parsing error near '}'") {
            return Ok(tried);
        }
        // So the program is built without, and the parameters are learnt from a twin in which every kernel has one.
        let mut tried = self.compile(code, options, true)?;
        let describe = |tried: &Tried| {
            let kernels = kernels::create(tried.handle.get(), self.device, &[]).unwrap_or_default();
            kernels.into_iter().map(|(_, info)| info).partition::<Vec<_>, _>(|info| info.parameters.is_empty())
        };
        let (bare, others) = describe(&tried);
        if !others.is_empty() {
            let macros =
                bare.iter().map(|KernelInfo { name, .. }| format!("#define {name}(...) {name}(int oclave_unused)\n"));
            let twin = Code::Source { text: macros.chain([text.clone()]).collect(), headers: headers.clone() };
            tried.known = describe(&self.compile(&twin, &telling(options), true)?).1;
            tried.known.retain(|known| others.iter().any(|other| other.name == known.name));
        }
        Ok(tried)
    }

    fn is_nvidias(&self) -> bool {
        self.device.vendor().is_ok_and(|vendor| vendor.contains("NVIDIA"))
    }

    fn compile(&self, code: &Code, options: &str, and_link: bool) -> Result<Tried, Status> {
        let mut options = options.to_owned();
        let mut folder = None;
        let (handle, prints) = match code {
            Code::Source { text, headers } => {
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
        let mut tried = self.tried(handle, result, prints);
        match code {
            Code::Source { text, headers } => {
                let folder = folder.iter().flat_map(|folder| headers.iter().map(move |header| (folder, header)));
                let files = folder.map(|(folder, (name, text))| (folder.0.join(name).display().to_string(), text));
                for (file, text) in files.chain([("<kernel>".to_owned(), text)]) {
                    tried.log = oclave_compiler::rename_in_log(tried.log, &file, text);
                }
            }
            Code::Binary(binary) => tried.known.clone_from(&binary.info.kernels),
            Code::Il { .. } => {}
        }
        Ok(tried)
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
        Ok(self.tried(own(linked), cl::check(status), parts.iter().any(|&(_, prints)| prints)))
    }

    fn tried(&self, handle: Owned, result: Result<(), Status>, prints: bool) -> Tried {
        let log = get_program_build_data(handle.get(), self.device.id(), CL_PROGRAM_BUILD_LOG).unwrap_or_default();
        // NVIDIA's compiler says this of every kernel.
        let is_noise = |line: &&str| line.contains("is a kernel, so overriding noinline attribute");
        let log = cl::text(&log).lines().filter(|line| !is_noise(line)).join("\n");
        Tried { handle, result, log, prints, known: Vec::new() }
    }

    fn load(&self, binary: &Binary) -> Result<Owned, Status> {
        // SAFETY: one device of this context, and one binary.
        unsafe { create_program_with_binary(self.context.get(), &[self.device.id()], &[&binary.vendor]) }.map(own)
    }
}

/// Ours comes first, so that an option that lacks its value cannot swallow it.
fn telling(options: &str) -> String {
    format!("-cl-kernel-arg-info {options}")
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
