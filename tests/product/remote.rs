//! Portal, agent and command line on three hosts of a private network, over TLS.

use std::{env, process::Command, thread};

use oclave_protocol::{Digest, Invitation};
use serde_json::json;

use crate::{
    arrays::{invert, noise},
    examples::example,
    harness::{Cluster, Home, Jobs, Run, Service, assert_contains, devices},
};

pub const PORTAL: &str = "https://10.77.0.254:8642";

/// If not, runs the current test again among two hosts, and expects it to pass.
pub fn runs_in_testnet() -> bool {
    let inside = env::var_os("TESTNET_INSIDE").is_some();
    if !inside {
        let mut again = Command::new("scripts/testnet");
        again.args(["2", "1gbit"]).arg(env::current_exe().unwrap());
        assert_contains(&again.args(["--exact", thread::current().name().unwrap()]).succeeds(), "1 passed");
    }
    inside
}

pub fn on(host: &str, home: &Home, args: &[&str]) -> Command {
    let mut command = home.command("ip");
    command.args(["netns", "exec", host]).arg(Home::executable()).args(args);
    command
}

#[test]
fn jobs_cross_a_network() {
    if !runs_in_testnet() {
        return;
    }
    let (cluster, node, desk) = (Cluster::at(PORTAL, |_| {}), Home::new(), Home::new());
    let token = cluster.oclave(&["nodes", "join-token"]).succeeds();
    let mut agent =
        Service::start(on("h1", &node, &["agent", "--name=far", "--devices", &devices(), "--join", &token]));
    agent.until("the node", |_| cluster.node("far").ok().filter(|node| node.online));
    let link = cluster.oclave(&["users", "add", "ada"]).succeeds();
    only_the_portals_own_ca_is_trusted(&desk, &link);
    on("h2", &desk, &["login", &link]).succeeds();

    for name in ["mandelbrot", "matmul", "heat", "kmeans", "bitonic"] {
        let id = on("h2", &desk, &["submit", "--out", name]).arg(example(name).join("job.toml")).succeeds();
        assert_eq!(cluster.succeeded(id.parse().unwrap()).devices, ["far/0"]);
    }

    let input = noise(48 << 20);
    desk.write("x.raw", &input);
    desk.write("job.json", invert(json!({ "file": "x.raw", "type": "uint32" })).to_string());
    on("h2", &desk, &["submit", "job.json", "--out", "out", "--format", "raw"]).succeeds();
    assert!(desk.read("out/x.raw").into_iter().eq(input.iter().map(|byte| !byte)));
}

fn only_the_portals_own_ca_is_trusted(desk: &Home, link: &str) {
    let invitation = Invitation::from_link(link).unwrap();
    for ca in [Some(Digest::of(b"another portal")), None] {
        let link = Invitation { ca, ..invitation.clone() }.to_link();
        assert_contains(&on("h2", desk, &["login", link.as_str()]).fails(), "cannot trust the portal");
    }
    let mut plain = on("h2", desk, &["jobs"]);
    plain.env("OCLAVE_URL", PORTAL.replace("https", "http")).env("OCLAVE_TOKEN", "none");
    assert_contains(&plain.fails(), "https");
}
