//! A node and a program on two hosts of a private network.

use std::process::Command;

use super::{Puppet, START, until_running};
use crate::{
    harness::{Cluster, Home, Run, Service, assert_contains, devices},
    remote::{PORTAL, on, runs_in_testnet},
};

#[test]
fn a_link_is_direct_or_else_relayed_and_a_lost_network_ends_its_slice() {
    if !runs_in_testnet() {
        return;
    }
    let (cluster, node) = (Cluster::at(PORTAL, |_| {}), Home::new());
    let token = cluster.oclave(&["nodes", "join-token"]).succeeds();
    let mut agent = on("h1", &node, &["agent", "--name=far", "--devices", &devices(), "--join", &token]);
    agent.env_remove("OCLAVE_AGENT_LISTEN");
    let mut agent = Service::start(agent);
    agent.until("the node", |_| cluster.node("far").ok().filter(|node| node.online));
    let desk = |args: &[&str]| {
        let mut command = on("h2", &cluster.home, args);
        cluster.authorise(&mut command);
        command
    };
    let ip = |args: &str| Command::new("ip").args(["-n", "h2"]).args(args.split(' ')).succeeds();

    for way in ["direct to far/0 at 10.77.0.1:8643", "relayed to far/0"] {
        assert_contains(&desk(&["doctor"]).succeeds(), way);
        let mut program = Puppet::under(desk(&["run"]), &cluster.home);
        program.does(START);
        until_running(&cluster, 1);
        ip("link set eth0 down");
        program.fails("compute 0");
        assert_eq!(program.remarks(), ["lost far/0: the connection to its node was lost"]);
        until_running(&cluster, 0);
        ip("link set eth0 up");
        // As behind a firewall, packets to the node vanish.
        ip("neighbour replace 10.77.0.1 dev eth0 lladdr 02:00:00:00:00:01 nud permanent");
    }
}

#[test]
fn the_node_of_oclave_up_is_reached_directly_from_other_hosts() {
    if !runs_in_testnet() {
        return;
    }
    let (lab, desk) = (Home::new(), Home::new());
    let mut up = Service::start(on("h1", &lab, &["up", "--listen=0.0.0.0:8642", "--url=https://10.77.0.1:8642"]));
    let link = up.line("Sign in");
    up.line("Ready");
    on("h2", &desk, &["login", &link]).succeeds();
    assert_contains(&on("h2", &desk, &["doctor"]).succeeds(), "at 10.77.0.1:");
}
