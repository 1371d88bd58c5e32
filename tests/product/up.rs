//! A newcomer's first minutes.

use oclave_protocol::api::{Job, JobState, Node, OpenJoinToken};
use rustix::process::Signal;

use crate::harness::{Home, Run, Service, assert_contains, devices, endless, eventually, free_port, is_running};

fn up(home: &Home, args: &[&str]) -> Service {
    let mut command = home.oclave(&["up", "--devices", &devices(), "--listen", &format!("127.0.0.1:{}", free_port())]);
    command.args(args);
    let mut up = Service::start(command);
    up.line("Ready");
    up
}

#[test]
fn the_demo_renders_and_a_second_start_finds_everything_again() {
    let home = Home::new();
    let mut first = up(&home, &["--demo"]);
    let jobs: Vec<Job> = home.oclave(&["jobs", "--json"]).json();
    assert_eq!((jobs.len(), jobs[0].state), (1, JobState::Succeeded));
    assert_eq!(jobs[0].outputs["picture"].layout.to_string(), "uint8 [800, 1200, 3]");
    assert_eq!(first.line("Demo"), format!("{}jobs/{}", first.line("Portal"), jobs[0].id));
    assert_contains(&first.line("Device"), &jobs[0].devices[0]);
    assert_contains(&Home::new().oclave(&["login", &first.line("Sign in")]).ends(true).1, "as admin");
    assert!(["portal", "agent"].iter().all(|part| home.path(".local/share/oclave").join(part).is_dir()));

    let (node, workers) = (home.oclave(&["nodes", "--json"]).json::<Vec<Node>>()[0].id, first.descendants());
    first.stop(Signal::INT);
    eventually("the workers to die", || (!workers.iter().copied().any(is_running)).then_some(()));

    // On another port, which the agent and the command line must both learn.
    let _second = up(&home, &[]);
    let nodes: Vec<Node> = home.oclave(&["nodes", "--json"]).json();
    assert_eq!(nodes.iter().map(|node| (node.id, node.online)).collect::<Vec<_>>(), [(node, true)]);
    home.oclave(&["jobs", "get", &jobs[0].id.to_string(), "--out", ".", "--format", "png"]).succeeds();
    assert!(home.read("picture.png").starts_with(b"\x89PNG"));
}

#[test]
fn one_folder_holds_it_all_and_serves_one_process() {
    let home = Home::new();
    let mut running = up(&home, &["--data", "lab"]);
    home.oclave(&["submit", "--wait", "--set", "bits=8"]).arg(crate::examples::example("bitonic/job.toml")).succeeds();
    assert!(home.path("lab/agent").is_dir() && home.path("lab/admin.token").is_file() && !home.path(".local").exists());

    let address = running.line("Portal").replace("http://", "").replace('/', "");
    assert_contains(&home.oclave(&["up", "--data", "other", "--listen", &address]).fails(), &address);
    assert_contains(&home.oclave(&["up", "--data", "lab", "--listen", "127.0.0.1:0"]).fails(), "lab");
    home.oclave(&["devices"]).succeeds();
}

#[test]
fn a_machine_without_devices_is_told_what_to_do() {
    let home = Home::new();
    let mut up = Service::start(home.oclave(&["up", "--demo", "--listen", "127.0.0.1:0", "--devices", "abacus"]));
    assert_contains(&up.line("This machine offers no device"), "driver");
    up.line("Ready");
}

#[test]
fn the_portal_outlives_the_removal_of_its_own_node() {
    let home = Home::new();
    let mut running = up(&home, &["--name", "own"]);
    home.write("endless.json", endless().to_string());
    let id = home.oclave(&["submit", "endless.json"]).succeeds();
    let job = || home.oclave(&["jobs", "get", &id, "--json"]).json::<Job>();
    let workers = eventually("a worker", || Some(running.descendants()).filter(|workers| !workers.is_empty()));
    eventually("the job to run", || (job().state == JobState::Running).then_some(()));

    home.oclave(&["nodes", "remove", "own"]).succeeds();
    running.line("The portal goes on");
    eventually("the workers to die", || (!workers.iter().copied().any(is_running)).then_some(()));
    assert_eq!(job().state, JobState::Queued);
    running.stop(Signal::TERM);
}

#[test]
fn a_certificate_from_a_private_ca_serves_up_agents_and_logins() {
    let home = Home::new();
    let certify = |name: &str, more: &str| {
        let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -addext subjectAltName=IP:127.0.0.1";
        let args = format!("{new} -subj /CN={name} -keyout {name}.key -out {name}.pem {more}");
        home.command("openssl").args(args.split_whitespace()).succeeds();
    };
    certify("lab", "");
    certify("portal", "-CA lab.pem -CAkey lab.key -addext basicConstraints=critical,CA:FALSE");
    let trusting = |elsewhere: &Home, args: &[&str]| {
        let mut command = elsewhere.oclave(args);
        command.env("OCLAVE_CA", home.path("lab.pem")).env("OCLAVE_DEVICES", "none-such");
        command
    };
    let up = |cert, key| trusting(&home, &["up", "--listen", "127.0.0.1:0", "--tls-cert", cert, "--tls-key", key]);
    assert_contains(&up("lab.pem", "lab.key").fails(), "CA:FALSE");
    let mut running = Service::start(up("portal.pem", "portal.key"));
    running.line("Ready");

    let (desk, link) = (Home::new(), running.line("Sign in"));
    assert_contains(&desk.oclave(&["login", &link]).fails(), "OCLAVE_CA");
    trusting(&desk, &["login", &link]).succeeds();
    let token = desk.oclave(&["nodes", "join-token", "--uses", "2"]).succeeds();
    let mut agent = Service::start(trusting(&desk, &["agent", "--join", &token]));
    let online = || home.oclave(&["nodes", "--json"]).json::<Vec<Node>>().iter().filter(|node| node.online).count();
    agent.until("it to join", |_| (online() == 2).then_some(()));
    agent.stop(Signal::TERM);
    eventually("it to leave", || (online() == 1).then_some(()));
    let mut agent = Service::start(desk.oclave(&["agent", "--devices", "none-such"]));
    agent.until("it to return without OCLAVE_CA", |_| (online() == 2).then_some(()));

    let tokens = || desk.oclave(&["nodes", "join-tokens", "--json"]).json::<Vec<OpenJoinToken>>();
    assert_eq!(tokens().len(), 1);
    desk.oclave(&["nodes", "revoke-join-token", &tokens()[0].id.to_string()]).succeeds();
    assert!(tokens().is_empty());
}
