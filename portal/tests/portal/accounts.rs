use oclave_protocol::control::Ending;
use serde_json::json;

use crate::{
    agent::Agent,
    portal::{Portal, RUNTIME, eventually, on_both_databases, saxpy, text},
};

on_both_databases!(rights_end_at_once, users_are_managed, a_link_works_once);

fn rights_end_at_once(portal: &mut Portal) {
    let ada = portal.add_user("ada", "user");
    let issued = ada.post("/tokens", json!({ "name": "script" })).expect(201);
    let script = portal.caller(issued["secret"].as_str());
    assert_eq!(script.get("/me").expect(200)["name"], "ada");
    assert_eq!(ada.list("/tokens", "name"), ["script", "laptop"]);
    ada.delete(&format!("/tokens/{}", text(&issued["id"]))).expect(204);
    script.get("/me").expect(401);

    let brief = ada.post("/tokens", json!({ "name": "brief", "expires_in": "300ms" })).expect(201);
    eventually(|| portal.caller(brief["secret"].as_str()).get("/me").status == 401);
    assert_eq!(
        ada.post("/tokens", json!({ "name": "x", "expires_in": "99999years" })).expect(422)["field"],
        "expires_in"
    );

    ada.get("/jobs").expect(200);
    portal.admin.patch("/users/ada", json!({ "role": "viewer" })).expect(200);
    ada.get("/jobs").expect(403);
    portal.admin.patch("/users/ada", json!({ "disabled": true })).expect(200);
    ada.get("/me").expect(401);
}

fn users_are_managed(portal: &mut Portal) {
    let admin = &portal.admin;
    for change in [json!({ "role": "user" }), json!({ "disabled": true })] {
        admin.patch("/users/admin", change).expect(409);
    }
    for name in ["", "..", "a b", "a/b", "a\0", &"a".repeat(65)] {
        assert_eq!(admin.post("/users", json!({ "name": name })).expect(422)["field"], "name");
    }
    assert_eq!(admin.post("/users", json!({ "name": "x", "role": "king" })).expect(422)["field"], "role");
    admin.post("/users", json!({ "name": "Zoe" })).expect(201);
    admin.post("/users", json!({ "name": "zoe" })).expect(409);
    admin.patch("/users/a%00b", json!({})).expect(404);
    let bob = portal.add_user("bob", "admin");
    assert_eq!(admin.list("/users", "name"), ["admin", "bob", "zoe"]);

    bob.patch("/users/admin", json!({ "disabled": true })).expect(200);
    portal.restart();
    assert_eq!(portal.admin.get("/me").expect(200)["name"], "bob");
}

fn a_link_works_once(portal: &mut Portal) {
    let config = portal.config.clone();
    let link = |user| RUNTIME.block_on(oclave_portal::sign_in_link(&config.data, config.database.as_deref(), user));
    let older = link("admin").unwrap().link;
    let while_running = link("admin").unwrap().link;
    assert!(while_running.starts_with(portal.admin.address.url.as_str()));
    portal.sign_in(&older).expect(401);
    let statuses = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| portal.sign_in(&while_running).status)).map(|racer| racer.join().unwrap())
    });
    assert_eq!(statuses.iter().filter(|&&status| status == 201).count(), 1, "{statuses:?}");

    portal.stop();
    assert_eq!(link("nobody").unwrap_err().to_string(), "there is no user \"nobody\"");
    let while_stopped = link("admin").unwrap().link;
    portal.restart();
    let secret = oclave_protocol::Invitation::from_link(&while_stopped).unwrap().secret;
    portal.caller(Some(secret.reveal())).get("/me").expect(401);
    assert_eq!(portal.sign_in(&while_stopped).expect(201)["user"], "admin");
}

#[test]
fn a_barred_users_jobs_are_cancelled() {
    let portal = Portal::start();
    let mut session = Agent::joined(&portal, "a").connect(&portal);
    for (name, change) in [("ada", json!({ "disabled": true })), ("bob", json!({ "role": "viewer" }))] {
        let user = portal.add_user(name, "user");
        let jobs = [user.submit(saxpy()), user.submit(saxpy())];
        let (attempt, bystander) = (session.run().attempt, portal.admin.submit(saxpy()));
        portal.admin.patch(&format!("/users/{name}"), change).expect(200);
        session.cancelled(attempt);
        let next = session.finish(attempt, Ending::Cancelled, vec![]).unwrap_or_else(|| session.run());
        session.succeed(next.attempt);
        assert_eq!(jobs.map(|job| portal.admin.ended(&job)["state"].clone()), ["cancelled", "cancelled"]);
        assert_eq!(portal.admin.ended(&bystander)["state"], "succeeded");
    }
}

#[test]
fn a_demoted_admins_jobs_keep_off_unconfined_nodes() {
    let mut portal = Portal::start();
    let job = portal.add_user("ada", "admin").submit(saxpy());
    portal.admin.patch("/users/ada", json!({ "role": "user" })).expect(200);
    let mut agent = Agent::joined(&portal, "a");
    agent.hello.info.unconfined = Some("no Landlock".into());
    let _session = agent.connect(&portal);
    assert_eq!(portal.admin.get(&job).expect(200)["state"], "queued");

    portal.restart();
    let mut session = agent.connect(&portal);
    assert_eq!(portal.admin.get(&job).expect(200)["state"], "queued");
    portal.admin.patch("/users/ada", json!({ "role": "admin" })).expect(200);
    assert!(job.ends_with(&session.run().attempt.job.to_string()));
}
