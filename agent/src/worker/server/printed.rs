//! Kernels' `printf` writes to the process's standard output, which here is a pipe.

use std::{
    io::{self, PipeReader, Read},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use rustix::event::{PollFd, PollFlags, poll};

use super::bell::Bell;
use crate::lock;

/// With this much unsent, a kernel that prints has to wait.
const BACKLOG_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub struct Printed(Arc<(PipeReader, Mutex<Vec<u8>>)>);

impl Printed {
    /// A thread keeps the pipe empty, since a driver may print from within the serving thread's own calls.
    pub fn capture(bell: &'static Bell) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&reader, true)?;
        rustix::stdio::dup2_stdout(writer)?;
        let printed = Self(Arc::new((reader, Mutex::default())));
        let shared = printed.clone();
        thread::spawn(move || {
            loop {
                let _ = poll(&mut [PollFd::new(&shared.0.0, PollFlags::IN)], None);
                let is_full = shared.collect(|text| text.len() >= BACKLOG_BYTES);
                bell.announce();
                if is_full {
                    thread::sleep(Duration::from_millis(1));
                }
            }
        });
        Ok(printed)
    }

    /// All that has been printed so far.
    pub fn take(&self) -> Vec<u8> {
        // SAFETY: a null stream means all streams. Some drivers print through the C library's buffer.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        let mut taken = self.collect(std::mem::take);
        if taken.len() >= BACKLOG_BYTES {
            taken.append(&mut self.collect(std::mem::take));
        }
        taken
    }

    fn collect<T>(&self, then: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let (reader, text) = &*self.0;
        let mut text = lock(text);
        let room = BACKLOG_BYTES.saturating_sub(text.len());
        // It ends with `WouldBlock`, having kept what it read.
        let _ = reader.take(room as u64).read_to_end(&mut text);
        then(&mut text)
    }
}
