//! Counts round trips at a proxy between a program and the portal, through which its link is relayed too.

use std::{
    io::{Read, Write},
    net::{Ipv4Addr, Shutdown, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use super::{Puppet, START};
use crate::harness::{Cluster, eventually};

/// So long without a byte means that the program waits for what is held back.
const QUIET: Duration = Duration::from_millis(300);

struct Gate {
    /// What has been kept from the program; `None` while all passes.
    held: Option<Vec<(Arc<TcpStream>, Vec<u8>)>>,
    /// Whether the program has sent anything since it last got something.
    asked: bool,
    last_byte: Instant,
}

#[test]
fn calls_take_no_more_round_trips_than_they_must() {
    let cluster = Cluster::new();
    let gate = Arc::new(Mutex::new(Gate { held: None, asked: false, last_byte: Instant::now() }));
    let mut command = cluster.oclave(&["run"]);
    command.env("OCLAVE_URL", proxy(&cluster, &gate)).env("OCLAVE_LINK", "relay");
    let mut program = Puppet::under(command, &cluster.home);
    program.does(START);
    let expected = [
        ("compute", 1),
        ("query", 0),
        ("make", 0),
        ("build", 1),
        ("fetch", 1),
        ("load", 1),
        ("compile", 1),
        ("link", 1),
    ];
    // A stall of the machine can only add to a count.
    let mut least = expected.map(|(verb, _)| (verb, u32::MAX));
    for _ in 0..5 {
        for (verb, least) in &mut least {
            *least = trips(&mut program, &gate, verb).min(*least);
        }
        if least == expected {
            break;
        }
    }
    assert_eq!(least, expected);
}

/// Holds all answers back until the program is stuck, and counts how often it then had asked for them.
fn trips(program: &mut Puppet, gate: &Mutex<Gate>, verb: &str) -> u32 {
    *gate.lock().unwrap() = Gate { held: Some(Vec::new()), asked: false, last_byte: Instant::now() };
    program.order(&format!("{verb} 0"));
    let mut trips = 0;
    eventually("the call to return", || {
        let (answered, mut gate) = (program.has_answered(), gate.lock().unwrap());
        if answered || (gate.last_byte.elapsed() > QUIET && gate.held.as_ref().is_some_and(|held| !held.is_empty())) {
            trips += u32::from(std::mem::take(&mut gate.asked) && !answered);
            let held = std::mem::replace(&mut gate.held, (!answered).then(Vec::new));
            held.into_iter().flatten().for_each(|(to, bytes)| (&*to).write_all(&bytes).unwrap());
            gate.last_byte = Instant::now();
        }
        answered.then_some(())
    });
    assert_eq!(program.status(), 0, "{verb}");
    trips
}

fn proxy(cluster: &Cluster, gate: &Arc<Mutex<Gate>>) -> String {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let (url, gate) = (format!("http://{}", listener.local_addr().unwrap()), gate.clone());
    let portal = cluster.address().url.authority().to_owned();
    thread::spawn(move || {
        for program in listener.incoming() {
            let (program, portal) = (Arc::new(program.unwrap()), Arc::new(TcpStream::connect(&portal).unwrap()));
            for (from, to, is_answer) in [(program.clone(), portal.clone(), false), (portal, program, true)] {
                let gate = gate.clone();
                thread::spawn(move || carry(&from, &to, is_answer, &gate));
            }
        }
    });
    url
}

fn carry(mut from: &TcpStream, to: &Arc<TcpStream>, is_answer: bool, gate: &Mutex<Gate>) {
    let mut buffer = [0; 1 << 16];
    while let Ok(read @ 1..) = from.read(&mut buffer) {
        let mut gate = gate.lock().unwrap();
        (gate.asked, gate.last_byte) = (gate.asked || !is_answer, Instant::now());
        match &mut gate.held {
            Some(held) if is_answer => held.push((to.clone(), buffer[..read].to_vec())),
            _ => _ = (&**to).write_all(&buffer[..read]),
        }
    }
    _ = to.shutdown(Shutdown::Write);
}
