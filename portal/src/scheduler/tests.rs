mod invariants;
mod programs;

use std::time::{Duration, Instant};

use oclave_protocol::{
    JobId, NodeId, Size, SliceId,
    api::{DeviceInfo, DeviceType, ErrorCode, Speed},
    control::{Attempt, Ending},
    spec::Requirements,
};

use super::{Action, Demand, Profile, Runs, Scheduler, Verdict};

const GIB: u64 = 1 << 30;

/// A scheduler on a virtual clock. Node 1 is called `n1`.
struct Lab {
    scheduler: Scheduler,
    now: Instant,
}

impl Lab {
    fn new(nodes: impl IntoIterator<Item = Vec<DeviceInfo>>) -> Self {
        let mut lab = Self { scheduler: Scheduler::default(), now: Instant::now() };
        lab.scheduler.on_tick(lab.now);
        for (node, devices) in (1..).zip(nodes) {
            lab.connect(node, devices, &[]);
        }
        lab
    }

    fn connect(&mut self, node: i64, devices: Vec<DeviceInfo>, held: &[Attempt]) {
        let profile = Profile { name: format!("n{node}"), labels: Default::default(), admins_only: false, devices };
        self.scheduler.on_profile(NodeId(node), profile, self.now);
        self.scheduler.on_hello(NodeId(node), held, self.now);
    }

    fn submit(&mut self, job: i64, demand: Demand) -> Vec<String> {
        self.scheduler.on_job(JobId(job), demand, Runs::default());
        self.decide()
    }

    fn finish(&mut self, job: i64, ending: Ending) -> Vec<String> {
        let runs = self.scheduler.jobs[&JobId(job)].runs;
        self.scheduler.on_finished(
            runs.device.unwrap().node,
            Attempt { job: JobId(job), number: runs.attempts },
            ending,
        );
        self.decide()
    }

    /// Ticks each second, hearing from the `alive` nodes.
    fn pass(&mut self, seconds: u32, alive: &[i64]) -> Vec<String> {
        for _ in 0..seconds {
            self.now += Duration::from_secs(1);
            alive.iter().for_each(|&node| self.scheduler.on_heard(NodeId(node), self.now));
            self.scheduler.on_tick(self.now);
        }
        self.decide()
    }

    fn decide(&mut self) -> Vec<String> {
        let actions = self.scheduler.decide().into_iter();
        let told = actions.map(|action| match action {
            Action::Start { job, runs } => format!("{} on {}", job.0, self.scheduler.device_name(runs.device.unwrap())),
            Action::Stop { attempt, .. } => format!("stop {}", attempt.job.0),
            Action::Requeue { job, cause, .. } => format!("{} again: {cause}", job.0),
            Action::End { job, verdict: Verdict::Failed(error) } => format!("{} {}: {error}", job.0, error.code),
            Action::End { job, verdict } => format!("{} {verdict:?}", job.0),
            Action::Grant { slice, device } => format!("slice {} on {}", slice.0, self.scheduler.device_name(device)),
            Action::Disconnect(node) => format!("n{} is silent", node.0),
        });
        told.collect()
    }

    fn reason(&self, job: i64) -> String {
        self.scheduler.wait(JobId(job)).unwrap().to_string()
    }
}

fn device(kind: DeviceType, memory: u64, flops: f64, transfer: f64) -> DeviceInfo {
    let (vendor, platform, driver_version, opencl_version, properties) = Default::default();
    DeviceInfo {
        name: format!("Fine {kind}"),
        kind,
        vendor,
        platform,
        driver_version,
        opencl_version,
        compute_units: 1,
        memory,
        largest_buffer: memory / 2,
        extensions: vec!["cl_khr_fp64".into()],
        speed: Speed { flops, upload: transfer, download: transfer },
        properties,
    }
}

fn cpu() -> DeviceInfo {
    device(DeviceType::Cpu, 16 * GIB, 1e11, 2e10)
}

fn gpu() -> DeviceInfo {
    device(DeviceType::Gpu, 8 * GIB, 1e13, 5e9)
}

fn any() -> Demand {
    Demand::default()
}

fn asking(change: impl FnOnce(&mut Requirements)) -> Demand {
    let mut demand = any();
    change(&mut demand.requirements);
    demand
}

fn sized(memory: u64, largest: u64) -> Demand {
    Demand { memory, largest_buffer: ("y".into(), largest), ..any() }
}

#[test]
fn the_device_that_would_finish_first_is_chosen() {
    let lab = || Lab::new([vec![cpu()], vec![gpu()]]);
    assert_eq!(lab().submit(1, Demand { work_items: 1 << 40, upload: GIB, ..any() }), ["1 on n2/0"]);
    assert_eq!(lab().submit(1, Demand { work_items: 1 << 10, upload: GIB, ..any() }), ["1 on n1/0"]);
}

#[test]
fn work_is_estimated_from_loops_and_launches() {
    let json = r#"{"source": "-", "buffers": {"u": {"type": "int32", "values": [1, 2]},
        "v": {"type": "int8", "shape": [99], "output": true}}, "steps": [{"kernel": "a", "global": [7], "args": []},
        {"repeat": 10, "index": "t", "steps": [{"kernel": "b", "global": [20, "t + 5"], "args": []}]}]}"#;
    let spec: oclave_protocol::spec::JobSpec = serde_json::from_str(json).unwrap();
    let demand = Demand::new(&spec, &spec.plan(&|_| None).unwrap(), false);
    let expected = Demand { work_items: 1007, upload: 8, download: 99, ..sized(107, 99) };
    assert_eq!(demand, Demand { largest_buffer: ("v".into(), 99), ..expected });
}

#[test]
fn priority_goes_before_age_and_a_blocked_job_holds_nobody_up() {
    let mut lab = Lab::new([vec![gpu()]]);
    assert_eq!(lab.submit(1, any()), ["1 on n1/0"]);
    lab.submit(2, Demand { priority: 100, ..asking(|devices| devices.kind = Some(DeviceType::Cpu)) });
    for (job, priority) in [(3, 0), (4, 5), (5, 5)] {
        assert!(lab.submit(job, Demand { priority, ..any() }).is_empty());
    }
    for (done, next) in [(1, 4), (4, 5), (5, 3)] {
        assert_eq!(lab.finish(done, Ending::Succeeded), [format!("{done} Succeeded"), format!("{next} on n1/0")]);
    }
    lab.connect(2, vec![cpu()], &[]);
    assert_eq!(lab.decide(), ["2 on n2/0"]);
}

#[test]
fn every_wait_has_a_reason() {
    let mut lab = Lab::new([]);
    lab.submit(1, any());
    assert!(lab.reason(1).starts_with("the cluster has no devices yet"));
    lab.connect(1, vec![gpu(), gpu()], &[]);
    lab.submit(2, any());
    let cases = [
        (any(), "the 2 devices that could run it (such as n1/0) are busy"),
        (asking(|devices| devices.name = Some("N1/1".into())), "the device that could run it (n1/1) is busy"),
        (asking(|devices| devices.name = Some("fine GPU".into())), "the 2 devices"),
        (asking(|devices| devices.name = Some("H100".into())), "no suitable device is called \"H100\""),
        (asking(|devices| devices.kind = Some(DeviceType::Cpu)), "no device is of type cpu"),
        (
            asking(|devices| devices.labels = [("a".into(), "b".into())].into()),
            "no suitable device's node has the label a=b",
        ),
        (
            asking(|devices| devices.extensions = vec!["cl_khr_fp64".into(), "x".into()]),
            "no suitable device has the extension x",
        ),
    ];
    for (job, (demand, reason)) in (3..).zip(cases) {
        assert!(lab.submit(job, demand).is_empty());
        assert!(lab.reason(job).starts_with(reason), "{}", lab.reason(job));
    }
    lab.scheduler.on_disconnect(NodeId(1));
    assert!(lab.reason(3).contains("are offline"));
}

#[test]
fn a_job_that_no_known_device_can_hold_fails() {
    let mut lab = Lab::new([vec![gpu()], vec![cpu()]]);
    lab.scheduler.on_disconnect(NodeId(2));
    assert!(lab.submit(1, sized(12 * GIB, GIB)).is_empty());
    for (demand, message) in [
        (
            sized(20 * GIB, 17 * GIB),
            "buffer \"y\" needs 17.0 GiB, but the largest device you may use has 16.0 GiB (n2/0)",
        ),
        (sized(20 * GIB, GIB), "the buffers need 20.0 GiB, but"),
        (
            sized(9 * GIB, 9 * GIB),
            "buffer \"y\" needs 9.0 GiB, but the largest buffer on a device you may use is 8.0 GiB",
        ),
        (asking(|devices| devices.memory = Some(Size(32 * GIB))), "devices.memory asks for 32.0 GiB, but"),
    ] {
        let told = lab.submit(2, demand).concat();
        assert!(told.starts_with(&format!("2 {}: {message}", ErrorCode::OutOfMemory)), "{told}");
    }
    let unmatched =
        Demand { requirements: asking(|d| d.kind = Some(DeviceType::Custom)).requirements, ..sized(99 * GIB, 1) };
    assert!(lab.submit(3, unmatched).is_empty());
}

#[test]
fn silence_loses_attempts_but_a_reconnection_or_our_own_pause_does_not() {
    let mut lab = Lab::new([vec![gpu()], vec![gpu()]]);
    assert_eq!(lab.submit(1, any()), ["1 on n1/0"]);
    lab.scheduler.on_disconnect(NodeId(1));
    assert!(lab.pass(9, &[2]).is_empty());
    lab.connect(1, vec![gpu()], &[Attempt { job: JobId(1), number: 1 }]);
    assert!(lab.pass(9, &[2]).is_empty());
    lab.now += Duration::from_secs(600);
    assert!(lab.pass(10, &[2]).is_empty());
    assert_eq!(lab.pass(1, &[2]), ["n1 is silent", "1 again: node n1 stopped answering", "1 on n2/0"]);
    lab.connect(1, vec![gpu()], &[Attempt { job: JobId(1), number: 1 }]);
    assert_eq!(lab.decide(), ["stop 1"]);
}

#[test]
fn an_interrupted_job_tries_another_node_and_a_cancelled_one_does_not() {
    let mut lab = Lab::new([vec![gpu()], vec![cpu()]]);
    assert_eq!(lab.submit(1, Demand { work_items: 1, ..any() }), ["1 on n1/0"]);
    let told = lab.finish(1, Ending::Interrupted("no disk".into()));
    assert_eq!(told, ["1 again: node n1 could not run it: no disk", "1 on n2/0"]);
    lab.scheduler.on_cancel(JobId(1));
    assert_eq!(lab.pass(10, &[1]), ["stop 1", "n2 is silent", "1 Cancelled"]);
}

#[test]
fn an_attempt_that_was_sent_but_not_stored_keeps_its_number() {
    let mut lab = Lab::new([]);
    lab.submit(1, any());
    let unstored = Attempt { job: JobId(1), number: 1 };
    lab.connect(1, vec![gpu()], &[unstored]);
    assert_eq!(lab.decide(), ["stop 1", "1 on n1/0"]);
    assert!(!lab.scheduler.is_current(NodeId(1), unstored));
}

#[test]
fn a_long_queue_of_unequal_jobs_has_few_lanes() {
    let mut lab = Lab::new([vec![gpu(), cpu()]]);
    for job in 1..=100_000 {
        lab.submit(job, sized(job as u64 * 160_000, 1));
    }
    let lanes: std::collections::HashSet<_> = lab.scheduler.jobs.values().flat_map(|job| &job.lane).collect();
    assert_eq!(lanes.len(), 2);
    assert_eq!(lab.finish(1, Ending::Succeeded), ["1 Succeeded", "3 on n1/0"]);
}
