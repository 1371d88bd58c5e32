use std::collections::BTreeSet;

use serde_json::json;

use crate::{
    agent::Agent,
    portal::{Portal, on_both_databases, saxpy, saxpy_with, text},
};

on_both_databases!(others_things_look_like_missing_ones);

const ROLES: [&str; 4] = ["nobody", "viewer", "user", "admin"];

/// Each operation, and the least role that may call it.
const TABLE: &[(&str, &str, &str)] = &[
    ("POST", "/sign-in", "nobody"),
    ("GET", "/me", "viewer"),
    ("GET", "/tokens", "viewer"),
    ("POST", "/tokens", "viewer"),
    ("DELETE", "/tokens/{id}", "viewer"),
    ("GET", "/nodes", "viewer"),
    ("GET", "/nodes/{name}", "viewer"),
    ("GET", "/devices", "viewer"),
    ("GET", "/devices/{node}/{index}", "viewer"),
    ("GET", "/arrays", "user"),
    ("POST", "/arrays", "user"),
    ("GET", "/arrays/{id}", "user"),
    ("DELETE", "/arrays/{id}", "user"),
    ("GET", "/jobs", "user"),
    ("POST", "/jobs", "user"),
    ("GET", "/jobs/{id}", "user"),
    ("DELETE", "/jobs/{id}", "user"),
    ("POST", "/jobs/{id}/cancel", "user"),
    ("GET", "/jobs/{id}/description", "user"),
    ("GET", "/jobs/{id}/log", "user"),
    ("GET", "/jobs/{id}/outputs/{name}", "user"),
    ("POST", "/offers", "user"),
    ("GET", "/slices", "user"),
    ("POST", "/slices", "user"),
    ("GET", "/slices/{id}", "user"),
    ("DELETE", "/slices/{id}", "user"),
    ("POST", "/slices/{id}/start", "user"),
    ("GET", "/slices/{id}/relay", "user"),
    ("GET", "/users", "admin"),
    ("POST", "/users", "admin"),
    ("PATCH", "/users/{name}", "admin"),
    ("POST", "/users/{name}/link", "admin"),
    ("PATCH", "/nodes/{name}", "admin"),
    ("DELETE", "/nodes/{name}", "admin"),
    ("GET", "/join-tokens", "admin"),
    ("POST", "/join-tokens", "admin"),
    ("DELETE", "/join-tokens/{id}", "admin"),
];

#[test]
fn each_route_asks_for_its_role() {
    let portal = Portal::start();
    let callers =
        [portal.caller(None), portal.add_user("v", "viewer"), portal.add_user("u", "user"), portal.admin.clone()];
    let node = Agent::joined(&portal, "a").http(&portal);
    for &(method, route, least) in TABLE {
        let path = route.replace("{id}", "0000000000000001").replace("{index}", "0").replace(['{', '}'], "");
        let body = match (method, route) {
            ("POST", "/users" | "/tokens") => r#"{"name":"new"}"#,
            ("POST", "/slices") => r#"{"program":"new"}"#,
            _ => "",
        };
        let least = ROLES.iter().position(|&role| role == least).unwrap();
        for (role, caller) in callers.iter().chain([&node]).enumerate().map(|(role, caller)| (role % 4, caller)) {
            let status = caller.call(method, &path, body.as_bytes()).status;
            let right = match role {
                _ if role >= least => matches!(status, 200 | 201 | 404 | 409 | 422),
                0 => status == 401,
                _ => status == 403,
            };
            assert!(right, "{method} {route} as {} gave {status}", ROLES[role]);
        }
    }

    let api = portal.caller(None).send("GET", "/api/openapi.json", &[], &[]).expect(200);
    let documented = api["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        methods.as_object().unwrap().keys().map(move |method| format!("{} {path}", method.to_uppercase()))
    });
    let tested = TABLE.iter().map(|(method, route, _)| format!("{method} /api/v1{route}"));
    assert_eq!(documented.collect::<BTreeSet<_>>(), tested.collect());
}

fn others_things_look_like_missing_ones(portal: &mut Portal) {
    let (ada, bob) = (portal.add_user("ada", "user"), portal.add_user("bob", "user"));
    let mut session = Agent::joined(portal, "a").connect(portal);
    let ended = ada.submit(saxpy());
    let attempt = session.run().attempt;
    session.succeed(attempt);
    let (running, array) = (ada.submit(saxpy()), ada.upload(b"abc"));
    let token = format!("/tokens/{}", ada.list("/tokens", "id")[0]);

    let of_job = [("GET", ""), ("DELETE", ""), ("POST", "/cancel"), ("GET", "/log"), ("GET", "/description")];
    let of_jobs =
        of_job.iter().chain(&[("GET", "/outputs/y")]).flat_map(|&(m, end)| [(m, &ended, end), (m, &running, end)]);
    let array_path = format!("/arrays/{array}");
    for (method, path, end) in
        of_jobs.chain([("GET", &array_path, ""), ("DELETE", &array_path, ""), ("DELETE", &token, "")])
    {
        let (id, absent) = (path.rsplit('/').next().unwrap(), "0000000000000001");
        let theirs = bob.call(method, &format!("{path}{end}"), &[]);
        theirs.expect(404);
        let missing = bob.call(method, &format!("{path}{end}").replace(id, absent), &[]);
        assert_eq!(theirs.text().replace(id, absent), missing.text());
    }
    let refusal = bob.post("/jobs", saxpy_with("buffers.x", json!({ "array": array }))).expect(422);
    assert_eq!(text(&refusal["detail"]), format!("you have no array {array}"));
    for listing in ["/jobs", "/jobs?user=ada", "/arrays"] {
        assert!(bob.list(listing, "id").is_empty());
        assert_eq!(portal.admin.list(listing, "id").len(), 2);
    }
    let held = |caller: &crate::portal::Caller| caller.get("/devices/a/0").expect(200);
    assert_eq!((&held(&bob)["in_use"], &held(&bob)["job"]), (&json!(true), &json!(null)));
    assert!(running.ends_with(text(&held(&ada)["job"])));
    assert_eq!(portal.admin.get(&running).expect(200)["state"], "running");
}
