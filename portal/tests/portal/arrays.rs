use std::{
    io::{Read, Write},
    net::{Shutdown, TcpStream},
};

use oclave_protocol::{
    Digest, ElementType, Layout,
    control::{Attempt, Data, Ending, Produced},
    limits::SMALL_ARRAY_BYTES,
};
use serde_json::json;

use crate::{
    agent::Agent,
    portal::{Portal, eventually, on_both_databases, saxpy_with, text},
};

on_both_databases!(arrays_come_back_as_they_went, large_arrays_reach_only_the_node_that_runs_the_job);

fn noise(bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    blake3::Hasher::new().finalize_xof().fill(&mut noise);
    noise
}

fn arrays_come_back_as_they_went(portal: &mut Portal) {
    let small = SMALL_ARRAY_BYTES as usize;
    let stored = [1, small, small + 1, 9 << 20].map(|bytes| (portal.admin.upload(&noise(bytes)), noise(bytes)));
    std::fs::write(portal.config.data.join("arrays/00000000000000aa"), "an orphan").unwrap();
    portal.restart();
    assert_eq!(portal.array_files().len(), 2);

    let admin = &portal.admin;
    assert_eq!(admin.list("/arrays", "id"), stored.iter().rev().map(|(id, _)| id.clone()).collect::<Vec<_>>());
    for (id, bytes) in &stored {
        let npy = admin.get(&format!("/arrays/{id}"));
        assert!(npy.body.starts_with(b"\x93NUMPY") && npy.body.ends_with(bytes));
        assert_eq!(npy.headers["content-length"], npy.body.len().to_string());
        assert!(admin.get(&format!("/arrays/{id}?format=raw")).body == *bytes);
    }
    let lines = admin.get(&format!("/arrays/{}?format=csv", stored[2].0)).text();
    assert_eq!(lines.lines().map(|line| line.parse().unwrap()).collect::<Vec<u8>>(), stored[2].1);
    for (id, _) in &stored {
        admin.delete(&format!("/arrays/{id}")).expect(204);
        admin.get(&format!("/arrays/{id}")).expect(404);
    }
    assert!(portal.array_files().is_empty());
}

#[test]
fn options_are_read_and_bad_files_leave_nothing() {
    let portal = Portal::start();
    let admin = &portal.admin;
    let options = "format=csv&type=float32&shape=1,4&separator=semicolon&decimal=comma&skip_rows=1";
    let array = admin.call("POST", &format!("/arrays?{options}"), b"9\n1,5;2\n3;4\n").expect(201);
    assert_eq!((&array["type"], &array["shape"]), (&json!("float32"), &json!([1, 4])));
    let raw = admin.get(&format!("/arrays/{}?format=raw", text(&array["id"]))).body;
    assert_eq!(raw, [1.5f32, 2.0, 3.0, 4.0].map(f32::to_le_bytes).concat());

    for (query, field) in
        [("format=xls", "format"), ("shape=2x3", "shape"), ("type=float", "type"), ("dtype=a", "dtype")]
    {
        assert_eq!(admin.call("POST", &format!("/arrays?{query}"), b"1").expect(422)["field"], field);
    }
    // Refused at the first byte, at the last, and before any.
    admin.call("POST", "/arrays?format=npy", &noise(20 << 20)).expect(422);
    admin.call("POST", "/arrays?format=raw&type=float32", &noise((1 << 20) + 1)).expect(422);
    portal.caller(None).call("POST", "/arrays", &noise(20 << 20)).expect(401);

    let mut socket = TcpStream::connect(&*admin.address.url.socket_addrs(|| None).unwrap()).unwrap();
    let head = "POST /api/v1/arrays?format=raw&type=uint8 HTTP/1.1\r\nhost: a\r\ncontent-length: 2000000";
    write!(socket, "{head}\r\nauthorization: Bearer {}\r\n\r\n", admin.token.as_ref().unwrap()).unwrap();
    socket.write_all(&noise(1_000_000)).unwrap();
    eventually(|| portal.array_files().len() == 1);
    socket.shutdown(Shutdown::Write).unwrap();
    _ = socket.read_to_end(&mut Vec::new());
    eventually(|| portal.array_files().is_empty());
    assert_eq!(admin.list("/arrays", "id").len(), 1);
}

fn large_arrays_reach_only_the_node_that_runs_the_job(portal: &mut Portal) {
    let (admin, data) = (&portal.admin, noise(1 << 20));
    let (agent, other) = (Agent::joined(portal, "a"), Agent::joined(portal, "b").http(portal));
    let (input, unrelated) = (admin.upload(&data), admin.upload(b"secret"));
    let job = admin.submit(saxpy_with("buffers.y", json!({ "array": input, "output": true })));
    admin.delete(&format!("/arrays/{input}")).expect(409);

    let (mut session, node) = (agent.connect(portal), agent.http(portal));
    let run = session.run();
    assert_eq!((run.inputs[0].digest, &run.inputs[0].data), (Digest::of(&data), &None));
    let (from, to) = (run.attempt.input_path(run.inputs[0].array), run.attempt.output_path("y"));
    assert!(node.send("GET", &from, &[], &[]).body == data);
    for (range, part) in [("bytes=5-9", 5..10), ("bytes=1000-", 1000..1 << 20), ("bytes=-1", (1 << 20) - 1..1 << 20)] {
        let answer = node.send("GET", &from, &[("range", range)], &[]);
        assert!(answer.status == 206 && answer.body == data[part]);
    }
    node.send("GET", &from, &[("range", "bytes=1048576-")], &[]).expect(416);
    node.send("GET", &run.attempt.input_path(unrelated.parse().unwrap()), &[], &[]).expect(404);
    node.send("PUT", &Attempt { number: 2, ..run.attempt }.output_path("y"), &[], &data).expect(404);
    node.send("PUT", &run.attempt.output_path("x"), &[], &data).expect(404);
    node.send("PUT", &to, &[], &noise((1 << 20) + 1)).expect(413);
    for (stranger, status) in [(&other, 404), (admin, 401)] {
        stranger.send("GET", &from, &[], &[]).expect(status);
        stranger.send("PUT", &to, &[], &data).expect(status);
    }

    node.send("PUT", &to, &[], &vec![0; 1 << 20]).expect(204);
    node.send("PUT", &to, &[], &data).expect(204);
    let layout = Layout { element: ElementType::Uint8, shape: vec![1 << 20] };
    session.finish(run.attempt, Ending::Succeeded, vec![Produced { name: "y".into(), layout, data: Data::Uploaded }]);
    node.send("GET", &from, &[], &[]).expect(404);
    let output = &admin.ended(&job)["outputs"]["y"];
    assert!(output["values"].is_null() && admin.get(&format!("{job}/outputs/y?format=raw")).body == data);

    admin.delete(&format!("/arrays/{input}")).expect(204);
    admin.delete(&format!("/arrays/{}", text(&output["array"]))).expect(409);
    let reader = admin.submit(saxpy_with("buffers.x", json!({ "array": output["array"] })));
    admin.delete(&job).expect(409);
    let attempt = session.run().attempt;
    session.succeed(attempt);
    admin.delete(&job).expect(204);
    assert!(portal.array_files().is_empty());
    assert_eq!(admin.ended(&reader)["state"], "succeeded");
}
