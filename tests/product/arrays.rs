//! Arrays in and out, through the command line and the client.

use std::io::Read;

use oclave_protocol::api::{Array, Format};
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use serde_json::{Value, json};

use crate::harness::{Cluster, Jobs, Run, assert_contains};

pub fn noise(bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    SmallRng::seed_from_u64(1).fill(noise.as_mut_slice());
    noise
}

/// Its output `x` is the array with every bit flipped.
pub fn invert(buffer: Value) -> Value {
    let mut job = json!({
        "source": "kernel void invert(global uint *x) { x[get_global_id(0)] ^= ~0u; }",
        "buffers": { "x": buffer },
        "steps": [{ "kernel": "invert", "global": ["x.size"], "args": ["x"] }],
    });
    job["buffers"]["x"]["output"] = true.into();
    job
}

#[test]
fn an_array_survives_every_format() {
    let cluster = Cluster::without_nodes();
    cluster.home.write("Table.CSV", "\u{feff}left;middle;right\r\n1;2;3\r\n4;5;255\r\n");
    let mut id = cluster.oclave(&["arrays", "put", "Table.CSV", "--type", "uint8"]).succeeds();
    for file in ["a.npy", "a.png", "a.json", "a.csv", "a.raw"] {
        cluster.oclave(&["arrays", "get", &id, "--out", file]).succeeds();
        cluster.oclave(&["arrays", "delete", &id]).succeeds();
        id = cluster.oclave(&["arrays", "put", file, "--type", "uint8", "--shape", "2,3"]).succeeds();
    }
    assert_eq!(cluster.home.read("a.raw"), [1, 2, 3, 4, 5, 255]);
    assert_eq!(cluster.oclave(&["arrays", "get", &id]).succeeds().lines().collect::<Vec<_>>(), ["1,2,3", "4,5,255"]);
    let listed: Vec<Array> = cluster.oclave(&["arrays", "--json"]).json();
    assert_eq!(listed.iter().map(|array| array.layout.to_string()).collect::<Vec<_>>(), ["uint8 [2, 3]"]);
}

#[test]
fn a_large_array_goes_through_a_job_and_resumes_by_range() {
    let (cluster, input) = (Cluster::new(), noise(12 << 20));
    let array = cluster.put_array(Format::Raw, &[("type", "uint32".into())], &input).unwrap();
    let job = cluster.succeed(invert(json!({ "array": array.id })));
    assert!(cluster.output::<u8>(&job, "x").into_iter().eq(input.iter().map(|byte| !byte)));

    let mut rest = Vec::new();
    let path = format!("/api/v1/arrays/{}?format=raw", array.id);
    cluster.download(&path, 5_000_001).unwrap().read_to_end(&mut rest).unwrap();
    assert!(rest == input[5_000_001..]);
}

#[test]
fn a_refusal_reaches_the_user_even_in_mid_upload() {
    let cluster = Cluster::without_nodes();
    cluster.home.write("big.csv", format!("1,2\n3,oops\n{}", "5,6\n".repeat(10 << 20)));
    let refusal = cluster.oclave(&["arrays", "put", "big.csv"]).fails();
    assert_contains(&refusal, "big.csv");
    assert_contains(&refusal, "oops");
    let refusal = cluster.oclave(&["arrays", "put", "big.csv"]).env("OCLAVE_TOKEN", "wrong").fails();
    assert_contains(&refusal, "token");
    assert_eq!(cluster.arrays().count(), 0);
}

#[test]
fn a_failed_fetch_keeps_the_older_file() {
    let cluster = Cluster::without_nodes();
    cluster.home.write("kept.npy", "older");
    cluster.oclave(&["arrays", "get", "00000000000000ff", "--out", "kept.npy"]).fails();
    assert_eq!(cluster.home.read("kept.npy"), b"older");
}
