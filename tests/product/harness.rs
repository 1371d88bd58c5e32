//! Real portals, agents and commands, in temporary folders and on loopback. All of it ends when it is dropped.
//!
//! `OCLAVE_TEST_EXECUTABLE` and `OCLAVE_TEST_DEVICES` (an agent's `--devices`, by default `cpu`) let a test
//! executable be carried to another machine, and run there from the repository's root.
//! `OCLAVE_DRIVER` is passed on.

mod cluster;
mod home;
mod jobs;
mod service;

use std::{
    net::{Ipv4Addr, TcpListener},
    thread,
    time::{Duration, Instant},
};

pub use self::{
    cluster::Cluster,
    home::{Home, Run},
    jobs::{Jobs, endless, saxpy, values},
    service::{Service, is_running},
};

/// Generous, for a loaded machine: only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_mins(3);

/// Asks until there is an answer.
#[track_caller]
pub fn eventually<T>(what: &str, mut ask: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(answer) = ask() {
            return answer;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(200)));
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

/// Below the ports that the kernel hands out, so that none is taken while its portal restarts.
pub fn free_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| rand::random_range(10_000..32_000));
    ports.find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()).unwrap()
}

pub fn devices() -> String {
    std::env::var("OCLAVE_TEST_DEVICES").unwrap_or_else(|_| "cpu".into())
}
