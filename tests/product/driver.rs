//! OpenCL as programs see it through the driver. Most checks are in the C programs of `tests/programs`.

use std::path;

use crate::harness::{Cluster, Run, assert_contains};

/// Compiles one of our programs and runs it with `oclave run FLAGS`. Gives its standard output and error.
#[track_caller]
fn run(cluster: &Cluster, name: &str, flags: &[&str]) -> (String, String) {
    let source = path::absolute(format!("tests/programs/{name}.c")).unwrap();
    let mut compiler = cluster.home.command("cc");
    compiler
        .args(["-Wall", "-Wextra", "-Werror", "-pthread", "-o", name])
        .arg(source)
        .arg("-l:libOpenCL.so.1")
        .succeeds();
    cluster.oclave(&[&["run"], flags, &["--", &format!("./{name}")]].concat()).ends(true)
}

#[track_caller]
fn passes(cluster: &Cluster, name: &str, flags: &[&str]) {
    assert_eq!(run(cluster, name, flags), (String::new(), String::new()));
}

#[test]
fn faults_get_the_specifications_codes() {
    passes(&Cluster::new(), "errors", &["--memory=64MiB"]);
}

#[test]
fn rectangles_images_and_maps_honour_pitches() {
    passes(&Cluster::new(), "transfers", &[]);
}

#[test]
fn events_order_commands_and_call_back() {
    passes(&Cluster::new(), "events", &[]);
}

#[test]
fn programs_build_from_includes_binaries_and_libraries() {
    let cluster = Cluster::new();
    cluster.home.write("my headers/first.h", "#pragma once\n#include \"../second.h\"\nint first(void) { return 1; }");
    cluster.home.write("second.h", "#define SECOND 20");
    cluster.home.write("broken.h", "// The next line is at fault.\nint int int;\n");
    passes(&cluster, "builds", &[]);
}

#[test]
fn threads_signals_forks_and_output_stay_the_programs_own() {
    let (output, remarks) = run(&Cluster::new(), "guest", &[]);
    assert_eq!(output, "before\nkernel 5\nafter");
    assert!(remarks.starts_with("oclave: a forked process cannot") && remarks.lines().count() == 1, "{remarks}");
}

#[test]
fn one_context_spans_two_nodes() {
    let mut cluster = Cluster::new();
    cluster.add_node("other");
    passes(&cluster, "two_nodes", &[]);
    passes(&cluster, "shuffled", &[]);
    passes(&cluster, "lifetimes", &["--memory=64MiB"]);
}

#[test]
fn clinfo_gets_an_answer_to_every_query() {
    let report = Cluster::new().oclave(&["run", "--", "clinfo"]).succeeds();
    assert_contains(&report, "OpenCL 3.0 Oclave");
    assert!(!report.contains(": error ") && !report.contains("size mismatch"), "{report}");
}

#[test]
fn clpeak_measures_through_the_driver() {
    let arguments = ["run", "--memory=16MiB", "--", "clpeak", "--transfer-bandwidth"];
    let report = Cluster::new().oclave(&arguments).succeeds();
    for heading in ["Platform: Oclave", "memcpy to mapped ptr"] {
        assert_contains(&report, heading);
    }
    assert!(!report.contains("skipped"), "{report}");
}
