//! What a kernel cannot do. On a CPU device it is native code, so these kernels make system calls.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use oclave_protocol::api::{ErrorCode, Format, Role};
use serde_json::json;

use crate::harness::{Cluster, Jobs, eventually, is_running, saxpy, values};

#[test]
fn include_reads_no_private_file() {
    let cluster = Cluster::new();
    let alice = cluster.user("alice", Role::User);
    let secret = "alices_secret ".repeat(10_000);
    let array = alice.put_array(Format::Raw, &[], secret.as_bytes()).unwrap();
    let mut job = saxpy(1);
    job["buffers"]["secret"] = json!({ "array": array.id });
    alice.succeed(job);

    let cached = fs::read_dir(cluster.home.path("node/inputs")).unwrap().next().unwrap().unwrap().path();
    let public = cluster.home.write("anyones.h", "a_file_that_anyone_may_read");
    let files = [cluster.home.path("node/identity.json"), cluster.home.path("portal/admin.token"), cached, public];
    // So that only confinement stands in the way, as it does when the agent is not root.
    for path in
        files.iter().flat_map(|file| file.ancestors().take_while(|path| path.starts_with(cluster.home.path(""))))
    {
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    let bob = cluster.user("bob", Role::User);
    for file in files.iter().map(|file| file.as_path()).chain(["/etc/passwd", "/proc/1/cmdline"].map(Path::new)) {
        let mut job = saxpy(1);
        job["source"] = format!("#include \"{}\"\n", file.display()).into();
        let error = bob.fail(job);
        assert_eq!(error.code, ErrorCode::BuildFailed);
        assert!(error.message.contains("Permission denied") || error.message.contains("not found"), "{error}");
    }
}

#[cfg(target_arch = "x86_64")]
mod system_calls {
    use super::*;

    const EPERM: f64 = -1.0;
    const EACCES: f64 = -13.0;

    /// A job that runs `body` on the CPU, where `sys` makes a system call, `path` is the given text, and `out` takes results.
    fn native(path: &Path, results: usize, body: &str) -> serde_json::Value {
        let path: Vec<_> = path.to_str().unwrap().bytes().chain([0]).collect();
        json!({
            "source": format!("
                long sys(long number, long a, long b, long c) {{
                    long result;
                    __asm__ volatile(\"syscall\" : \"=a\"(result) : \"a\"(number), \"D\"(a), \"S\"(b), \"d\"(c) : \"rcx\", \"r11\", \"memory\");
                    return result;
                }}
                kernel void escape(global uchar *text, global long *out) {{ long path = (long)text; {body} }}"),
            "buffers": {
                "text": { "type": "uint8", "values": path },
                "out": { "type": "int64", "shape": [results], "output": true },
            },
            "steps": [{ "kernel": "escape", "global": [1], "args": ["text", "out"] }],
        })
    }

    fn cpu_cluster() -> Cluster {
        let mut cluster = Cluster::without_nodes();
        cluster.add_node_with("node", |agent| _ = agent.env("OCLAVE_DEVICES", "cpu").env("A_SECRET", "hidden"));
        cluster
    }

    #[test]
    fn a_kernel_reaches_no_file_socket_or_process() {
        let mut cluster = cpu_cluster();
        let file = cluster.home.write("open/to-all", "untouched");
        for path in file.ancestors().take(3) {
            fs::set_permissions(path, fs::Permissions::from_mode(0o777)).unwrap();
        }
        let agent = cluster.agent("node").pid();
        let cases = [
            ("open to read", "sys(2, path, 0, 0)".to_owned(), EACCES),
            ("open to write", "sys(2, path, 1, 0)".to_owned(), EACCES),
            ("unlink", "sys(87, path, 0, 0)".to_owned(), EACCES),
            ("truncate", "sys(76, path, 0, 0)".to_owned(), EPERM),
            ("chmod", "sys(90, path, 0, 0)".to_owned(), EPERM),
            ("a TCP socket", "sys(41, 2, 1, 0)".to_owned(), EPERM),
            ("a Unix datagram socket", "sys(41, 1, 2, 0)".to_owned(), EPERM),
            ("connect", "sys(42, sys(41, 1, 1, 0), 0, 0)".to_owned(), EPERM),
            ("signal the agent", format!("sys(62, {agent}, 0, 0)"), EPERM),
            ("trace the agent", format!("sys(101, 2, {agent}, 0)"), EPERM),
            ("leave the process group", "sys(109, 0, 0, 0)".to_owned(), EPERM),
            ("become root", "sys(105, 0, 0, 0) == 0 ? 0 : -1".to_owned(), EPERM),
        ];
        let body: String = cases.iter().map(|(_, call, _)| format!("*out++ = {call};\n")).collect();
        let results = values(&cluster.succeed(native(&file, cases.len(), &body)), "out");
        let actual: Vec<_> = cases.iter().zip(results).map(|((what, ..), result)| (what, result)).collect();
        assert_eq!(actual, cases.iter().map(|(what, _, expected)| (what, *expected)).collect::<Vec<_>>());
        assert_eq!(fs::read_to_string(file).unwrap(), "untouched");

        for worker in cluster.agent("node").descendants() {
            let environment = fs::read(format!("/proc/{worker}/environ")).unwrap_or_default();
            let environment = String::from_utf8_lossy(&environment);
            assert!(!environment.contains("A_SECRET") && !environment.contains("OCLAVE_"), "{environment}");
        }
    }

    #[test]
    fn a_job_whose_workers_are_killed_as_for_want_of_memory_is_not_run_for_ever() {
        let job = cpu_cluster().run(native(Path::new("/"), 1, "sys(62, sys(39, 0, 0, 0), 9, 0);"));
        assert_eq!((job.error.unwrap().code, job.attempts), (ErrorCode::OutOfMemory, 1));
    }

    #[test]
    fn what_a_kernel_forks_dies_with_the_agent() {
        let mut cluster = cpu_cluster();
        // The child sleeps for a minute at most.
        let fork = "long child = sys(57, 0, 0, 0), minute[2] = { 60, 0 };
            if (child == 0) sys(35, (long)minute, 0, 0), sys(231, 0, 0, 0);
            *out = child;";
        let child = values(&cluster.succeed(native(Path::new("/"), 1, fork)), "out")[0] as u32;
        assert!(is_running(child));
        let killed = std::time::Instant::now();
        cluster.kill_agent("node");
        eventually("the kernel's child to die", || (!is_running(child)).then_some(()));
        assert!(killed.elapsed().as_secs() < 50, "it only woke up and left");
    }
}
