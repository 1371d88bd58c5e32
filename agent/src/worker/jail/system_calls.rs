//! What Landlock leaves open. This lists what is refused, since no list of what is allowed would suit
//! every vendor's driver; and a refusal is an error rather than a kill, since drivers try such things.

use std::collections::BTreeMap;

use anyhow::Result;
use libc::*;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

#[rustfmt::skip]
const REFUSED: &[c_long] = &[
    // Connections.
    SYS_connect, SYS_accept, SYS_accept4,
    // Other processes, and leaving the process group that is killed with the slice.
    SYS_ptrace, SYS_process_vm_readv, SYS_process_vm_writev, SYS_process_madvise, SYS_pidfd_open, SYS_pidfd_getfd,
    SYS_pidfd_send_signal, SYS_tkill, SYS_setsid, SYS_setpgid, SYS_ioprio_set, SYS_migrate_pages,
    // Files' metadata, which Landlock does not guard.
    SYS_fchmod, SYS_fchmodat, FCHMODAT2, SYS_fchown, SYS_fchownat, SYS_utimensat, SYS_truncate, SYS_setxattr,
    SYS_lsetxattr, SYS_fsetxattr, SETXATTRAT, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr, REMOVEXATTRAT,
    FILE_SETATTR, SYS_inotify_add_watch, SYS_fanotify_mark,
    // What all processes of a user share.
    SYS_add_key, SYS_request_key, SYS_keyctl, SYS_shmget, SYS_shmat, SYS_shmctl, SYS_semget, SYS_semop, SYS_semtimedop,
    SYS_semctl, SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl, SYS_mq_open, SYS_mq_unlink,
    // Ways around this filter, and parts of the kernel that no driver needs.
    SYS_io_uring_setup, SYS_unshare, SYS_setns, SYS_bpf, SYS_perf_event_open, SYS_userfaultfd, SYS_syslog,
];

#[cfg(target_arch = "x86_64")]
const REFUSED_OLD_FORMS: &[c_long] = &[SYS_chmod, SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_futimesat];
#[cfg(not(target_arch = "x86_64"))]
const REFUSED_OLD_FORMS: &[c_long] = &[];

/// Their arguments are in memory, where a filter cannot see them. The C library falls back to the older calls.
const ABSENT: &[c_long] = &[SYS_clone3, SYS_openat2];

// Newer than the C library's list; the same on every architecture.
const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
const FILE_SETATTR: c_long = 469;
const F_SETOWN_EX: c_int = 15;
const FIOSETOWN: c_int = 0x8901;
const SIOCSPGRP: c_int = 0x8902;
const FS_IOC_FSSETXATTR: c_int = 0x401C_5820;

pub fn restrict() -> Result<()> {
    let always = |calls: &'static [c_long]| calls.iter().map(|&call| (call, Vec::new()));
    let refused = always(REFUSED).chain(always(REFUSED_OLD_FORMS)).chain(refused_by_argument()?);
    apply(refused.collect(), EPERM)?;
    apply(always(ABSENT).collect(), ENOSYS)?;
    // x86-64 has a second set of numbers for the same calls, with this bit set.
    let instruction = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    Ok(seccompiler::apply_filter(&[
        instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        instruction(BPF_JMP | BPF_JGE | BPF_K, 0x4000_0000, 1),
        instruction(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS as u32, 0),
        instruction(BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0),
    ])?)
}

/// A call is refused if all the conditions of any one of its rules hold.
fn refused_by_argument() -> Result<BTreeMap<c_long, Vec<SeccompRule>>, BackendError> {
    use SeccompCmpOp::{Eq, MaskedEq, Ne};
    let own = std::process::id() as c_int;
    let masked = |mask: c_int| MaskedEq(mask as u64);
    let mut rules = BTreeMap::<_, Vec<_>>::new();
    let mut refuse = |call, conditions: &[(u8, SeccompCmpOp, c_int)]| {
        let conditions = conditions.iter().map(|(argument, comparison, value)| {
            SeccompCondition::new(*argument, SeccompCmpArgLen::Dword, comparison.clone(), (*value as u32).into())
        });
        rules.entry(call).or_default().push(SeccompRule::new(conditions.collect::<Result<_, _>>()?)?);
        Ok::<_, BackendError>(())
    };

    // NVIDIA's driver listens on a Unix socket. A datagram socket could send without connecting.
    for call in [SYS_socket, SYS_socketpair] {
        refuse(call, &[(0, Ne, AF_UNIX)])?;
        refuse(call, &[(1, masked(0xF), SOCK_DGRAM)])?;
        refuse(call, &[(1, masked(0xF), SOCK_RAW)])?;
    }
    for call in [SYS_kill, SYS_tgkill, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo] {
        refuse(call, &[(0, Ne, own)])?;
    }
    let on_a_process = [SYS_sched_setaffinity, SYS_sched_setscheduler, SYS_sched_setparam, SYS_sched_setattr];
    for call in on_a_process.into_iter().chain([SYS_prlimit64, SYS_move_pages]) {
        refuse(call, &[(0, Ne, 0), (0, Ne, own)])?;
    }
    refuse(SYS_setpriority, &[(0, Ne, PRIO_PROCESS as c_int)])?;
    refuse(SYS_setpriority, &[(1, Ne, 0)])?;
    // A file's owner gets signals from it.
    for command in [F_SETOWN, F_SETOWN_EX, F_SETLEASE, F_NOTIFY] {
        refuse(SYS_fcntl, &[(1, Eq, command)])?;
    }
    for request in [FIOSETOWN, SIOCSPGRP, TIOCSTI as c_int, FS_IOC_SETFLAGS as c_int, FS_IOC_FSSETXATTR] {
        refuse(SYS_ioctl, &[(1, Eq, request)])?;
    }
    refuse(SYS_clone, &[(0, masked(CLONE_NEWUSER), CLONE_NEWUSER)])?;
    // Before its version 3, Landlock lets a file that is opened for reading be truncated.
    for access in [O_RDONLY, O_ACCMODE] {
        refuse(SYS_openat, &[(2, masked(O_ACCMODE | O_TRUNC), access | O_TRUNC)])?;
        #[cfg(target_arch = "x86_64")]
        refuse(SYS_open, &[(1, masked(O_ACCMODE | O_TRUNC), access | O_TRUNC)])?;
    }
    Ok(rules)
}

fn apply(rules: BTreeMap<c_long, Vec<SeccompRule>>, error: c_int) -> Result<()> {
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Errno(error as u32), architecture)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}
