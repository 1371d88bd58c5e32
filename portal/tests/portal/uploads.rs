use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
};

use oclave_protocol::limits::ARRAY_BYTES;
use serde_json::json;

use crate::portal::{Portal, on_both_databases, saxpy_with, text};

on_both_databases!(a_jobs_upload_goes_with_the_last_job_that_reads_it);

fn a_jobs_upload_goes_with_the_last_job_that_reads_it(portal: &mut Portal) {
    let admin = &portal.admin;
    let kept = admin.upload(b"abc");
    let upload = admin.call("POST", "/arrays?format=raw&for_job=true", &[7; 100_000]).expect(201);
    let job = saxpy_with("buffers", json!({ "x": { "array": upload["id"] }, "y": { "array": kept } }));
    let jobs = [admin.submit(job.clone()), admin.submit(job)];
    jobs.iter().for_each(|job| _ = admin.post(&format!("{job}/cancel"), json!({})).expect(200));

    admin.delete(&jobs[0]).expect(204);
    assert_eq!(admin.list("/arrays", "id"), [text(&upload["id"]), &kept]);
    admin.delete(&jobs[1]).expect(204);
    assert_eq!(admin.list("/arrays", "id"), [kept]);
    assert!(portal.array_files().is_empty());
}

#[test]
fn a_length_that_cannot_fit_is_refused_before_the_body() {
    let portal = Portal::start();
    let status = |format: &str, length: u64| {
        let mut stream = TcpStream::connect(portal.admin.address.url.authority()).unwrap();
        let token = portal.admin.token.as_ref().unwrap();
        let headers = format!("Host: localhost\r\nAuthorization: Bearer {token}\r\nContent-Length: {length}");
        write!(stream, "POST /api/v1/arrays?format={format} HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
        BufReader::new(stream).lines().next().unwrap().unwrap()
    };
    assert_eq!(status("raw", ARRAY_BYTES + 1), "HTTP/1.1 413 Payload Too Large");
    assert_eq!(status("npy", 2 * ARRAY_BYTES), "HTTP/1.1 413 Payload Too Large");
    // Only a disk with less room than the limit can show the other refusal.
    let disk = rustix::fs::statvfs(&portal.config.data).unwrap();
    if disk.f_bavail * disk.f_frsize < ARRAY_BYTES - (1 << 30) {
        assert_eq!(status("raw", ARRAY_BYTES), "HTTP/1.1 507 Insufficient Storage");
    }
}
