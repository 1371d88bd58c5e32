//! What jobs compute: every kind of step and argument, on a real device.

use std::time::Duration;

use oclave_protocol::api::{Format, JobState, Phase};
use serde_json::json;

use crate::harness::{Cluster, Jobs, assert_contains, endless, values};

#[test]
fn every_scalar_and_vector_type_arrives_intact() {
    let job = Cluster::new().succeed(json!({
        "source": "
            #pragma OPENCL EXTENSION cl_khr_fp64 : enable
            kernel void echo(char a, uchar b, short c, ushort d, int e, uint f, long g, ulong h, float i, double j,
                             int3 k, float2 l, uchar16 m, global long *signs, global ulong *large, global double *reals) {
                signs[0] = a, signs[1] = b, signs[2] = c, signs[3] = d, signs[4] = e, signs[5] = f, signs[6] = g;
                signs[7] = k.x + 10 * k.y + 100 * k.z, signs[8] = m.s0 + m.sf, large[0] = h;
                reals[0] = i, reals[1] = j, reals[2] = l.x, reals[3] = l.y;
            }",
        "params": { "n": 3 },
        "buffers": {
            "signs": { "type": "int64", "shape": [9], "output": true },
            "large": { "type": "uint64", "shape": [1], "output": true },
            "reals": { "type": "float64", "shape": [4], "output": true },
        },
        "steps": [{ "kernel": "echo", "global": [1], "args": [
            -128, 255, -32768, 65535, i32::MIN, u32::MAX, i64::MIN + 1, u64::MAX, 0.25, 0.1,
            [1, 2, "n"], ["-Infinity", "n / 2"], (1..=16).collect::<Vec<_>>(), "signs", "large", "reals",
        ] }],
    }));
    let outputs = serde_json::to_value(&job.outputs).unwrap();
    let signs = json!([-128, 255, -32768, 65535, i32::MIN, u32::MAX, i64::MIN + 1, 321, 17]);
    assert_eq!(outputs["signs"]["values"], signs);
    assert_eq!(outputs["large"]["values"], json!([u64::MAX]));
    assert_eq!(outputs["reals"]["values"], json!([0.25, 0.1, "-Infinity", 1.5]));
}

#[test]
fn typedefs_enums_and_structs_are_what_the_compiler_says() {
    let job = Cluster::new().succeed(json!({
        "source": "
            #include \"lib/types.h\"
            typedef global real *reals;
            enum mode { ADD, SCALE };
            struct unseen;
            kernel void apply(real a, pair p, index n, enum mode m, line l, constant line *more, reals out,
                              global struct unseen *anything) {
                out[0] = a, out[1] = p.y, out[2] = n, out[3] = m, out[4] = l.slope + l.base, out[5] = more[1].base;
            }",
        "headers": {
            "lib/types.h": "#include \"real.h\"\ntypedef ushort index;\ntypedef struct { real slope, base; } line;",
            "lib/real.h": "typedef REAL real;\ntypedef float2 pair;",
        },
        "options": "-D REAL=float",
        "buffers": {
            "one": { "type": "float32", "values": [2, 3] },
            "two": { "type": "float32", "values": [[0, 0], [0, 9]] },
            "out": { "type": "float32", "shape": [6], "output": true },
        },
        "steps": [{ "kernel": "apply", "global": [1], "args": [1, [0, 2.5], 65535, 1, "one", "two", "out", "two"] }],
    }));
    assert_eq!(values(&job, "out"), [1.0, 2.5, 65535.0, 1.0, 5.0, 9.0]);
}

#[test]
fn a_changed_header_or_option_is_built_again() {
    let cluster = Cluster::new();
    let answer = |header: &str, options: &str| {
        let job = cluster.succeed(json!({
            "source": "#include \"a.h\"\nkernel void k(global int *out) { *out = A * B; }",
            "headers": { "a.h": header },
            "options": options,
            "buffers": { "out": { "type": "int32", "shape": [1], "output": true } },
            "steps": [{ "kernel": "k", "global": [1], "args": ["out"] }],
        }));
        values(&job, "out")[0]
    };
    let answers =
        [("#define A 2", "-DB=3"), ("#define A 5", "-DB=3"), ("#define A 5", "-DB=7"), ("#define A 2", "-DB=3")];
    assert_eq!(answers.map(|(header, options)| answer(header, options)), [6.0, 15.0, 35.0, 6.0]);
}

#[test]
fn ranges_have_offsets_work_groups_and_local_memory() {
    let job = Cluster::new().succeed(json!({
        "source": "
            kernel __attribute__((reqd_work_group_size(4, 1, 1))) void reverse(global int *data, local int *tile) {
                tile[get_local_id(0)] = data[get_global_id(0)];
                barrier(CLK_LOCAL_MEM_FENCE);
                data[get_global_id(0)] = tile[3 - get_local_id(0)];
            }
            kernel void place(global int *grid) {
                int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
                grid[(z * 2 + y) * 3 + x] = 100 * z + 10 * y + x;
            }",
        "buffers": {
            "data": { "type": "int32", "values": (0..12).collect::<Vec<_>>(), "output": true },
            "grid": { "type": "int32", "shape": [2, 2, 3], "output": true },
        },
        "steps": [
            { "kernel": "reverse", "global": [8], "offset": [4], "args": ["data", { "local": "4 * 4" }] },
            { "kernel": "place", "global": [2, 2, 1], "offset": [1, 0, 1], "local": [1, 2, 1], "args": ["grid"] },
            { "kernel": "place", "global": [0], "args": ["grid"] },
        ],
    }));
    assert_eq!(values(&job, "data"), [0, 1, 2, 3, 7, 6, 5, 4, 11, 10, 9, 8].map(f64::from));
    assert_eq!(values(&job, "grid"), [0, 0, 0, 0, 0, 0, 0, 101, 102, 0, 111, 112].map(f64::from));
}

#[test]
fn loops_swap_fill_save_and_stop_on_their_condition() {
    let job = Cluster::new().succeed(json!({
        "source": "kernel void halve(global const int *from, global int *to, global int *more) {
            *to = *from / 2;
            *more = *to > 1;
        }",
        "buffers": {
            "now": { "type": "int32", "values": [40] },
            "next": { "type": "int32", "shape": [1] },
            "more": { "type": "int32", "shape": [1] },
            "wave": { "type": "complex64", "shape": [2] },
            "never": { "type": "uint8", "shape": [3] },
        },
        "steps": [
            { "repeat": 100, "while": "more", "steps": [
                { "kernel": "halve", "global": [1], "args": ["now", "next", "more"] },
                { "swap": ["now", "next"] },
                { "save": "now" },
            ] },
            { "repeat": 3, "index": "i", "steps": [
                { "repeat": "i", "index": "j", "steps": [{ "fill": "wave", "value": ["i", "j / 2"] }, { "save": "wave" }] },
            ] },
            { "repeat": 0, "steps": [{ "save": "never" }] },
        ],
    }));
    assert_eq!(values(&job, "now"), [20.0, 10.0, 5.0, 2.0, 1.0]);
    assert_eq!(values(&job, "wave"), [1.0, 0.0, 1.0, 0.0, 2.0, 0.0, 2.0, 0.0, 2.0, 0.5, 2.0, 0.5]);
    assert_eq!((&job.outputs["wave"].layout.shape, &job.outputs["never"].layout.shape), (&vec![3, 2], &vec![0, 3]));
    let rounds = json!({ "steps[0]": 5, "steps[1]": 3, "steps[1].steps[0]": 3, "steps[2]": 0 });
    assert_eq!(json!(job.rounds), rounds);
}

#[test]
fn a_long_stream_of_launches_keeps_its_order() {
    // The kernel is also named like a built-in function, which PoCL renames.
    let job = Cluster::new().succeed(json!({
        "source": "kernel void mix(global uint *state, uint round) { *state = *state * 31 + round; }",
        "buffers": { "state": { "type": "uint32", "shape": [1], "output": true } },
        "steps": [{ "repeat": 40_000, "index": "i", "steps": [{ "kernel": "mix", "global": [1], "args": ["state", "i"] }] }],
    }));
    let expected = (0..40_000).fold(0u32, |state, round| state.wrapping_mul(31).wrapping_add(round));
    assert_eq!(values(&job, "state"), [f64::from(expected)]);
}

#[test]
fn large_inputs_are_converted_cached_and_never_changed() {
    let mut cluster = Cluster::new();
    let stored: Vec<i16> = (0..3_000_001).map(|index| (index % 30_011) as i16).collect();
    let array =
        cluster.put_array(Format::Raw, &[("type", "int16".into())], bytemuck::cast_slice::<_, u8>(&stored)).unwrap();
    let job = json!({
        "source": "kernel void twice(global float *x) { x[get_global_id(0)] *= 2; }",
        "buffers": { "x": { "array": array.id, "type": "float32", "output": true } },
        "steps": [{ "kernel": "twice", "global": ["x.size"], "args": ["x"] }],
    });
    let expected: Vec<_> = stored.iter().map(|&value| f32::from(value) * 2.0).collect();
    assert!(cluster.output::<f32>(&cluster.succeed(job.clone()), "x") == expected);

    // With the portal's copy gone, only the node's cache can serve the second run.
    let arrays = std::fs::read_dir(cluster.home.path("portal/arrays")).unwrap();
    let copy = arrays.flatten().find(|file| file.metadata().unwrap().len() == array.bytes).unwrap();
    std::fs::remove_file(copy.path()).unwrap();
    cluster.restart_portal();
    assert!(cluster.output::<f32>(&cluster.succeed(job), "x") == expected);
}

#[test]
fn printf_reaches_the_log_of_its_own_job_in_order() {
    let cluster = Cluster::new();
    for word in ["first", "second"] {
        let job = cluster.succeed(json!({
            "source": format!("kernel void say(int i) {{ printf(\"{word} %d\\n\", i); }}"),
            "steps": [{ "repeat": 3, "index": "i", "steps": [{ "kernel": "say", "global": [1], "args": ["i"] }] }],
        }));
        assert_eq!(cluster.job_log(job.id).unwrap(), format!("{word} 0\n{word} 1\n{word} 2\n"));
    }
}

#[test]
fn a_running_job_shows_its_log_and_load_and_keeps_its_frames_when_cancelled() {
    let cluster = Cluster::new();
    let mut job = endless();
    job["source"] =
        format!("{}\nkernel void hello() {{ printf(\"hello\\n\"); }}", job["source"].as_str().unwrap()).into();
    job["buffers"]["frame"] = json!({ "type": "uint8", "values": [7, 8] });
    job["steps"] = json!([{ "kernel": "hello", "global": [1] }, { "save": "frame" }, job["steps"][0]]);
    let id = cluster.start(job);

    cluster.until(id, |job| {
        job.progress.is_some_and(|progress| progress.phase == Phase::Kernels && progress.fraction > 0.6)
    });
    cluster.until(id, |_| cluster.job_log(id).unwrap() == "hello\n");
    cluster.until(id, |_| {
        cluster.device("node", 0).unwrap().load.is_some_and(|load| load.busy > 0.5 && load.memory_reserved > 0)
    });
    cluster.cancel_job(id).unwrap();

    let job = cluster.job(id, Duration::from_secs(60)).unwrap();
    assert_eq!((job.state, values(&job, "frame")), (JobState::Cancelled, vec![7.0, 8.0]));
    assert_contains(&cluster.job_log(id).unwrap(), "hello");
}
