use oclave_protocol::{
    api::{Phase, Progress},
    control::FromAgent,
    limits::{JOB_BYTES, LOG_BYTES},
    plan::Contents,
};
use serde_json::json;

use crate::{
    agent::Agent,
    portal::{Portal, eventually, on_both_databases, saxpy, saxpy_with, text},
};

on_both_databases!(a_job_runs_and_is_kept, a_key_makes_one_job, jobs_are_listed, many_jobs_at_once_all_end);

fn a_job_runs_and_is_kept(portal: &mut Portal) {
    let mut session = Agent::joined(portal, "a").connect(portal);
    let answer = std::thread::scope(|scope| {
        let waiting = scope.spawn(|| portal.admin.post("/jobs?wait=30", saxpy()).expect(201));
        let attempt = session.run().attempt;
        session.succeed(attempt);
        waiting.join().unwrap()
    });
    assert_eq!((text(&answer["state"]), text(&answer["name"])), ("succeeded", "saxpy"));
    assert_eq!(answer["outputs"]["y"]["values"], json!([2, 4, 6]));
    assert_eq!((&answer["devices"], &answer["timings"]["kernels"]), (&json!(["a/0"]), &json!(0.25)));

    portal.restart();
    let (admin, job) = (&portal.admin, format!("/jobs/{}", text(&answer["id"])));
    assert_eq!(admin.get(&job).expect(200), answer);
    assert_eq!(admin.get(&format!("{job}/log")).text(), "printed\0\n");
    assert_eq!(admin.get(&format!("{job}/description")).expect(200), saxpy());
    assert_eq!(admin.get(&format!("{job}/outputs/y?format=raw")).body, [2f32, 4.0, 6.0].map(f32::to_le_bytes).concat());
    assert!(admin.get(&format!("{job}/outputs/z")).text().contains("it has y"));
    assert_eq!(admin.post(&format!("{job}/cancel"), json!({})).expect(200), answer);
    admin.delete(&job).expect(204);
    admin.get(&job).expect(404);
    assert!(admin.list("/arrays", "id").is_empty());
}

fn a_key_makes_one_job(portal: &mut Portal) {
    let submit = |caller: &crate::portal::Caller, job: serde_json::Value| {
        caller.send("POST", "/api/v1/jobs", &[("idempotency-key", "k")], job.to_string().as_bytes())
    };
    let ids = std::thread::scope(|scope| {
        let racers = [(); 6].map(|()| scope.spawn(|| submit(&portal.admin, saxpy()).expect(201)["id"].take()));
        racers.map(|racer| racer.join().unwrap())
    });
    portal.restart();
    let again = submit(&portal.admin, saxpy()).expect(201)["id"].take();
    assert!(ids.iter().all(|id| *id == again));
    assert_eq!(submit(&portal.admin, saxpy_with("priority", json!(1))).expect(422)["field"], "Idempotency-Key");
    assert_ne!(submit(&portal.add_user("ada", "user"), saxpy()).expect(201)["id"], again);
}

fn jobs_are_listed(portal: &mut Portal) {
    let admin = &portal.admin;
    let jobs = ["Über 100%", "a_b", "axb"].map(|name| admin.submit(saxpy_with("name", json!(name))));
    portal.add_user("ada", "user").submit(saxpy());
    assert_eq!(admin.post(&format!("{}/cancel", jobs[1]), json!({})).expect(200)["state"], "cancelled");
    for (query, names) in [
        ("", &["saxpy", "axb", "a_b", "Über 100%"][..]),
        ("state=cancelled", &["a_b"]),
        ("state=queued&user=admin", &["axb", "Über 100%"]),
        ("name=üBER", &["Über 100%"]),
        ("name=%25", &["Über 100%"]),
        ("name=a_", &["a_b"]),
        ("name=%00'&user=%00", &[]),
    ] {
        assert_eq!(admin.list(&format!("/jobs?{query}"), "name"), names, "{query}");
    }
    assert!(admin.list("/jobs?state=queued", "reason")[0].starts_with("the cluster has no devices yet"));
    admin.delete(&jobs[0]).expect(409);
    admin.get(&format!("{}/outputs/y", jobs[0])).expect(409);
}

fn many_jobs_at_once_all_end(portal: &mut Portal) {
    let mut session = Agent::joined(portal, "a").connect(portal);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                for _ in 0..10 {
                    assert_eq!(portal.admin.post("/jobs?wait=60", saxpy()).expect(201)["state"], "succeeded");
                    portal.admin.upload(b"abc");
                }
            });
        }
        let mut next = None;
        for _ in 0..80 {
            let attempt = next.unwrap_or_else(|| session.run()).attempt;
            next = session.succeed(attempt);
        }
    });
    assert_eq!(portal.admin.list("/jobs?state=succeeded", "id").len(), 80);
}

#[test]
fn bad_requests_name_the_fault() {
    let portal = Portal::start();
    let admin = &portal.admin;
    let refusal = admin.post("/jobs", saxpy_with("buffers.x.type", json!("float"))).expect(422);
    assert_eq!(refusal["field"], "buffers.x.type");
    for (path, field) in [("/jobs?limit=0", "limit"), ("/jobs?cursor=x", "cursor"), ("/jobs?state=done", "state")] {
        assert_eq!(admin.get(path).expect(422)["field"], field);
    }
    for wait in ["-1", "NaN", "1e99", "soon"] {
        assert_eq!(admin.post(&format!("/jobs?wait={wait}"), saxpy()).expect(422)["field"], "wait");
    }
    admin.call("POST", "/jobs", b"{").expect(422);
    admin.call("POST", "/jobs", &[b'['; 100_000]).expect(422);
    admin.call("POST", "/jobs", &vec![b' '; 2 * JOB_BYTES]).expect(413);
    admin.call("POST", "/users", &vec![b' '; 1 << 20]).expect(413);
    admin.get("/jobs/7").expect(400);
    admin.get("/nothing").expect(404);
    admin.delete("/me").expect(405);
    assert!(admin.list("/jobs", "id").is_empty());
}

#[test]
fn a_job_too_large_for_every_device_fails_at_once() {
    let portal = Portal::start();
    let _session = Agent::joined(&portal, "a").connect(&portal);
    let job = portal.admin.post("/jobs", saxpy_with("buffers.y.shape", json!([3u64 << 30]))).expect(201);
    let message = "buffer \"y\" needs 12.0 GiB, but the largest device you may use has 1.0 GiB (a/0); \
                   split the work into smaller jobs";
    assert_eq!(job["error"], json!({ "code": "out_of_memory", "message": message }));
}

#[test]
fn progress_and_a_bounded_log_are_live() {
    let portal = Portal::start();
    let mut session = Agent::joined(&portal, "a").connect(&portal);
    let job = portal.admin.submit(saxpy());
    let attempt = session.run().attempt;
    for (fraction, log) in [(f32::NAN, "first ".into()), (0.1, "é".repeat(LOG_BYTES)), (0.5, " last".into())] {
        session.send(FromAgent::Progress { attempt, progress: Progress { phase: Phase::Kernels, fraction }, log });
    }
    eventually(|| portal.admin.get(&job).expect(200)["progress"] == json!({ "phase": "kernels", "fraction": 0.5 }));
    let log = portal.admin.get(&format!("{job}/log")).text();
    assert!(log.starts_with("first é") && log.ends_with("é last") && log.len() <= LOG_BYTES);
    assert_eq!(portal.admin.get(&format!("{job}?wait=0.05")).expect(200)["state"], "running");
}

#[test]
fn a_description_too_large_to_keep_in_memory_runs_from_the_database() {
    let portal = Portal::start();
    let source = format!("// {}", "x".repeat(5 << 20));
    portal.admin.submit(saxpy_with("source", json!(source)));
    let plan = Agent::joined(&portal, "a").connect(&portal).run().plan;
    assert!(plan.source == source);
    assert_eq!(plan.buffers[0].contents, Contents::Bytes([1f32, 2.0, 3.0].map(f32::to_le_bytes).concat().into()));
}
