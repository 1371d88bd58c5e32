//! Manners in someone else's process.

use std::{
    fmt::Display,
    io::{self, Write},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

pub use oclave_client::without_signals;
use opencl_sys as cl;

use crate::Result;

static FORKED: AtomicBool = AtomicBool::new(false);

/// From now on a forked child is refused: it has none of our threads, and shares its parent's sockets.
pub fn watch_for_forks() {
    extern "C" fn in_child() {
        FORKED.store(true, Relaxed);
    }
    // SAFETY: the handler only stores a flag, and this library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

pub fn check_process() -> Result {
    static TOLD: AtomicBool = AtomicBool::new(false);
    if !FORKED.load(Relaxed) {
        return Ok(());
    }
    if !TOLD.swap(true, Relaxed) {
        let line = "oclave: a forked process cannot use its parent's OpenCL; fork before the first call, or exec\n";
        // SAFETY: these are the line's bytes. Rust's own stderr may have been locked at the fork.
        unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
    }
    Err(cl::CL_OUT_OF_RESOURCES)
}

/// One line on stderr, for what an error code cannot tell.
pub fn say(message: impl Display) {
    // A program may have closed its stderr.
    let _ = io::stderr().write_all(format!("oclave: {message}\n").as_bytes());
}

/// Writes to C's `stdout`, and so in order with what the program has printed.
pub fn print(text: &[u8]) {
    unsafe extern "C" {
        static mut stdout: *mut libc::FILE;
    }
    // SAFETY: these are the text's bytes, and C's streams lock themselves.
    unsafe {
        libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout);
        libc::fflush(stdout);
    }
}
