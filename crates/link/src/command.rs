use serde::{Deserialize, Serialize};

use crate::{Build, Place};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub command: Command,
    pub watch: Watch,
}

/// What the client wants to hear of a command, besides its failure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Watch {
    #[default]
    Nothing,
    /// That it has ended.
    End,
    /// Also when it started and ended.
    Times,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    /// Never fails itself: if there is no room, the commands that use the memory do.
    Create(MemoryId, Allocation),
    Release(MemoryId),
    /// The frame's payload is the bytes, packed. At most [`crate::PIECE_BYTES`].
    Write(MemoryId, Place),
    /// Answered by [`crate::Notice::Data`]. At most [`crate::PIECE_BYTES`].
    Read(MemoryId, Place),
    /// For an image, the pattern is OpenCL's fill colour.
    Fill {
        memory: MemoryId,
        place: Place,
        pattern: Vec<u8>,
    },
    Copy {
        from: (MemoryId, Place),
        to: (MemoryId, Place),
    },
    Launch {
        program: ProgramId,
        kernel: u32,
        range: Range,
        arguments: Vec<Argument<MemoryId>>,
    },
    /// Does nothing, but can be watched.
    Marker,
    /// Runs beside the other commands. Answered by [`crate::Notice::Built`].
    Build(ProgramId, Box<Build>),
    /// Answered by [`crate::Notice::Binary`].
    FetchBinary(ProgramId),
    Forget(ProgramId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MemoryId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProgramId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Allocation {
    Buffer {
        size: usize,
    },
    SubBuffer {
        parent: MemoryId,
        offset: usize,
        size: usize,
    },
    /// With a `parent`, the image is a view of that buffer.
    Image {
        image: Image,
        parent: Option<MemoryId>,
    },
}

/// The numbers are OpenCL's own.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    /// `CL_MEM_OBJECT_IMAGE2D` and the like.
    pub kind: u32,
    /// `CL_MEM_READ_WRITE`, `CL_MEM_READ_ONLY` or `CL_MEM_WRITE_ONLY`.
    pub access: u64,
    pub channel_order: u32,
    pub channel_type: u32,
    pub pixel_bytes: usize,
    /// The region that covers the image: an array's layers follow its last dimension, and the rest is 1.
    pub size: [usize; 3],
}

impl Allocation {
    /// The place that covers the whole object.
    pub fn whole(&self) -> Place {
        match *self {
            Self::Buffer { size } | Self::SubBuffer { size, .. } => Place::Span { offset: 0, size },
            Self::Image { image, .. } => Place::Pixels { origin: [0; 3], size: image.size, bytes: image.pixel_bytes },
        }
    }

    /// The device memory that it takes: none for a view.
    pub fn own_bytes(&self) -> usize {
        match self {
            Self::Buffer { .. } | Self::Image { parent: None, .. } => self.whole().bytes(),
            Self::SubBuffer { .. } | Self::Image { .. } => 0,
        }
    }
}

/// A launch's work-items. Entries past `dimensions` mean nothing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Range {
    pub dimensions: u8,
    pub offset: [usize; 3],
    pub global: [usize; 3],
    pub local: Option<[usize; 3]>,
}

/// A kernel's argument, with `M` naming a memory object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Argument<M> {
    Value(Vec<u8>),
    /// So many bytes of local memory.
    Local(usize),
    /// A null pointer in place of a buffer.
    Null,
    /// `written` is false only if the kernel cannot change it.
    Memory {
        memory: M,
        written: bool,
    },
    Sampler(Sampler),
}

impl<M> Argument<M> {
    pub fn map<N>(self, rename: impl FnOnce(M) -> N) -> Argument<N> {
        match self {
            Self::Value(bytes) => Argument::Value(bytes),
            Self::Local(bytes) => Argument::Local(bytes),
            Self::Null => Argument::Null,
            Self::Memory { memory, written } => Argument::Memory { memory: rename(memory), written },
            Self::Sampler(sampler) => Argument::Sampler(sampler),
        }
    }
}

/// Samplers have so few values that they travel whole and need no ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Sampler {
    pub normalized: bool,
    pub addressing: u32,
    pub filter: u32,
}
