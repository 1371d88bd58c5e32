use oclave_protocol::api::DeviceType;
use serde_json::json;
use tonic::Code;

use crate::{
    agent::{Agent, device, join_token},
    portal::{Portal, eventually, on_both_databases, saxpy, text},
};

on_both_databases!(nodes_join_under_safe_and_unique_names, the_inventory_is_kept);

fn nodes_join_under_safe_and_unique_names(portal: &mut Portal) {
    let token = join_token(portal, 4);
    let agents = [(); 4].map(|()| Agent::new());
    let wishes = [("GPU 03", "gpu-03"), ("gpu/03", "gpu-03-2"), ("..", "node"), ("<b>\0é", "b")];
    for (agent, (wanted, given)) in agents.iter().zip(wishes) {
        assert_eq!(agent.join(portal, &token, wanted).unwrap().name, given);
    }
    assert_eq!(Agent::new().join(portal, &token, "late").unwrap_err().code(), Code::Unauthenticated);
    assert_eq!(agents[0].join(portal, &token, "again").unwrap().name, "gpu-03");

    let mut renamed = agents[2].clone();
    renamed.hello.name = Some("b".into());
    for _ in 0..2 {
        renamed.connect(portal);
    }
    assert_eq!(portal.admin.list("/nodes", "name"), ["b", "b-2", "gpu-03", "gpu-03-2"]);
}

fn the_inventory_is_kept(portal: &mut Portal) {
    let mut agent = Agent::joined(portal, "a");
    agent.hello.devices.extend([device(DeviceType::Gpu, 8 << 30), device(DeviceType::Gpu, 4 << 30)]);
    agent.hello.devices[0].speed.flops = f64::NAN;
    agent.hello.info.system = "Linux\0".into();
    let _sessions = [agent.connect(portal), Agent::joined(portal, "b").connect(portal)];
    eventually(|| portal.admin.get("/devices/a/2").expect(200)["load"]["busy"] == 0.5);

    portal.restart();
    let admin = &portal.admin;
    assert_eq!(admin.list("/devices", "id"), ["a/0", "a/1", "a/2", "b/0"]);
    assert_eq!(admin.list("/devices?type=gpu", "id"), ["a/1", "a/2"]);
    assert_eq!(admin.list("/devices?node=b", "id"), ["b/0"]);
    assert!(admin.get("/devices").expect(200)["items"][0]["properties"].is_null());
    let gpu = admin.get("/devices/a/1").expect(200);
    assert_eq!(gpu["properties"], json!({ "CL_DEVICE_ADDRESS_BITS": 64 }));
    assert_eq!((&gpu["online"], &gpu["load"]), (&json!(false), &json!(null)));
    admin.get("/devices/a/3").expect(404);
}

#[test]
fn clones_strangers_and_removed_nodes_are_refused() {
    let portal = Portal::start();
    let refusal = |agent: &Agent| agent.try_connect(&portal).err().map(|status| status.code());
    let agent = Agent::joined(&portal, "a");
    let session = agent.connect(&portal);
    let mut clone = agent.clone();
    clone.hello.instance = 2;
    assert_eq!(refusal(&clone), Some(Code::AlreadyExists));
    assert_eq!(refusal(&Agent::new()), Some(Code::Unauthenticated));
    drop(session);
    eventually(|| portal.admin.get("/nodes/a").expect(200)["online"] == false);

    let mut boastful = agent.clone();
    boastful.hello.devices = vec![device(DeviceType::Gpu, 1); 257];
    assert_eq!(refusal(&boastful), Some(Code::InvalidArgument));

    let mut session = clone.connect(&portal);
    let job = portal.admin.submit(saxpy());
    session.run();
    portal.admin.delete("/nodes/a").expect(204);
    assert_eq!(session.next().unwrap_err().code(), Code::Unauthenticated);
    assert_eq!(refusal(&clone), Some(Code::Unauthenticated));
    assert_eq!(portal.admin.get(&job).expect(200)["state"], "queued");
}

#[test]
fn an_unconfined_node_serves_only_admins_until_it_is_allowed() {
    let portal = Portal::start();
    let mut agent = Agent::joined(&portal, "a");
    agent.hello.info.unconfined = Some("no Landlock".into());
    let mut session = agent.connect(&portal);
    let ada = portal.add_user("ada", "user");
    let (waiting, admins) = (ada.submit(saxpy()), portal.admin.submit(saxpy()));
    let attempt = session.run().attempt;
    assert!(admins.ends_with(&attempt.job.to_string()));
    assert!(session.succeed(attempt).is_none());
    assert!(text(&ada.get(&waiting).expect(200)["reason"]).starts_with("node a cannot confine workers"));

    portal.admin.patch("/nodes/a", json!({ "allow_unconfined": true })).expect(200);
    assert!(waiting.ends_with(&session.run().attempt.job.to_string()));
}
