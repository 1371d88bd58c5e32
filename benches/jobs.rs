//! A small job's latency, a large array's throughput, and an idle agent's cost.
//!
//! `cargo bench --bench jobs [-- latency arrays idle]`. The portal's data goes under `TMPDIR`, so that
//! should be on the disk of interest.

#[allow(dead_code, unused_imports, reason = "the tests use more of it")]
#[path = "../tests/product"]
mod product {
    pub mod harness;
}

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Read, Write},
    thread,
    time::{Duration, Instant},
};

use comfy_table::{Table, presets};
use oclave_protocol::{api::Format, spec::JobSpec};
use product::harness::{Cluster, Jobs, PATIENCE, saxpy, values};

/// What was measured, its value, and its target.
type Row = [String; 3];
type Case = (&'static str, fn() -> Vec<Row>);

const CASES: [Case; 3] = [("latency", latency), ("arrays", arrays), ("idle", idle)];

fn main() {
    let asked: Vec<_> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    if let Some(unknown) = asked.iter().find(|&arg| CASES.iter().all(|(name, _)| name != arg)) {
        panic!("there is no case {unknown}; there are {:?}", CASES.map(|(name, _)| name));
    }
    let cases = CASES.iter().filter(|(name, _)| asked.is_empty() || asked.iter().any(|arg| arg == name));
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN).set_header(["Measure", "Result", "Target"]);
    println!("{}", table.add_rows(cases.flat_map(|(_, case)| case())));
}

fn row(measure: &str, result: String, target: &str) -> Row {
    [measure.into(), result, target.into()]
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    (work(), start.elapsed())
}

fn latency() -> Vec<Row> {
    const ELEMENTS: i32 = 1024;
    let cluster = Cluster::new();
    let one_job = |round: i32| {
        // Every round has its own input, so no cache can answer for it.
        let input: Vec<_> = (round..round + ELEMENTS).collect();
        let mut job = saxpy(2);
        job["buffers"]["x"]["values"] = input.clone().into();
        job["buffers"]["y"]["shape"][0] = ELEMENTS.into();
        job["steps"][0]["global"][0] = ELEMENTS.into();
        let spec: JobSpec = oclave_protocol::deserialize(job).unwrap();
        let (job, took) = timed(|| cluster.submit(&spec, None, PATIENCE).unwrap());
        assert!(values(&job, "y").into_iter().eq(input.iter().map(|&x| f64::from(2 * x))));
        took
    };
    let jobs = (0..1050).map(one_job).collect::<Vec<_>>().split_off(50);

    let mut file = File::create(cluster.home.path("page")).unwrap();
    let one_sync = |_| timed(|| file.write_all(&[1; 4096]).and_then(|()| file.sync_data()).unwrap()).1;
    let syncs: Vec<_> = (0..200).map(one_sync).collect();
    let device = cluster.device("node", 0).unwrap().info.name;
    vec![
        row("Device", device, ""),
        row("Warm 4 KiB job, POST to result: median", percentile(&jobs, 50), "3 ms or less"),
        row("Warm 4 KiB job, POST to result: p99", percentile(&jobs, 99), ""),
        row("The disk's 4 KiB write and sync: median", percentile(&syncs, 50), ""),
    ]
}

fn percentile(times: &[Duration], percent: usize) -> String {
    let time = *times.to_vec().select_nth_unstable(times.len() * percent / 100).1;
    format!("{:.2} ms", time.as_secs_f64() * 1e3)
}

fn arrays() -> Vec<Row> {
    const PIECE: usize = 1 << 20;
    const PIECES: usize = 1024;
    let rate = |took: Duration| format!("{:.0} MB/s", (PIECES * PIECE) as f64 / 1e6 / took.as_secs_f64());
    let cluster = Cluster::without_nodes();
    let path = cluster.home.path("array.raw");
    let mut piece = vec![0; PIECE];
    rand::fill(piece.as_mut_slice());

    let mut file = File::create(&path).unwrap();
    let ((), disk) = timed(|| {
        for index in 0..PIECES {
            piece[..8].copy_from_slice(&index.to_le_bytes());
            file.write_all(&piece).unwrap();
        }
        file.sync_all().unwrap();
    });
    let options = [("type", "float32".into())];
    let (array, upload) = timed(|| cluster.put_array(Format::Raw, &options, File::open(&path).unwrap()).unwrap());

    let mut fetched = vec![0; PIECE];
    let ((), download) = timed(|| {
        let mut body = cluster.read_array(array.id, Format::Raw).unwrap();
        for index in 0..PIECES {
            piece[..8].copy_from_slice(&index.to_le_bytes());
            body.read_exact(&mut fetched).unwrap();
            assert!(fetched == piece, "piece {index} differs");
        }
        assert_eq!(body.read(&mut fetched).unwrap(), 0);
    });
    vec![
        row("1 GiB array in", rate(upload), "500 MB/s, or the disk's rate"),
        row("1 GiB array out", rate(download), "500 MB/s, or the disk's rate"),
        row("The disk's 1 GiB write and sync", rate(disk), ""),
        row("The portal's peak resident memory", memory(cluster.portal.pid(), "VmHWM:"), "under 150 MB"),
    ]
}

fn idle() -> Vec<Row> {
    const WINDOW: Duration = Duration::from_secs(20);
    let mut cluster = Cluster::new();
    cluster.succeed(saxpy(1));
    let pid = cluster.agent("node").pid();
    let before = processor_seconds(pid);
    thread::sleep(WINDOW);
    let share = (processor_seconds(pid) - before) / WINDOW.as_secs_f64();
    vec![
        row("Idle agent after a job: resident memory", memory(pid, "VmRSS:"), "under 30 MB"),
        row("Idle agent after a job: share of a core", format!("{:.2}%", share * 100.0), "under 1%"),
    ]
}

fn memory(pid: u32, field: &str) -> String {
    let mut lines = BufReader::new(File::open(format!("/proc/{pid}/status")).unwrap()).lines().map(Result::unwrap);
    let kibibytes = lines.find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse::<f64>().ok());
    kibibytes.map_or("not told by this kernel".into(), |kibibytes| format!("{:.1} MB", kibibytes * 1024.0 / 1e6))
}

fn processor_seconds(pid: u32) -> f64 {
    // Linux counts a process's time in hundredths of a second, whatever its own tick is.
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let user_and_system = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
    user_and_system.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}
