use std::fmt::{self, Display};

use serde::{Deserialize, Deserializer};

/// Input that is refused, and the field at fault, such as `steps[0].args[2]`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Invalid {
    /// Empty when the fault is in the document as a whole.
    pub field: String,
    pub message: String,
}

impl Invalid {
    pub fn new(field: impl Display, message: impl Display) -> Self {
        Self { field: field.to_string(), message: message.to_string() }
    }
}

impl Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.field.as_str() {
            "" => f.write_str(&self.message),
            field => write!(f, "{field}: {}", self.message),
        }
    }
}

/// Reads a document from any serde format, naming the field at fault.
pub fn deserialize<'de, T: Deserialize<'de>>(deserializer: impl Deserializer<'de>) -> Result<T, Invalid> {
    serde_path_to_error::deserialize(deserializer).map_err(|error| {
        let field = error.path().to_string();
        Invalid::new(field.trim_end_matches(['.', '?']), error.inner().to_string().trim_end())
    })
}

pub fn from_json<'de, T: Deserialize<'de>>(json: &'de [u8]) -> Result<T, Invalid> {
    // Tracking the path slows every value down, so only a refused document pays for it.
    serde_json::from_slice(json).map_err(|error| {
        let located = deserialize::<T>(&mut serde_json::Deserializer::from_slice(json));
        located.err().unwrap_or_else(|| Invalid::new("", error))
    })
}
