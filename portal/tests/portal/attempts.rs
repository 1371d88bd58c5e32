use oclave_protocol::{
    api::{ErrorCode, JobError},
    control::{Attempt, Data, Ending, Produced},
};
use serde_json::json;

use crate::{
    agent::{Agent, floats},
    portal::{Portal, on_both_databases, saxpy, saxpy_with, text},
};

on_both_databases!(jobs_outlive_a_restart, a_cancel_outlives_a_restart_and_keeps_frames);

fn jobs_outlive_a_restart(portal: &mut Portal) {
    let mut agent = Agent::joined(portal, "a");
    let mut session = agent.connect(portal);
    let input = portal.admin.upload(b"abc");
    let running = portal.admin.submit(saxpy());
    let queued = portal.admin.submit(saxpy_with("buffers.x", json!({ "array": input })));
    let attempt = session.run().attempt;

    portal.restart();
    assert_eq!(portal.admin.get(&running).expect(200)["state"], "running");
    assert!(text(&portal.admin.get(&queued).expect(200)["reason"]).contains("(a/0) is offline"));
    portal.admin.delete(&format!("/arrays/{input}")).expect(409);
    agent.hello.attempts = vec![attempt];
    let mut session = agent.connect(portal);
    let next = session.succeed(attempt).unwrap_or_else(|| session.run());
    assert_eq!(next.inputs[0].data.as_deref(), Some(&b"abc"[..]));
    session.succeed(next.attempt);
    for job in [running, queued].map(|job| portal.admin.ended(&job)) {
        assert_eq!((text(&job["state"]), &job["attempts"]), ("succeeded", &json!(1)));
    }
}

fn a_cancel_outlives_a_restart_and_keeps_frames(portal: &mut Portal) {
    let mut agent = Agent::joined(portal, "a");
    let mut session = agent.connect(portal);
    let job = portal
        .admin
        .submit(saxpy_with("steps", json!([{ "repeat": 9, "steps": [saxpy()["steps"][0], { "save": "x" }] }])));
    let attempt = session.run().attempt;
    assert_eq!(portal.admin.post(&format!("{job}/cancel"), json!({})).expect(200)["state"], "running");
    session.cancelled(attempt);

    portal.restart();
    agent.hello.attempts = vec![attempt];
    let mut session = agent.connect(portal);
    session.cancelled(attempt);
    session.finish(attempt, Ending::Cancelled, vec![floats("x", &[2, 3], &[1.0; 6])]);
    let ended = portal.admin.ended(&job);
    assert_eq!((text(&ended["state"]), &ended["outputs"]["x"]["shape"]), ("cancelled", &json!([2, 3])));
    assert_eq!(portal.admin.get(&format!("{job}/log")).text(), "printed\0\n");
}

#[test]
fn only_the_current_attempt_reports() {
    let portal = Portal::start();
    let mut agent = Agent::joined(&portal, "a");
    let mut old = agent.connect(&portal);
    let job = portal.admin.submit(saxpy());
    let first = old.run().attempt;

    let unknown = Attempt { job: "0000000000000001".parse().unwrap(), number: 1 };
    agent.hello.attempts = vec![unknown];
    let mut session = agent.connect(&portal);
    assert!(matches!(old.next(), Ok(None)));
    session.cancelled(unknown);
    let second = session.run().attempt;
    assert_eq!(second, Attempt { number: 2, ..first });

    let wrong = || vec![floats("y", &[3], &[0.0; 3])];
    session.finish(first, Ending::Succeeded, wrong());
    Agent::joined(&portal, "b").connect(&portal).finish(second, Ending::Succeeded, wrong());
    assert_eq!(portal.admin.get(&job).expect(200)["state"], "running");
    session.succeed(second);
    session.finish(second, Ending::Succeeded, wrong());
    assert_eq!(portal.admin.ended(&job)["outputs"]["y"]["values"], json!([2, 4, 6]));
    let log = portal.admin.get(&format!("{job}/log")).text();
    assert_eq!(log, "oclave: attempt 1 came to nothing: node a came back without it\nprinted\0\n");
}

#[test]
fn unsound_outputs_are_never_a_result() {
    let portal = Portal::start();
    let mut session = Agent::joined(&portal, "a").connect(&portal);
    let job = portal.admin.submit(saxpy());
    let y = || floats("y", &[3], &[0.0; 3]);
    let mut next = None;
    for outputs in [
        vec![],
        vec![y(), y()],
        vec![y(), floats("x", &[3], &[0.0; 3])],
        vec![floats("y", &[1, 3], &[0.0; 3])],
        vec![floats("y", &[3], &[0.0; 2])],
        vec![Produced { data: Data::Uploaded, ..y() }],
    ] {
        let attempt = next.unwrap_or_else(|| session.run()).attempt;
        next = session.finish(attempt, Ending::Succeeded, outputs);
    }
    let ended = portal.admin.ended(&job);
    assert_eq!((text(&ended["error"]["code"]), &ended["attempts"]), ("node_failed", &json!(6)));
    assert!(portal.admin.list("/arrays", "id").is_empty());
}

#[test]
fn a_failure_is_retried_as_often_as_asked() {
    let portal = Portal::start();
    let mut session = Agent::joined(&portal, "a").connect(&portal);
    let job = portal.admin.submit(saxpy_with("retries", json!(1)));
    for number in [1, 2] {
        let attempt = session.run().attempt;
        assert_eq!(attempt.number, number);
        session.finish(attempt, Ending::Failed(JobError::new(ErrorCode::Crashed, "it crashed")), vec![]);
    }
    assert_eq!(portal.admin.ended(&job)["error"], json!({ "code": "crashed", "message": "it crashed" }));
}

#[test]
fn a_vanished_nodes_job_runs_elsewhere() {
    let portal = Portal::start();
    let mut doomed = Agent::joined(&portal, "a").connect(&portal);
    let job = portal.admin.submit(saxpy());
    doomed.run();
    let mut session = Agent::joined(&portal, "b").connect(&portal);
    drop(doomed);
    let attempt = session.run().attempt;
    session.succeed(attempt);
    assert_eq!(portal.admin.ended(&job)["devices"], json!(["b/0"]));
}

#[test]
fn a_run_lost_to_a_clean_restart_does_not_count() {
    let mut portal = Portal::start();
    let agent = Agent::joined(&portal, "a");
    let job = portal.admin.submit(saxpy());
    for _ in 0..7 {
        agent.connect(&portal).run();
        portal.restart();
    }
    for number in 8..14 {
        assert_eq!(agent.connect(&portal).run().attempt.number, number);
    }
    let _session = agent.connect(&portal);
    assert_eq!(portal.admin.ended(&job)["error"]["code"], "node_failed");
}
