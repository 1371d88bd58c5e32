//! PNG images, as `[height, width]` or `[height, width, channels]`.

mod decode;
mod encode;

pub use self::{
    decode::read,
    encode::{check_writable, write},
};

/// Bounds the rows that are held in memory.
const SIDE_PIXELS: u32 = 1_000_000;
