//! A job's mistakes get a plain message, and cost nobody else anything.

use std::fs;

use oclave_protocol::api::{ErrorCode, Format};
use serde_json::{Value, json};

use crate::harness::{Cluster, Jobs, assert_contains, endless, saxpy, values};

#[track_caller]
fn assert_next_job_succeeds(cluster: &Cluster) {
    assert_eq!(values(&cluster.succeed(saxpy(2)), "y"), [2.0, 4.0, 6.0]);
}

#[test]
fn build_errors_are_at_the_users_own_lines() {
    let cluster = Cluster::new();
    let mut job = saxpy(1);
    job["source"] = "\u{feff}#include \"lib/a.h\"\r\n\r\nkernel void k() { missing = 1; }".into();
    job["source_name"] = "my \"heat\".cl".into();
    job["headers"] = json!({ "lib/a.h": "// fine\nint f() { return absent; }" });
    let failed = cluster.run(job);
    let error = failed.error.unwrap();
    assert_eq!(error.code, ErrorCode::BuildFailed);
    for part in ["my \"heat\".cl:3:19", "missing", "lib/a.h:2:18", "absent"] {
        assert_contains(&error.message, part);
        assert_contains(&cluster.job_log(failed.id).unwrap(), part);
    }

    let mut job = saxpy(1);
    job["options"] = "-no-such-option".into();
    assert_eq!(cluster.fail(job).code, ErrorCode::BuildFailed);
    assert_next_job_succeeds(&cluster);
}

#[test]
fn each_wrong_launch_has_its_own_message() {
    use ErrorCode::{BadArgument, BadValue, BadWorkSize, OutOfMemory};
    let cluster = Cluster::new();
    let job = |step: Value| {
        json!({
            "source": "
                typedef float real;
                typedef struct { int a, b, c; } trio;
                kernel void k(uchar n, global real *x) { x[0] = n; }
                kernel void vector(float2 v, global float3 *x) { x[0].xy = v; }
                kernel void structs(trio one, global trio *many) { many[0] = one; }
                kernel void scratch(local int *tile, global real *x) { tile[0] = 1, x[0] = tile[get_local_id(0)]; }
                kernel __attribute__((reqd_work_group_size(2, 1, 1))) void fixed(global real *x) { x[0] = 1; }
                kernel void picture(read_only image2d_t image) {}",
            "buffers": {
                "x": { "type": "float32", "shape": [8] },
                "rows": { "type": "float32", "shape": [4, 3] },
                "ints": { "type": "int32", "shape": [3] },
            },
            "steps": [{ "repeat": 2, "index": "i", "steps": [step] }],
        })
    };
    let launch = |kernel: &str, args: Value| json!({ "kernel": kernel, "global": [2], "args": args });
    let sized =
        |global: Value, local: Value| json!({ "kernel": "k", "global": global, "local": local, "args": [1, "x"] });
    let cases = [
        (launch("kk", json!([])), BadArgument, ".kernel: the source has no kernel \"kk\"; it has "),
        (launch("k", json!([1])), BadArgument, ".args: k(uchar n, real* x) takes 2, not 1"),
        (
            launch("k", json!(["x", "x"])),
            BadArgument,
            ".args[0]: k's parameter `uchar n` takes a number, not buffer \"x\"",
        ),
        (
            launch("k", json!([1, 2])),
            BadArgument,
            ".args[1]: k's parameter `real* x` takes a buffer's name, not a number",
        ),
        (launch("k", json!([1, "ints"])), BadArgument, "takes a buffer of float32, not buffer \"ints\" (int32 [3]"),
        (launch("k", json!([256, "x"])), BadValue, ".args[0]: 256 does not fit uint8, for `uchar n`"),
        (launch("k", json!([1.5, "x"])), BadValue, ".args[0]: 1.5 does not fit uint8"),
        (launch("k", json!(["-i", "x"])), BadValue, ".args[0]: -1 does not fit uint8"),
        (launch("k", json!(["1 / i", "x"])), BadValue, ".args[0]: 1 / 0 has no value"),
        (launch("vector", json!([[1, 2, 3], "x"])), BadArgument, "takes a list of 2 numbers, not a list of 3"),
        (launch("vector", json!([[1, 2], "rows"])), BadArgument, "has room for four numbers in each float3"),
        (launch("structs", json!(["x", "ints"])), BadArgument, "takes a buffer of exactly 12 bytes, not buffer \"x\""),
        (launch("structs", json!(["ints", "x"])), BadArgument, "has elements of 12 bytes, and buffer \"x\""),
        (launch("scratch", json!(["ints", "x"])), BadArgument, "takes { local = BYTES }, not buffer \"ints\""),
        (
            launch("scratch", json!([{ "local": "1 << 40" }, "x"])),
            OutOfMemory,
            "bytes of local memory, but the device has",
        ),
        (launch("picture", json!(["x"])), BadArgument, "is an image or a sampler, which a job cannot pass"),
        (sized(json!([10]), json!([4])), BadWorkSize, ".global[0]: 10 is not a multiple of the work-group size 4"),
        (sized(json!([8]), json!([0])), BadWorkSize, ".local: on this device a work-group of k has 1 to"),
        (sized(json!(["1 << 20"]), json!(["1 << 20"])), BadWorkSize, "items, not [1048576]"),
        (sized(json!(["1 << 40", "1 << 40"]), json!([1, 1])), BadWorkSize, "more work-items than 64 bits can number"),
        (
            json!({ "kernel": "fixed", "global": [4], "local": [4], "args": ["x"] }),
            BadWorkSize,
            "requires the work-group size [2, 1, 1]",
        ),
        (json!({ "fill": "ints", "value": "i / 2" }), BadValue, ".value: 0.5 does not fit int32"),
    ];
    for (step, code, message) in cases {
        let error = cluster.fail(job(step));
        assert_contains(&error.message, message);
        assert!(error.code == code && error.message.starts_with("steps[0].steps[0]"), "{error:?}");
    }
    assert_next_job_succeeds(&cluster);
}

#[test]
fn an_element_that_does_not_fit_is_named() {
    let cluster = Cluster::new();
    let mut stored = vec![1.0f64; 400_000];
    stored[300_000] = 2.5;
    let array =
        cluster.put_array(Format::Raw, &[("type", "float64".into())], bytemuck::cast_slice::<_, u8>(&stored)).unwrap();
    let mut job = saxpy(1);
    job["buffers"]["counts"] = json!({ "array": array.id, "type": "int32" });
    assert_eq!(cluster.fail(job).message, "buffers.counts: element 300000: 2.5 does not fit int32");
}

#[test]
fn a_crash_fails_only_its_own_job_which_keeps_its_log_and_frames() {
    let cluster = Cluster::new();
    assert_next_job_succeeds(&cluster);
    let job = cluster.run(json!({
        "source": "
            kernel void say() { printf(\"before\\n\"); }
            kernel void wild(global int *x, long far) { x[far] = 1; }",
        "buffers": { "x": { "type": "int32", "values": [5] } },
        "steps": [{ "kernel": "say", "global": [1] }, { "save": "x" }, { "kernel": "wild", "global": [1], "args": ["x", "1 << 44"] }],
    }));
    let error = job.error.as_ref().unwrap();
    assert_eq!((error.code, job.attempts), (ErrorCode::Crashed, 1), "{error}");
    assert_contains(&error.message, "wild crashed");
    assert_eq!((cluster.job_log(job.id).unwrap(), values(&job, "x")), ("before\n".to_owned(), vec![5.0]));
    assert_next_job_succeeds(&cluster);
}

#[test]
fn a_small_overrun_damages_no_later_job() {
    let cluster = Cluster::new();
    for _ in 0..5 {
        cluster.run(json!({
            "source": "kernel void over(global long *x) { x[get_global_id(0)] = -1; }",
            "buffers": { "x": { "type": "int64", "shape": [3] } },
            "steps": [{ "kernel": "over", "global": [256], "args": ["x"] }],
        }));
        assert_next_job_succeeds(&cluster);
    }
}

#[test]
fn a_kernel_that_runs_too_long_is_stopped() {
    let cluster = Cluster::new();
    let mut job = endless();
    job["timeout"] = "2s".into();
    let error = cluster.fail(job);
    assert_eq!(error.code, ErrorCode::TimedOut);
    assert_contains(&error.message, "time limit of 2s");
    assert_next_job_succeeds(&cluster);
}

#[test]
fn a_broken_driver_is_reported_and_hides_no_other() {
    let mut cluster = Cluster::without_nodes();
    let source =
        cluster.home.write("crash.c", "__attribute__((constructor)) void crash(void) { *(volatile int *)0 = 0; }");
    let library = cluster.home.path("libcrash.so");
    assert!(
        std::process::Command::new("cc")
            .args(["-shared", "-fPIC", "-o"])
            .args([&library, &source])
            .status()
            .unwrap()
            .success()
    );
    cluster.home.write("vendors/a-crash.icd", library.to_str().unwrap());
    cluster.home.write("vendors/b-absent.icd", "libabsent.so");
    cluster.home.write("vendors/pocl.icd", fs::read("/etc/OpenCL/vendors/pocl.icd").unwrap());
    let vendors = cluster.home.path("vendors");
    cluster.add_node_with("node", |agent| _ = agent.env("OCL_ICD_VENDORS", vendors).env("OCLAVE_DEVICES", "cpu"));

    let problems = cluster.node("node").unwrap().info.problems;
    assert_eq!(problems.len(), 2, "{problems:?}");
    assert_contains(&problems[0], "libcrash.so gave no devices: it touched memory that is not its own");
    assert_contains(&problems[1], "libabsent.so gave no devices");
    assert_next_job_succeeds(&cluster);
}
