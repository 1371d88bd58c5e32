use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A device as its own driver describes it, so that a client answers queries without a link.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Description {
    /// What `clGetDeviceInfo` answers, by parameter. Handles are left out.
    pub properties: BTreeMap<u32, Vec<u8>>,
    pub image_formats: Vec<ImageFormats>,
}

/// What `clGetSupportedImageFormats` answers for one kind of image and one access flag.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImageFormats {
    pub kind: u32,
    pub access: u64,
    /// Channel order and channel type.
    pub formats: Vec<(u32, u32)>,
}

impl Description {
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("plain data serialises")
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}
