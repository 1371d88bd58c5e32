//! Nodes join and leave, and jobs find their devices.

use oclave_protocol::api::{Device, JobState, Node};
use serde_json::{Value, json};

use crate::harness::{Cluster, Jobs, Run, Service, assert_contains, endless, eventually, saxpy};

fn needing(devices: Value) -> Value {
    let mut job = saxpy(1);
    job["devices"] = devices;
    job
}

#[test]
fn the_inventory_shows_each_device_with_its_properties_speed_and_load() {
    let mut cluster = Cluster::without_nodes();
    cluster.add_node_with("pair", |agent| {
        agent.args(["--label", "rack=3", "--devices", "cpu"]).env("POCL_DEVICES", "pthread basic");
    });
    let nodes: Vec<Node> = cluster.oclave(&["nodes", "--json"]).json();
    assert_eq!((nodes.len(), nodes[0].devices, nodes[0].info.labels["rack"].as_str()), (1, 2, "3"));
    assert_contains(&cluster.oclave(&["nodes"]).succeeds(), "rack=3");

    let devices: Vec<Device> = cluster.oclave(&["devices", "--json", "--type", "CPU", "--node", "pair"]).json();
    assert_eq!(devices.iter().map(|device| device.id.as_str()).collect::<Vec<_>>(), ["pair/0", "pair/1"]);
    assert!(devices.iter().all(|it| it.info.speed.flops > 0.0 && it.info.speed.upload > 0.0 && it.info.memory > 0));
    assert_eq!(cluster.oclave(&["devices", "--json", "--type", "gpu"]).succeeds(), "[]");
    assert_contains(&cluster.oclave(&["devices", "show", "pair/1"]).succeeds(), "CL_DEVICE_MAX_WORK_GROUP_SIZE");

    let job = cluster.until(cluster.start(endless()), |job| job.state == JobState::Running);
    let index = job.devices[0].strip_prefix("pair/").unwrap().parse().unwrap();
    eventually("a busy device", || cluster.device("pair", index).unwrap().load.filter(|load| load.busy > 0.5));
    assert_contains(&cluster.oclave(&["devices"]).succeeds(), &format!("job {}", job.id));
    let other = cluster.succeed(saxpy(1));
    assert_eq!(other.devices, [format!("pair/{}", 1 - index)], "the free device takes the next job");
}

#[test]
fn jobs_go_where_they_ask_and_say_why_they_wait() {
    let mut cluster = Cluster::without_nodes();
    let reason = |cluster: &Cluster, id| cluster.until(id, |job| job.reason.is_some()).reason.unwrap();
    let early = cluster.start(needing(json!({ "labels": { "room": "b" } })));
    assert_contains(&reason(&cluster, early), "no devices yet");

    cluster.add_node_with("a", |agent| _ = agent.args(["--label", "room=a"]));
    assert_contains(&reason(&cluster, early), "room");
    for (devices, cause) in [
        (json!({ "type": "accelerator" }), "accelerator"),
        (json!({ "name": "Abacus" }), "Abacus"),
        (json!({ "extensions": ["cl_none_such"] }), "cl_none_such"),
    ] {
        assert_contains(&reason(&cluster, cluster.start(needing(devices))), cause);
    }
    assert_contains(&cluster.fail(needing(json!({ "memory": "900TiB" }))).message, "the largest device");

    cluster.add_node_with("b", |agent| _ = agent.args(["--label", "room=b"]));
    assert_eq!(cluster.succeeded(early).devices, ["b/0"], "a node that joins late takes waiting work");
    let mut blocker = endless();
    blocker["devices"] = json!({ "name": "a/0" });
    let blocker = cluster.until(cluster.start(blocker), |job| job.state == JobState::Running);
    let behind = cluster.start(needing(json!({ "labels": { "room": "a" } })));
    assert_contains(&reason(&cluster, behind), "busy");
    cluster.cancel_job(blocker.id).unwrap();
    assert_eq!(cluster.succeeded(behind).devices, ["a/0"]);
}

#[test]
fn a_node_keeps_its_identity_and_its_clone_is_refused() {
    let mut cluster = Cluster::new();
    let id = cluster.node("node").unwrap().id;
    cluster.restart_agent("node");
    cluster.restart_portal();
    cluster.until_online("node");
    assert_eq!(cluster.nodes().map(|node| node.unwrap().id).collect::<Vec<_>>(), [id]);

    cluster.home.command("cp").args(["-a", "node", "clone"]).succeeds();
    let mut clone = Service::start(cluster.home.oclave(&["agent", "--data", "clone", "--name", "clone"]));
    clone.until("the refusal", |clone| clone.log().contains("another agent is connected as").then_some(()));
    assert_eq!(cluster.succeed(saxpy(1)).devices, ["node/0"]);
    assert_eq!(cluster.nodes().count(), 1);
}

#[test]
fn a_join_token_is_spent_and_a_removed_node_stays_out() {
    let mut cluster = Cluster::without_nodes();
    assert_contains(&cluster.home.oclave(&["agent"]).fails(), "--join");
    assert_contains(&cluster.home.oclave(&["agent", "--join", "nonsense"]).fails(), "token");

    let token = cluster.oclave(&["nodes", "join-token", "--uses", "1", "--expires-in", "10m"]).succeeds();
    cluster.add_node_with("first", |agent| _ = agent.env("OCLAVE_JOIN", &token));
    assert_contains(&cluster.home.oclave(&["agent", "--data", "second", "--join", &token]).fails(), "token");

    for (args, allowed) in [(&["first"][..], true), (&["first", "--revoke"], false)] {
        cluster.oclave(&["nodes", "allow-unconfined"]).args(args).succeeds();
        assert_eq!(cluster.node("first").unwrap().allow_unconfined, allowed);
    }
    cluster.oclave(&["nodes", "remove", "first"]).succeeds();
    assert!(!cluster.agent("first").exit().success());
    assert_eq!(cluster.nodes().count(), 0);
}
