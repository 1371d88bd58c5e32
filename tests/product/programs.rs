//! Unmodified programs on the cluster: their slices, their waits, and what ends them.

mod commands;
mod network;
mod puppet;
mod round_trips;

use std::time::Duration;

use oclave_client::Client;
use oclave_protocol::api::{Role, Slice, SliceState};
use rustix::process::{Pid, Signal, kill_process};

use self::puppet::Puppet;
use crate::harness::{Cluster, Jobs, Run, assert_contains, eventually, is_running, saxpy};

const START: &[&str] = &["open 0", "compute 0"];

fn slices(client: &Client, state: SliceState) -> Vec<Slice> {
    client.slices(Some(state)).collect::<Result<_, _>>().unwrap()
}

#[track_caller]
fn until_running(client: &Client, count: usize) -> Vec<Slice> {
    eventually("the slices", || Some(slices(client, SliceState::Running)).filter(|slices| slices.len() == count))
}

fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), signal).unwrap();
}

fn with_two_devices() -> Cluster {
    let mut cluster = Cluster::without_nodes();
    cluster.add_node_with("node", |agent| _ = agent.env("POCL_DEVICES", "pthread basic"));
    cluster
}

#[test]
fn a_slice_starts_at_the_first_command_and_an_admin_can_end_it() {
    let cluster = Cluster::new();
    let mut command = cluster.oclave(&["run", "--memory=64MiB"]);
    command.env("OCLAVE_TOKEN", cluster.user("ada", Role::User).token().reveal());
    let mut program = Puppet::under(command, &cluster.home);
    program.does(&["open 0"]);
    assert_eq!(cluster.slices(None).count(), 0);

    program.does(&["compute 0", "fork 0", "compute 0"]);
    let busy = |slice: &Slice| slice.memory_used >= 1 << 20 && slice.traffic.from_device >= 8192;
    let slice = eventually("its load", || slices(&cluster, SliceState::Running).pop().filter(busy));
    assert_eq!((&*slice.user, &*slice.program, slice.memory_limit), ("ada", "puppet", Some(64 << 20)));
    assert!(slice.traffic.to_device >= 8192);
    assert_contains(&cluster.oclave(&["slices"]).succeeds(), "ada   puppet   node/0  1.0 MiB of 64.0 MiB");

    cluster.oclave(&["slices", "end", &slice.id.to_string()]).succeeds();
    program.process.line("oclave:");
    program.fails("compute 0");
    assert_eq!(program.remarks(), ["lost node/0: admin ended the slice"]);
    program.quits();
}

#[test]
fn a_slice_ends_with_its_program_but_outlives_a_pause_and_the_portal() {
    let mut cluster = Cluster::new();
    let flags: [&[&str]; 4] = [&[], &[], &["--devices=1"], &["--devices=1"]];
    let mut programs = flags.map(|flags| Puppet::new(&cluster, flags));
    programs.iter_mut().for_each(|program| _ = program.does(START));
    let before = until_running(&cluster, 4);

    signal(programs[0].process.pid(), Signal::STOP);
    cluster.portal.kill();
    programs[1].does(&["compute 0"]);
    cluster.restart_portal();
    assert!(until_running(&cluster, 4).iter().map(|slice| slice.id).eq(before.iter().map(|slice| slice.id)));
    signal(programs[0].process.pid(), Signal::CONT);

    for (index, program) in programs.iter_mut().enumerate() {
        assert!(program.does(&["compute 0"]).remarks().is_empty());
        let children = program.process.descendants();
        if index % 2 == 0 {
            program.quits();
        } else {
            program.process.kill();
        }
        until_running(&cluster, 3 - index);
        eventually("the program to end", || (!children.iter().any(|&pid| is_running(pid))).then_some(()));
    }
}

#[test]
fn queries_and_builds_never_wait_and_commands_wait_with_a_reason() {
    let cluster = Cluster::new();
    let mut holder = Puppet::new(&cluster, &["--exclusive"]);
    holder.does(START);
    let info = cluster.oclave(&["run", "--", "clinfo"]).succeeds();
    assert_contains(
        &info.split_whitespace().collect::<Vec<_>>().join(" "),
        "Number of platforms 1 Platform Name Oclave",
    );

    let mut second = Puppet::new(&cluster, &[]);
    second.does(&["open 0"]).order("compute 0");
    assert_contains(&second.process.line("oclave: waiting"), "node/0 is in exclusive use");
    assert_eq!(slices(&cluster, SliceState::Waiting)[0].reason.as_deref(), Some("node/0 is in exclusive use"));
    let job = cluster.start(saxpy(2));
    assert_contains(&cluster.job(job, Duration::ZERO).unwrap().reason.unwrap(), "busy");
    holder.quits();
    assert_eq!(second.status(), 0);
    cluster.succeeded(job);
}

#[test]
fn devices_are_granted_all_at_once_and_a_holder_does_not_wait_for_more() {
    let cluster = with_two_devices();
    let mut holder = Puppet::new(&cluster, &["--devices=1", "--exclusive"]);
    assert_eq!(holder.devices(), 1);
    let taken = until_running(&cluster, 1).remove(0).device.unwrap();

    let mut greedy = Puppet::new(&cluster, &[]);
    assert_eq!(greedy.devices(), 2);
    // The free device is listed first.
    greedy.does(START).does(&["open 1"]).fails("compute 1");
    assert_contains(&greedy.remarks()[0], &format!("{taken} is in exclusive use"));
    assert_contains(&greedy.remarks()[0], "--devices");
    greedy.does(&["compute 0"]).quits();
    assert_eq!(Puppet::new(&cluster, &["--devices=all"]).devices(), 1);

    let mut both = Puppet::new(&cluster, &["--devices=2"]);
    let reason = both.process.line("oclave: waiting:");
    assert_eq!(reason, format!("1 of 2 devices are ready; {taken} is in exclusive use"));
    until_running(&cluster, 1);
    holder.quits();
    assert_eq!(both.devices(), 2);
    both.does(&["open 0", "open 1", "compute 0", "compute 1"]);
    assert_contains(&cluster.oclave(&["run", "--devices=3", "true"]).fails(), "only 2 can serve");
}

#[test]
fn a_dead_worker_or_node_gives_errors_and_one_line_and_a_new_context_works() {
    let mut cluster = Cluster::new();
    for flags in [&[][..], &["--devices=1"]] {
        let mut program = Puppet::new(&cluster, flags);
        program.does(START);
        cluster.agent("node").descendants().into_iter().for_each(|worker| signal(worker, Signal::KILL));
        program.fails("compute 0");
        program.fails("compute 0");
        program.does(START);
        assert!(matches!(&program.remarks()[..], [line] if line.contains("worker")), "{:?}", program.remarks());

        cluster.kill_agent("node");
        program.fails("compute 0");
        cluster.restart_agent("node");
        assert_eq!(program.does(START).remarks().len(), 2);
        program.quits();
        until_running(&cluster, 0);
    }
}

#[test]
fn a_timeout_takes_the_device_away() {
    let cluster = Cluster::new();
    let mut program = Puppet::new(&cluster, &["--timeout=1ms"]);
    program.does(&["open 0"]).order("compute 0");
    assert_contains(&program.process.line("oclave:"), "time limit");
    program.fails("compute 0");
}
