use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{ProgramId, Status};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Build {
    pub recipe: Recipe,
    pub options: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Recipe {
    /// `clBuildProgram`
    Executable(Code),
    /// `clCompileProgram`
    Object(Code),
    /// `clLinkProgram`
    Link(Vec<Part>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Code {
    /// The headers, by relative path, are all that the text can include.
    Source {
        text: String,
        headers: BTreeMap<String, String>,
    },
    /// `constants` are specialisation constants, by id.
    Il {
        module: Vec<u8>,
        constants: BTreeMap<u32, Vec<u8>>,
    },
    Binary(Binary),
}

/// An object or a library to link.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Part {
    Built(ProgramId),
    Binary(Binary),
}

/// A vendor's binary, with what the vendor would no longer tell of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binary {
    pub info: ProgramInfo,
    pub vendor: Vec<u8>,
}

impl Binary {
    const MAGIC: &[u8] = b"oclave-binary-1\0";

    /// The form that programs get and cache. `device` names the model and driver that can load it.
    pub fn to_bytes(&self, device: &str) -> Vec<u8> {
        let body = postcard::to_stdvec(self).expect("plain data serialises");
        [Self::MAGIC, Self::seal(device, &body).as_bytes(), &body].concat()
    }

    /// Refuses what is damaged or was made for another device, which might crash the vendor's driver.
    pub fn from_bytes(bytes: &[u8], device: &str) -> Option<Self> {
        let (seal, body) = bytes.strip_prefix(Self::MAGIC)?.split_first_chunk()?;
        (Self::seal(device, body) == *seal).then(|| postcard::from_bytes(body).ok())?
    }

    fn seal(device: &str, body: &[u8]) -> blake3::Hash {
        blake3::Hasher::new().update(blake3::hash(device.as_bytes()).as_bytes()).update(body).finalize()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BuildFailure {
    pub status: Status,
    pub log: String,
}

/// All that a client may ask of a built program.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProgramInfo {
    pub log: String,
    /// `CL_PROGRAM_BINARY_TYPE`
    pub binary_type: u32,
    /// Whether it may call `printf`.
    pub prints: bool,
    /// A launch names a kernel by its index here.
    pub kernels: Vec<KernelInfo>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KernelInfo {
    pub name: String,
    pub attributes: String,
    pub parameters: Vec<Parameter>,
    pub largest_work_group: usize,
    /// From `reqd_work_group_size`.
    pub required_work_group: Option<[usize; 3]>,
    pub preferred_multiple: usize,
    /// Bytes that the kernel itself declares, without its arguments'.
    pub local_memory: u64,
    pub private_memory: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    pub kind: ParameterKind,
    /// Missing where the vendor keeps it to itself, as some do after linking.
    pub declaration: Option<Declaration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ParameterKind {
    /// `size` is missing if the vendor accepts any.
    Value {
        size: Option<usize>,
    },
    /// A pointer to global or constant memory.
    Buffer,
    Local,
    Image,
    Sampler,
    /// As large as a handle, and with no declaration to tell whether it is one.
    Unknown,
}

/// What `clGetKernelArgInfo` answers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Declaration {
    pub name: String,
    pub type_name: String,
    pub address_qualifier: u32,
    pub access_qualifier: u32,
    pub type_qualifier: u64,
}
