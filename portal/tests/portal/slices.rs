use std::{
    io::{Read, Write},
    thread,
};

use oclave_client::Client;
use oclave_protocol::control::{FromAgent, SliceLoad, SliceOrder, ToAgent, relay_path};
use serde_json::{Value, json};

use crate::{
    agent::{Agent, Session},
    portal::{Caller, Portal, eventually},
};

/// Asks for a slice, and opens it as its node. Gives its path and its order.
fn open(caller: &Caller, session: &mut Session, body: Value) -> (String, SliceOrder) {
    thread::scope(|scope| {
        let asking = scope.spawn(|| caller.post("/slices", body).expect(201));
        let Ok(Some(ToAgent::Open(order))) = session.next() else { panic!("expected an order") };
        session.send(FromAgent::Opened { slice: order.id, certificate: "der".into() });
        assert_eq!(asking.join().unwrap()["items"][0]["access"]["pass"], order.pass.reveal());
        (format!("/slices/{}", order.id), order)
    })
}

fn standby() -> Value {
    json!({ "program": "<solver>", "device": "a/0" })
}

#[test]
fn a_slice_is_its_owners_alone_but_an_admin_may_end_it() {
    let portal = Portal::start();
    let (ada, bob) = (portal.add_user("ada", "user"), portal.add_user("bob", "user"));
    let mut session = Agent::joined(&portal, "a").connect(&portal);
    let (slice, order) = open(&ada, &mut session, standby());
    assert!(!order.started && portal.admin.list("/slices", "id").is_empty());
    bob.get(&slice).expect(404);
    bob.delete(&slice).expect(404);
    assert_eq!(portal.admin.get(&slice).expect(200).get("access"), None);
    portal.admin.post(&format!("{slice}/start"), json!({})).expect(403);
    portal.admin.get(&format!("{slice}/relay")).expect(403);

    assert_eq!(ada.post(&format!("{slice}/start"), json!({})).expect(200)["state"], "running");
    assert!(matches!(session.next(), Ok(Some(ToAgent::Start(id))) if id == order.id));
    let slices = vec![SliceLoad { id: order.id, memory: 7, sent: 1, received: 2 }];
    session.send(FromAgent::Load { host: Default::default(), devices: Vec::new(), slices });
    eventually(|| ada.get(&slice).expect(200)["traffic"] == json!({ "to_device": 2, "from_device": 1 }));
    assert_eq!(ada.get("/devices/a/0").expect(200)["programs"], json!(["<solver>"]));
    assert_eq!(bob.get("/devices/a/0").expect(200)["programs"], json!([]));
    assert!(bob.list("/slices", "id").is_empty());

    portal.admin.delete(&slice).expect(204);
    assert!(matches!(session.next(), Ok(Some(ToAgent::End { slice, .. })) if slice == order.id));
    assert_eq!(ada.get(&slice).expect(200)["reason"], "admin ended the slice");
    assert_eq!(bob.get("/devices/a/0").expect(200)["in_use"], false);
}

#[test]
fn a_restarted_portal_takes_its_nodes_word_unless_the_user_is_disabled() {
    let mut portal = Portal::start();
    let ada = portal.add_user("ada", "user");
    let mut agent = Agent::joined(&portal, "a");
    let alone = json!({ "program": "solver", "devices": { "exclusive": true } });
    let (slice, order) = open(&ada, &mut agent.connect(&portal), alone.clone());
    agent.hello.slices = vec![(order, "der".into())];
    portal.restart();
    let mut session = agent.connect(&portal);
    assert_eq!(portal.admin.list("/slices", "user"), ["ada"]);
    let waiting = portal.admin.post("/slices", alone).expect(201)["items"][0].clone();
    assert_eq!(waiting["reason"], "a/0 is in exclusive use");
    // Nobody asks about it.
    eventually(|| portal.admin.list("/slices?state=waiting", "id").is_empty());

    portal.admin.patch("/users/ada", json!({ "disabled": true })).expect(200);
    assert!(matches!(session.next(), Ok(Some(ToAgent::End { .. }))));
    assert_eq!(portal.admin.get(&slice).expect(200)["state"], "ended");
    portal.restart();
    assert!(matches!(agent.connect(&portal).next(), Ok(Some(ToAgent::End { .. }))));
}

#[test]
fn bad_requests_name_their_field() {
    let portal = Portal::start();
    let _session = Agent::joined(&portal, "a").connect(&portal);
    for (body, field) in [
        (json!({ "program": "a\u{1b}" }), "program"),
        (json!({ "program": "a", "device": "a/1" }), "device"),
        (json!({ "program": "a", "timeout": "0s" }), "timeout"),
        (json!({ "program": "a", "devices": { "count": 0 } }), "devices.count"),
        (json!({ "program": "a", "devices": { "count": "some" } }), "devices.count"),
        (json!({ "program": "a", "devices": { "count": 2 } }), ""),
        (json!({ "program": "a", "devices": { "memory": "2GiB" } }), ""),
    ] {
        assert_eq!(portal.admin.post("/slices", body).expect(422)["field"].as_str().unwrap_or_default(), field);
    }
}

#[test]
fn a_relay_carries_both_ways_at_once_and_passes_its_end_on() {
    for portal in [Portal::start(), Portal::with_certificate()] {
        let agent = Agent::joined(&portal, "a");
        let mut session = agent.connect(&portal);
        let (slice, _) = open(&portal.admin, &mut session, standby());
        let relay = |caller: &Caller, path: &str| {
            Client::new(caller.address.clone(), caller.token.as_deref().unwrap().into()).unwrap().relay(path)
        };
        let refusal = relay(&portal.admin, "/api/v1/slices/0000000000000001/relay").unwrap_err();
        assert_eq!(refusal.to_string(), "there is no slice 0000000000000001");

        let sent: Vec<_> = (0..3_000_000u32).map(|index| (index % 251) as u8).collect();
        thread::scope(|scope| {
            scope.spawn(|| {
                let Ok(Some(ToAgent::Relay { ticket })) = session.next() else { panic!("expected a relay") };
                let stranger = Agent::joined(&portal, "b").http(&portal);
                assert_eq!(relay(&stranger, &relay_path(ticket)).unwrap_err().status(), Some(404));
                let node = relay(&agent.http(&portal), &relay_path(ticket)).unwrap();
                assert_eq!(std::io::copy(&mut &node, &mut &node).unwrap(), sent.len() as u64);
            });
            let mut program = relay(&portal.admin, &format!("/api/v1{slice}/relay")).unwrap();
            let (mut writer, sent) = (program.try_clone().unwrap(), &sent);
            scope.spawn(move || writer.write_all(sent).unwrap());
            let mut echoed = vec![0; sent.len()];
            program.read_exact(&mut echoed).unwrap();
            assert!(echoed == *sent);
        });
    }
}
