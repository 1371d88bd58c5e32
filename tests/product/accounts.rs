//! Users, sign-ins and tokens, through the command line.

use std::{
    io::{BufRead, BufReader, ErrorKind, Write},
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    thread,
};

use oclave_protocol::api::{Job, Role, Token, User};

use crate::harness::{Cluster, Home, Jobs, Run, assert_contains, saxpy};

fn signed_in(cluster: &Cluster, name: &str, role: &str) -> Home {
    let (home, link) = (Home::new(), cluster.oclave(&["users", "add", name, "--role", role]).succeeds());
    home.oclave(&["login", &link]).succeeds();
    home
}

#[test]
fn a_link_signs_in_once_and_logout_ends_it() {
    let (cluster, home) = (Cluster::without_nodes(), Home::new());
    assert_contains(&home.oclave(&["jobs"]).fails(), "oclave login");
    assert_contains(&home.oclave(&["login", &cluster.url()]).fails(), "not a sign-in link");

    let link = cluster.oclave(&["users", "add", "ada"]).succeeds();
    assert_contains(&home.oclave(&["login", &link]).ends(true).1, "as ada");
    assert_contains(&Home::new().oclave(&["login", &link]).fails(), "link");
    let saved = ".config/oclave/sign-ins.json";
    assert_eq!(home.path(saved).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(home.oclave(&["tokens", "--json"]).json::<Vec<Token>>().len(), 1);

    let copy = home.read(saved);
    home.oclave(&["logout"]).succeeds();
    assert_contains(&home.oclave(&["jobs"]).fails(), "not signed in");
    home.write(saved, copy);
    assert_contains(&home.oclave(&["jobs"]).fails(), "token");
}

#[test]
fn each_portal_gets_only_its_own_token() {
    let (first, second) = (Cluster::without_nodes(), Cluster::without_nodes());
    let home = signed_in(&first, "ada", "user");
    assert_contains(&home.oclave(&["jobs"]).env("OCLAVE_URL", second.url()).fails(), "not signed in to");

    home.oclave(&["login", &second.oclave(&["users", "add", "bob"]).succeeds()]).succeeds();
    let user =
        |url: String| home.oclave(&["tokens", "--json"]).env("OCLAVE_URL", url).json::<Vec<Token>>().remove(0).user;
    assert_eq!([user(first.url()), user(second.url()), user(String::new())], ["ada", "bob", "bob"]);
}

#[test]
fn tokens_go_through_no_proxy_on_loopback_and_follow_no_redirect() {
    let [elsewhere, redirecting] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [elsewhere_url, url] = [&elsewhere, &redirecting].map(|it| format!("http://{}", it.local_addr().unwrap()));
    let redirect = format!("HTTP/1.1 307 Temporary Redirect\r\nLocation: {elsewhere_url}\r\nContent-Length: 0\r\n\r\n");
    thread::spawn(move || {
        let (mut stream, _) = redirecting.accept().unwrap();
        BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        stream.write_all(redirect.as_bytes()).unwrap();
    });
    let home = Home::new();
    let mut command = home.oclave(&["jobs"]);
    command.env("OCLAVE_URL", url).env("OCLAVE_TOKEN", "secret").env("ALL_PROXY", elsewhere_url);
    assert_contains(&command.fails(), "does not answer like a portal: 307");
    elsewhere.set_nonblocking(true).unwrap();
    assert_eq!(elsewhere.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_contains(&command.fails(), "cannot reach the portal");
}

#[test]
fn a_token_works_until_it_is_revoked() {
    let cluster = Cluster::without_nodes();
    let home = signed_in(&cluster, "ada", "user");
    let secret = home.oclave(&["tokens", "create", "nightly", "--expires-in", "2h"]).succeeds();
    let tokens: Vec<Token> = home.oclave(&["tokens", "--json"]).env("OCLAVE_TOKEN", &secret).json();
    let token = tokens.iter().find(|token| token.name == "nightly").unwrap();
    assert_eq!(token.expires_at.duration_since(token.created_at).as_secs_f64().round(), 7200.0);
    home.oclave(&["tokens", "revoke", &token.id.to_string()]).succeeds();
    assert_contains(&home.oclave(&["jobs"]).env("OCLAVE_TOKEN", &secret).fails(), "token");
}

#[test]
fn users_see_only_their_own_work() {
    let cluster = Cluster::without_nodes();
    let (ada, bob) = (signed_in(&cluster, "ada", "user"), signed_in(&cluster, "bob", "user"));
    ada.write("job.json", saxpy(1).to_string());
    ada.write("x.csv", "1\n2\n");
    let job = &ada.oclave(&["submit", "job.json"]).succeeds();
    let array = &ada.oclave(&["arrays", "put", "x.csv"]).succeeds();

    for action in ["get", "log", "cancel", "delete"] {
        bob.oclave(&["jobs", action, job]).fails();
    }
    for action in ["get", "delete"] {
        bob.oclave(&["arrays", action, array]).fails();
    }
    for listing in ["jobs", "arrays"] {
        assert_eq!(bob.oclave(&[listing, "--json"]).succeeds(), "[]");
    }
    bob.write("job.json", crate::arrays::invert(serde_json::json!({ "array": array })).to_string());
    assert_contains(&bob.oclave(&["submit", "job.json"]).fails(), "you have no array");

    assert_contains(&ada.oclave(&["jobs", "get", job]).succeeds(), "queued");
    assert_eq!(cluster.oclave(&["jobs", "--user", "ada", "--json"]).json::<Vec<Job>>().len(), 1);
}

#[test]
fn roles_limit_what_users_do_and_admins_change_them() {
    let cluster = Cluster::without_nodes();
    assert_eq!(cluster.user("val", Role::Viewer).try_start(saxpy(1)).unwrap_err().status(), Some(403));
    let ada = signed_in(&cluster, "ada", "user");
    ada.oclave(&["devices"]).succeeds();
    for forbidden in [&["nodes", "join-token"][..], &["users", "add", "eve"], &["users", "set", "ada", "--role=admin"]]
    {
        assert_contains(&ada.oclave(forbidden).fails(), "admin");
    }

    cluster.oclave(&["users", "set", "ada", "--role", "admin", "--disable"]).succeeds();
    ada.oclave(&["devices"]).fails();
    cluster.oclave(&["users", "set", "ada", "--enable"]).succeeds();
    let users: Vec<User> = ada.oclave(&["users", "--json"]).json();
    assert!(users.iter().any(|user| user.name == "ada" && user.role == Role::Admin && !user.disabled));
}

#[test]
fn a_locked_out_admin_gets_a_link_from_the_data_folder() {
    let (cluster, home) = (Cluster::without_nodes(), Home::new());
    let link = cluster.home.oclave(&["users", "link", "admin", "--data", "portal"]).succeeds();
    assert_contains(&home.oclave(&["login", &link]).ends(true).1, "as admin");
    assert_contains(&cluster.home.oclave(&["users", "link", "admin", "--data", "typo"]).fails(), "typo");
    assert!(!cluster.home.path("typo").exists());
}
