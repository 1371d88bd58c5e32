use serde_json::json;

use crate::{
    agent::{Agent, join_token},
    portal::{Portal, on_both_databases, text},
};

on_both_databases!(join_tokens_are_listed_and_revoked);

fn join_tokens_are_listed_and_revoked(portal: &mut Portal) {
    Agent::joined(portal, "spender");
    let (secret, member) = (join_token(portal, 3), Agent::new());
    member.join(portal, &secret, "a").unwrap();
    let listed = portal.admin.get("/join-tokens").expect(200)["items"].take();
    assert_eq!((listed.as_array().unwrap().len(), &listed[0]["uses"]), (1, &json!(2)));

    let path = format!("/join-tokens/{}", text(&listed[0]["id"]));
    portal.admin.delete(&path).expect(204);
    portal.admin.delete(&path).expect(404);
    portal.admin.delete(&format!("/join-tokens/{}", portal.admin.list("/tokens", "id")[0])).expect(404);
    assert!(Agent::new().join(portal, &secret, "b").unwrap_err().message().contains("revoked"));
    member.connect(portal);
}
