//! `oclave run`, `env` and `doctor` as commands.

use std::{fs, os::unix::process::ExitStatusExt};

use oclave_protocol::api::SliceState;
use rustix::process::Signal;

use super::{Puppet, START, signal, until_running};
use crate::harness::{Cluster, Home, Run, Service, assert_contains};

#[test]
fn run_passes_on_exit_status_and_signals() {
    let cluster = Cluster::new();
    for flags in [&["run"][..], &["run", "--devices=1"]] {
        let run = |command: &[&str]| cluster.oclave(&[flags, &["--"], command].concat());
        assert_eq!(run(&["sh", "-c", "exit 7"]).status().unwrap().code(), Some(7));
        assert_eq!(run(&["sh", "-c", "kill -USR1 $$"]).status().unwrap().signal(), Some(Signal::USR1.as_raw()));
        assert_eq!(run(&["./missing"]).output().unwrap().status.code(), Some(127));
        let mut waiting =
            Service::start(run(&["sh", "-c", "trap 'exit 9' TERM; echo ready; while sleep 0.1; do :; done"]));
        waiting.line("ready");
        signal(waiting.pid(), Signal::TERM);
        assert_eq!(waiting.exit().code(), Some(9));
    }
    assert_contains(&cluster.oclave(&["run", "--type=custom", "true"]).fails(), "no device is of type custom");
}

#[test]
fn env_survives_a_shell_whatever_its_text() {
    let mut cluster = Cluster::without_nodes();
    let label = "--label=owner=o'neil $HOME `x`";
    cluster.add_node_with("node", |agent| _ = agent.arg(label));
    let mut env = cluster.oclave(&["env", "--devices=1", "--exclusive", label]);
    let script = env.env("XDG_CACHE_HOME", cluster.home.path("it's a $cache")).succeeds();
    let in_shell = || {
        let mut shell = cluster.home.command("sh");
        cluster.authorise(&mut shell).args(["-c", &format!("{script}\nexec \"$0\"")]);
        Puppet::under(shell, &cluster.home)
    };
    let mut program = in_shell();
    assert_eq!(program.devices(), 1);
    until_running(&cluster, 1);
    let mut second = in_shell();
    second.process.line("oclave: waiting");
    signal(second.process.pid(), Signal::TERM);
    assert_eq!(second.process.exit().signal(), Some(Signal::TERM.as_raw()));
    cluster.slices(Some(SliceState::Waiting)).for_each(|slice| cluster.end_slice(slice.unwrap().id).unwrap());
    program.does(START).quits();
    until_running(&cluster, 0);
}

#[test]
fn a_damaged_copy_of_the_driver_is_replaced() {
    let home = Home::new();
    let unpack = || home.oclave(&["env"]).env_remove("OCLAVE_DRIVER").succeeds();
    unpack();
    let folder = fs::read_dir(home.path(".cache/oclave/driver")).unwrap().next().unwrap().unwrap().path();
    let library = fs::read_to_string(folder.join("oclave.icd")).unwrap().trim().to_owned();
    let whole = fs::read(&library).unwrap();
    fs::write(&library, "damaged").unwrap();
    unpack();
    assert!(fs::read(&library).unwrap() == whole);
}

#[test]
fn doctor_names_the_step_that_fails() {
    let mut cluster = Cluster::without_nodes();
    let not_a_library = cluster.home.write("text.so", "text");
    assert_contains(&cluster.oclave(&["doctor"]).env("OCLAVE_DRIVER", not_a_library).fails(), "\"driver\" failed");
    assert_contains(&cluster.home.oclave(&["doctor"]).fails(), "\"sign-in\" failed: you are not signed in");
    assert_contains(&cluster.oclave(&["doctor"]).env("OCLAVE_TOKEN", "wrong").fails(), "\"portal\" failed");
    assert_contains(&cluster.oclave(&["doctor"]).fails(), "\"devices\" failed: the cluster has no devices yet");
    cluster.add_node("node");
    assert_contains(&cluster.oclave(&["doctor"]).env("OCLAVE_LINK", "pigeon").fails(), "\"link\" failed");
    for (link, way) in [("tcp", "direct to node/0"), ("relay", "relayed to node/0")] {
        let report = cluster.oclave(&["doctor"]).env("OCLAVE_LINK", link).succeeds();
        assert_contains(&report, way);
        assert_contains(&report, "ok      kernel");
    }
}
