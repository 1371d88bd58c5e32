//! `kill -9` loses no acknowledged job and leaves no worker behind.

use std::{fs, sync::mpsc, thread};

use oclave_protocol::{
    JobId,
    api::{Format, Job, JobState, Phase, Role},
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{
    arrays::{invert, noise},
    harness::{Cluster, Jobs, Service, assert_contains, endless, eventually, is_running, saxpy, values},
    postgres::Postgres,
};

const ROUNDS: u32 = 100_000;

/// Runs long enough to be caught at it. Its output `n` counts its launches.
fn counting() -> Value {
    json!({
        "source": "kernel void count(global uint *n) { ++*n; }",
        "buffers": { "n": { "type": "uint32", "shape": [1], "output": true } },
        "steps": [{ "repeat": ROUNDS, "steps": [{ "kernel": "count", "global": [1], "args": ["n"] }] }],
    })
}

fn computes(job: &Job) -> bool {
    job.progress.is_some_and(|progress| progress.phase == Phase::Kernels)
}

#[track_caller]
fn assert_all_succeed(cluster: &Cluster, jobs: &[(i32, JobId)]) {
    for &(a, id) in jobs {
        assert_eq!(values(&cluster.succeeded(id), "y"), [a, 2 * a, 3 * a].map(f64::from));
    }
}

fn until_gone(workers: &[u32]) {
    assert!(!workers.is_empty());
    eventually("the workers to die", || (!workers.iter().copied().any(is_running)).then_some(()));
}

#[test]
fn a_portal_killed_under_load_loses_nothing_on_sqlite() {
    kill_under_load(&mut Cluster::new());
}

#[test]
fn a_portal_killed_under_load_loses_nothing_on_postgresql() {
    let postgres = Postgres::start();
    let mut cluster = Cluster::with_portal(|portal| _ = portal.env("OCLAVE_DATABASE", postgres.url()));
    cluster.add_node("node");
    let (ada, input) = (cluster.user("ada", Role::User), noise(1 << 20));
    let array = ada.put_array(Format::Raw, &[("type", "uint32".into())], &input).unwrap();
    let job = ada.succeed(invert(json!({ "array": array.id })));

    kill_under_load(&mut cluster);
    assert!(ada.output::<u8>(&job, "x").into_iter().eq(input.iter().map(|byte| !byte)));
    let mut files = cluster.home.path("portal").read_dir().unwrap().map(|entry| entry.unwrap().path());
    assert!(!files.any(|file| fs::read(file).is_ok_and(|bytes| bytes.starts_with(b"SQLite"))));
}

fn kill_under_load(cluster: &mut Cluster) {
    let mut acknowledged = Vec::new();
    for round in 0..3 {
        let ((sender, receiver), client) = (mpsc::channel(), cluster.admin.clone());
        let submit = move |a| Some((a, client.try_start(saxpy(a)).ok()?.id));
        thread::spawn(move || (1000 * round..).map_while(submit).try_for_each(|job| sender.send(job)));
        acknowledged.extend(receiver.iter().take(20));
        cluster.portal.kill();
        acknowledged.extend(receiver);
        cluster.restart_portal();
    }
    assert!(acknowledged.len() >= 60);
    assert_all_succeed(cluster, &acknowledged);
}

#[test]
fn running_work_and_a_waiting_command_outlive_the_portal() {
    let mut cluster = Cluster::new();
    cluster.home.write("job.json", counting().to_string());
    let mut waiting = Service::start(cluster.oclave(&["submit", "job.json", "--out", "out", "--format", "raw"]));
    let id = waiting.line("").parse().unwrap();
    cluster.until(id, |job| job.state == JobState::Running && job.progress.is_some());
    let queued = cluster.start(saxpy(4));

    cluster.portal.kill();
    waiting.line("The portal does not answer");
    cluster.restart_portal();
    assert!(waiting.exit().success());
    assert_eq!(cluster.home.read("out/n.raw"), ROUNDS.to_le_bytes());
    assert_eq!(cluster.succeeded(id).attempts, 1, "the job did not start again");
    assert_all_succeed(&cluster, &[(4, queued)]);
}

#[test]
fn a_killed_agent_takes_its_workers_along_and_its_job_runs_again() {
    let mut cluster = Cluster::new();
    let id = cluster.start(endless());
    cluster.until(id, computes);
    let (queued, workers) = (cluster.start(saxpy(2)), cluster.agent("node").descendants());
    cluster.kill_agent("node");
    until_gone(&workers);

    cluster.restart_agent("node");
    cluster.until(id, |job| job.attempts == 2 && computes(job));
    cluster.cancel_job(id).unwrap();
    assert_all_succeed(&cluster, &[(2, queued)]);
}

#[test]
fn a_lost_nodes_job_finishes_on_another() {
    let mut cluster = Cluster::new();
    let pid = Pid::from_raw(cluster.agent("node").pid().cast_signed()).unwrap();
    // A frozen agent cannot finish the job before it is killed.
    kill_process(pid, Signal::STOP).unwrap();
    let id = cluster.start(saxpy(3));
    cluster.until(id, |job| job.state == JobState::Running);
    cluster.kill_agent("node");
    cluster.add_node("other");
    assert_all_succeed(&cluster, &[(3, id)]);
    assert_eq!(cluster.succeeded(id).devices, ["other/0"]);
}

#[test]
fn signals_stop_a_busy_cluster_cleanly() {
    let mut cluster = Cluster::new();
    cluster.home.write("job.json", endless().to_string());
    let mut waiting = Service::start(cluster.oclave(&["submit", "job.json", "--wait"]));
    cluster.until(waiting.line("").parse().unwrap(), computes);
    let workers = cluster.agent("node").descendants();
    cluster.portal.stop(Signal::TERM);
    cluster.agent("node").stop(Signal::INT);
    until_gone(&workers);
    assert_contains(&waiting.line("The portal does not answer"), "waiting");
}
