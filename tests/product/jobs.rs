//! A job's life, as curl and the command line see it.

use std::{process::Stdio, time::Duration};

use oclave_protocol::api::{Job, JobState};
use serde_json::json;

use crate::harness::{Cluster, Home, Jobs, Run, Service, assert_contains, endless, saxpy, values};

const CURL: &str = r#"
curl -H "Authorization: Bearer $OCLAVE_TOKEN" --json @- "$OCLAVE_URL/api/v1/jobs?wait=30" <<'END'
{ "source": "kernel void saxpy(float a, global const float *x, global float *y) { size_t i = get_global_id(0); y[i] += a * x[i]; }",
  "buffers": { "x": { "type": "float32", "values": [1, 2, 3] },
               "y": { "type": "float32", "shape": [3], "output": true } },
  "steps": [ { "kernel": "saxpy", "global": [3], "args": [2, "x", "y"] } ] }
END
"#;

#[test]
fn curl_gets_the_result_in_one_call() {
    let cluster = Cluster::new();
    let job: serde_json::Value = cluster.authorise(cluster.home.command("sh").args(["-c", CURL])).json();
    let array = &job["outputs"]["y"]["array"];
    assert_eq!(job["state"], "succeeded", "{job}");
    assert_eq!(job["devices"], json!(["node/0"]));
    assert_eq!(
        job["outputs"],
        json!({ "y": { "type": "float32", "shape": [3], "array": array, "values": [2, 4, 6] } })
    );
}

#[test]
fn a_job_is_submitted_now_and_fetched_later() {
    let mut cluster = Cluster::without_nodes();
    cluster.home.write("job.json", saxpy(5).to_string());
    let id = &cluster.oclave(&["submit", "job.json"]).succeeds();
    assert_contains(&cluster.oclave(&["jobs", "get", id]).succeeds(), "queued");
    assert_contains(&cluster.oclave(&["jobs", "get", id, "--out", "out"]).fails(), "add --wait");

    cluster.add_node("node");
    cluster.oclave(&["jobs", "get", id, "--wait", "--out", "a/b", "--format", "csv"]).succeeds();
    assert_eq!(
        String::from_utf8(cluster.home.read("a/b/y.csv")).unwrap().lines().collect::<Vec<_>>(),
        ["5", "10", "15"]
    );
    assert_eq!(cluster.home.path("a/b").read_dir().unwrap().count(), 1, "no temporary file is left");
    assert_contains(&cluster.oclave(&["jobs", "get", id]).succeeds(), "y: float32 [3] = 5, 10, 15");

    let listed = |state| cluster.oclave(&["jobs", "--json", "--state", state]).json::<Vec<Job>>().len();
    assert_eq!((listed("succeeded"), listed("queued")), (1, 0));
    cluster.oclave(&["jobs", "delete", id]).succeeds();
    assert_contains(&cluster.oclave(&["jobs", "get", id]).fails(), id);
}

#[test]
fn waiting_passes_on_the_log_and_the_verdict() {
    let cluster = Cluster::new();
    cluster.home.write("job.toml", "source = { file = 'hello.cl' }\nsteps = [{ kernel = 'hello', global = [1] }]");
    cluster.home.write("hello.cl", "kernel void hello() { printf(\"hello \\x1b[31m%d\\n\", 42); }");
    let (id, remarks) = cluster.oclave(&["submit", "job.toml", "--wait"]).ends(true);
    assert_contains(&remarks, "hello \x1b[31m42");
    assert_contains(&cluster.oclave(&["jobs", "log", &id]).succeeds(), "hello \x1b[31m42");

    // `script` gives the command a terminal.
    let mut on_terminal = cluster.home.command("script");
    on_terminal.args(["-qec", &format!("\"$EXECUTABLE\" jobs log {id}"), "/dev/null"]);
    let shown = cluster.authorise(on_terminal.env("EXECUTABLE", Home::executable())).succeeds();
    assert_contains(&shown, "hello [31m42");

    cluster.home.write("hello.cl", "kernel void hello() {\n  misspelt();\n}");
    let remarks = cluster.oclave(&["submit", "job.toml", "--wait"]).fails();
    assert_contains(&remarks, "hello.cl:2");
    assert_contains(&remarks, "failed (build_failed)");
}

#[test]
fn cancelling_ends_a_waiting_command_with_an_error() {
    let cluster = Cluster::new();
    cluster.home.write("job.json", endless().to_string());
    let mut waiting = Service::start(cluster.oclave(&["submit", "job.json", "--wait"]));
    let id = waiting.line("");
    cluster.until(id.parse().unwrap(), |job| job.state == JobState::Running);
    cluster.oclave(&["jobs", "cancel", &id]).succeeds();
    assert_eq!(waiting.exit().code(), Some(1));
    assert_contains(&waiting.log(), "was cancelled");
    assert_eq!(values(&cluster.succeed(saxpy(1)), "y"), [1.0, 2.0, 3.0]);
}

#[test]
fn listings_cross_pages_and_a_closed_pipe_is_quiet() {
    let cluster = Cluster::without_nodes();
    let spec = oclave_protocol::deserialize(saxpy(1)).unwrap();
    let submit = |key: usize| cluster.submit(&spec, Some(&key.to_string()), Duration::ZERO).unwrap().id;
    let ids: Vec<_> = (0..230).map(submit).collect();
    assert_eq!(submit(7), ids[7], "a repeated key gives the same job");
    let listed: Vec<Job> = cluster.oclave(&["jobs", "list", "--json", "--limit", "1000"]).json();
    assert!(listed.iter().map(|job| job.id).eq(ids.into_iter().rev()));

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = cluster.oclave(&["jobs"]).stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), output.stderr.as_slice()), (Some(141), &b""[..]));
}

#[test]
fn a_failed_job_shows_its_error_and_gives_up_its_saved_frames() {
    let cluster = Cluster::new();
    let mut job = saxpy(1);
    let mut launch = job["steps"][0].take();
    launch["args"][0] = "6 // (2 - t)".into();
    job["buffers"]["y"]["output"] = false.into();
    job["steps"] = json!([{ "repeat": 3, "index": "t", "steps": [launch, { "save": "y" }] }]);
    let error = cluster.fail(job);
    assert_contains(&cluster.oclave(&["jobs"]).succeeds(), "bad_value");

    let id = cluster.oclave(&["jobs", "--json"]).json::<Vec<Job>>()[0].id.to_string();
    assert_contains(&cluster.oclave(&["jobs", "get", &id, "--out", ".", "--format", "raw"]).fails(), &error.message);
    assert_eq!(cluster.home.read("y.raw"), bytemuck::cast_slice::<f32, u8>(&[3.0, 6.0, 9.0, 9.0, 18.0, 27.0]));
}
