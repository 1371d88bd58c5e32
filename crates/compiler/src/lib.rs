//! Kernel source as text. Nothing here knows of devices or networks, or does I/O.

pub mod includes;
mod types;

pub use types::{PROBE_KERNEL, Scalar, Type, probe};

/// Makes a compiler's messages about `text` name it `name`, with its own line numbers.
pub fn named(name: &str, text: &str) -> String {
    // A byte order mark is allowed only at the very start of a file.
    format!("#line 1 \"{}\"\n{}", name.replace('\\', "\\\\").replace('"', "\\\""), text.trim_start_matches('\u{feff}'))
}
