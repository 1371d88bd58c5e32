//! Standing in for a child, so that whoever started us need not know that there are two processes.

use std::{
    ffi::{c_int, c_void},
    io, mem,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{self, Command},
    ptr,
    sync::atomic::{AtomicI32, Ordering},
};

use rustix::process::{Resource, Rlimit, Signal, set_parent_process_death_signal, setrlimit};

const PASSED_ON: [c_int; 6] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2];

static CHILD: AtomicI32 = AtomicI32::new(0);

/// Runs the command, passes signals on to it, and ends as it does. Returns only an error.
pub fn stand_in(mut command: Command) -> io::Error {
    // SAFETY: the closure makes one system call, which is safe between `fork` and `exec`.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
    let ended = command.spawn().and_then(|mut child| {
        CHILD.store(child.id().cast_signed(), Ordering::SeqCst);
        PASSED_ON.into_iter().for_each(catch);
        child.wait()
    });
    let status = match ended {
        Ok(status) => status,
        Err(error) => return error,
    };
    if let Some(signal) = status.signal() {
        // A core dump of ours would only overwrite the program's.
        _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
        // SAFETY: neither call touches memory.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    process::exit(status.code().unwrap_or(1))
}

fn catch(signal: c_int) {
    // SAFETY: zeros are a valid `sigaction`, and the handler has the signature that `SA_SIGINFO` calls for.
    unsafe {
        let (sa_sigaction, sa_flags) = (pass_on as *const () as usize, libc::SA_SIGINFO | libc::SA_RESTART);
        libc::sigaction(signal, &libc::sigaction { sa_sigaction, sa_flags, ..mem::zeroed() }, ptr::null_mut());
    }
}

extern "C" fn pass_on(signal: c_int, info: &libc::siginfo_t, _: *mut c_void) {
    // A terminal's keys reach the whole process group, and so the child already.
    if signal == libc::SIGHUP || info.si_code != libc::SI_KERNEL {
        // SAFETY: `kill` touches no memory, and may be called in a handler.
        unsafe { libc::kill(CHILD.load(Ordering::SeqCst), signal) };
    }
}
