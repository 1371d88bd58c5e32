use std::{fs, os::unix::fs::PermissionsExt};

use oclave_portal::{Config, Transport};
use oclave_protocol::{Digest, Invitation};
use serde_json::json;
use sqlx::{ConnectOptions, Connection, Executor, sqlite::SqliteConnectOptions};

use crate::{
    agent::Agent,
    portal::{Portal, RUNTIME, on_both_databases, saxpy, text},
};

on_both_databases!(the_first_start_makes_private_files_that_last);

fn the_first_start_makes_private_files_that_last(portal: &mut Portal) {
    let data = portal.config.data.clone();
    let mode = |name| fs::metadata(data.join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!([".", "admin.token", "arrays"].map(mode), [0o700, 0o600, 0o700]);
    assert!(Portal::refusal(portal.config.clone()).starts_with("another portal is using"));

    let (ca, token) = (fs::read(data.join("ca.pem")).unwrap(), portal.admin.token.clone());
    fs::remove_file(data.join("ca.pem")).unwrap();
    portal.restart();
    assert_eq!(portal.caller(None).send("GET", "/ca.pem", &[], &[]).body, ca);
    assert_eq!((fs::read(data.join("ca.pem")).unwrap(), &portal.admin.token), (ca, &token));

    let lost = portal.admin.token.clone();
    fs::remove_file(data.join("admin.token")).unwrap();
    portal.restart();
    portal.caller(lost.as_deref()).get("/me").expect(401);
    let expiry = |portal: &Portal| portal.admin.list("/tokens", "expires_at")[0].parse::<jiff::Timestamp>().unwrap();
    let first = expiry(portal);
    portal.restart();
    assert!(expiry(portal) > first && first.duration_since(jiff::Timestamp::now()).as_hours() > 9 * 365 * 24);

    portal.admin.delete(&format!("/tokens/{}", portal.admin.list("/tokens", "id")[0])).expect(204);
    portal.restart();
    portal.admin.get("/users").expect(200);
    assert_eq!(Some(fs::read_to_string(data.join("admin.token")).unwrap().trim()), portal.admin.token.as_deref());
}

#[test]
fn beyond_loopback_it_speaks_tls_from_its_own_ca() {
    let mut portal = Portal::with(None, |config| {
        config.listen = "0.0.0.0:0".parse().unwrap();
        config.url = Some("https://portal.example:8642".parse().unwrap());
    });
    let first_ca = portal.admin.address.ca.clone().unwrap();
    portal.restart();
    assert_eq!(portal.admin.address.ca.as_ref(), Some(&first_ca));
    let token = portal.admin.post("/join-tokens", json!({})).expect(201);
    let invitation = Invitation::from_join_token(text(&token["token"])).unwrap();
    assert_eq!(invitation.portal.as_str(), "https://portal.example:8642/");
    assert_eq!(invitation.ca, Some(Digest::of(&portal.admin.send("GET", "/ca.pem", &[], &[]).body)));
    Agent::joined(&portal, "a").connect(&portal);

    portal.stop();
    for url in ["http://portal.example", "https://portal.example/oclave"] {
        assert!(Portal::refusal(Config { url: url.parse().ok(), ..portal.config.clone() }).contains("--url"));
    }
}

#[test]
fn a_given_certificate_is_served() {
    let mut portal = Portal::with_certificate();
    let Transport::Certificate { key, .. } = portal.config.transport.clone() else { panic!("it has a certificate") };
    assert_eq!(portal.admin.send("GET", "/healthz", &[], &[]).text(), "ok\n");
    assert!(!portal.config.data.join("ca.pem").exists());

    portal.stop();
    fs::write(&key, rcgen::KeyPair::generate().unwrap().serialize_pem()).unwrap();
    assert!(Portal::refusal(portal.config.clone()).contains("is not a certificate for the key"));
}

#[test]
fn a_newer_database_is_refused_untouched() {
    let mut portal = Portal::start();
    portal.stop();
    let file = portal.config.data.join("oclave.sqlite");
    RUNTIME.block_on(async {
        let mut database = SqliteConnectOptions::new().filename(&file).connect().await.unwrap();
        database.execute("UPDATE _sqlx_migrations SET version = 9999 WHERE version = 1").await.unwrap();
        database.close().await.unwrap();
    });
    let before = fs::read(&file).unwrap();
    assert!(Portal::refusal(portal.config.clone()).contains("from a newer Oclave"));
    assert!(fs::read(&file).unwrap() == before);
}

#[test]
fn a_mistaken_database_does_not_sweep_the_arrays_away() {
    let mut portal = Portal::on_postgres();
    let array = portal.admin.upload(&[7; 100_000]);
    portal.stop();
    assert!(Portal::refusal(Config { database: None, ..portal.config.clone() }).contains("another database"));
    portal.restart();
    assert_eq!(portal.admin.get(&format!("/arrays/{array}?format=raw")).body, [7; 100_000]);
}

#[test]
fn stopping_answers_those_who_wait() {
    let mut portal = Portal::start();
    let mut session = Agent::joined(&portal, "a").connect(&portal);
    let admin = portal.admin.clone();
    let waiting = std::thread::spawn(move || admin.post("/jobs?wait=3600", saxpy()).expect(201));
    session.run();
    crate::portal::eventually(|| portal.admin.list("/jobs", "id").len() == 1);
    portal.stop();
    assert_eq!(waiting.join().unwrap()["state"], "running");
    assert!(matches!(session.next(), Ok(None) | Err(_)));
}

#[test]
fn the_api_is_documented() {
    let portal = Portal::start();
    let get = |path| portal.caller(None).send("GET", path, &[], &[]);
    assert!(get("/api/docs/swagger-initializer.js").text().contains(r#""validatorUrl": "none""#));
    let api = get("/api/openapi.json");
    let document = api.expect(200);
    for reference in api.text().split("#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(document["components"]["schemas"][name].is_object(), "{name} is not defined");
    }
    insta::assert_json_snapshot!("openapi", document);
}
