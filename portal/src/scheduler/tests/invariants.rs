//! Random histories, checked after each event against what the actions alone have told.

use std::collections::{BTreeMap, BTreeSet};

use oclave_protocol::api::JobError;
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::{limits::LOST_RUNS, scheduler::DeviceId};

#[derive(Clone, Debug)]
enum Event {
    Submit { priority: i32, gib: u64, gpu_only: bool, retries: u32 },
    Cancel(i64),
    Report { node: i64, job: i64, number: u32, ending: Ending },
    Finish { device: usize, ending: Ending },
    Hello { node: i64, keeps: bool },
    Disconnect(i64),
    Remove(i64),
    Pass(u32),
}

fn event() -> impl Strategy<Value = Event> {
    let failed = Ending::Failed(JobError::new(ErrorCode::Crashed, ""));
    let endings = vec![Ending::Succeeded, failed, Ending::Cancelled, Ending::Interrupted(String::new())];
    let (ending, node, job) = (|| prop::sample::select(endings.clone()), 1..4i64, 0..20i64);
    prop_oneof![
        6 => (-1..2, 0..18u64, prop::bool::ANY, 0..2u32)
            .prop_map(|(priority, gib, gpu_only, retries)| Event::Submit { priority, gib, gpu_only, retries }),
        1 => job.clone().prop_map(Event::Cancel),
        2 => (node.clone(), job, 1..3u32, ending())
            .prop_map(|(node, job, number, ending)| Event::Report { node, job, number, ending }),
        6 => (0..4usize, ending()).prop_map(|(device, ending)| Event::Finish { device, ending }),
        3 => (node.clone(), prop::bool::ANY).prop_map(|(node, keeps)| Event::Hello { node, keeps }),
        1 => node.clone().prop_map(Event::Disconnect),
        1 => node.prop_map(Event::Remove),
        1 => (1..12u32).prop_map(Event::Pass),
    ]
}

fn devices(node: i64) -> Vec<DeviceInfo> {
    [vec![gpu()], vec![cpu()], vec![gpu(), cpu()]][node as usize - 1].clone()
}

fn suits(demand: &Demand, device: DeviceId) -> bool {
    let info = &devices(device.node.0)[device.index];
    demand.memory <= info.memory && demand.requirements.kind.is_none_or(|kind| kind == info.kind)
}

#[derive(Default)]
struct Model {
    /// Each job that has not ended, and its attempts so far.
    live: BTreeMap<JobId, (Demand, u32)>,
    running: BTreeMap<DeviceId, Attempt>,
    cancelled: BTreeSet<JobId>,
    online: BTreeSet<i64>,
    submitted: i64,
}

impl Model {
    fn apply(&mut self, lab: &mut Lab, event: Event) {
        match event {
            Event::Submit { priority, gib, gpu_only, retries } => {
                let wanted = asking(|devices| devices.kind = gpu_only.then_some(DeviceType::Gpu));
                let demand = Demand { priority, retries, memory: gib * GIB, ..wanted };
                self.submitted += 1;
                self.live.insert(JobId(self.submitted), (demand.clone(), 0));
                lab.scheduler.on_job(JobId(self.submitted), demand, Runs::default());
            }
            Event::Cancel(job) => self.cancelled.extend(lab.scheduler.on_cancel(JobId(job)).map(|_| JobId(job))),
            Event::Report { node, job, number, ending } => {
                let (node, attempt) = (NodeId(node), Attempt { job: JobId(job), number });
                let current = self.running.iter().any(|(device, &held)| (device.node, held) == (node, attempt));
                lab.scheduler.on_finished(node, attempt, ending);
                assert_eq!(lab.scheduler.actions.is_empty(), !current, "only the current attempt reports");
            }
            Event::Finish { device, ending } => {
                if let Some((device, &attempt)) = self.running.iter().nth(device) {
                    lab.scheduler.on_finished(device.node, attempt, ending);
                }
            }
            Event::Hello { node, keeps } => {
                let held = self.running.iter().filter(|(device, _)| keeps && device.node.0 == node);
                lab.connect(node, devices(node), &held.map(|(_, &attempt)| attempt).collect::<Vec<_>>());
                self.online.insert(node);
            }
            Event::Disconnect(node) | Event::Remove(node) => {
                let leave =
                    if matches!(event, Event::Remove(_)) { Scheduler::on_removed } else { Scheduler::on_disconnect };
                leave(&mut lab.scheduler, NodeId(node));
                self.online.remove(&node);
            }
            Event::Pass(seconds) => (0..seconds).for_each(|_| {
                lab.now += Duration::from_secs(1);
                lab.scheduler.on_tick(lab.now);
            }),
        }
    }

    fn observe(&mut self, action: Action) {
        match action {
            Action::Start { job, runs } => {
                let (device, rank) = (runs.device.unwrap(), |job, demand: &Demand| (-demand.priority, job));
                let first =
                    self.waiting().filter(|(_, demand)| suits(demand, device)).min_by_key(|&(job, d)| rank(job, d));
                assert_eq!(first.map(|(job, _)| job), Some(job), "the foremost job that suits the device starts");
                assert!(self.online.contains(&device.node.0) && !self.cancelled.contains(&job));
                let (demand, attempts) = self.live.get_mut(&job).unwrap();
                *attempts += 1;
                assert!(runs.attempts == *attempts && *attempts <= 1 + demand.retries + LOST_RUNS);
                assert_eq!(self.running.insert(device, Attempt { job, number: *attempts }), None, "overbooked");
            }
            Action::Requeue { job, .. } => self.running.retain(|_, attempt| attempt.job != job),
            Action::End { job, verdict } => {
                assert!(self.live.remove(&job).is_some(), "a job ends once");
                assert!(verdict != Verdict::Cancelled || self.cancelled.contains(&job));
                self.running.retain(|_, attempt| attempt.job != job);
            }
            Action::Disconnect(node) => _ = self.online.remove(&node.0),
            Action::Grant { .. } => panic!("no program asked"),
            Action::Stop { attempt, .. } => assert!(self.cancelled.contains(&attempt.job)),
        }
    }

    fn waiting(&self) -> impl Iterator<Item = (JobId, &Demand)> {
        let waiting = self.live.iter().filter(|&(&job, _)| self.running.values().all(|attempt| attempt.job != job));
        waiting.map(|(&job, (demand, _))| (job, demand))
    }

    fn check(&self, scheduler: &Scheduler) {
        assert_eq!(scheduler.jobs.keys().collect::<BTreeSet<_>>(), self.live.keys().collect(), "no job is lost");
        for (job, demand) in self.waiting() {
            assert!(scheduler.wait(job).is_some(), "every wait has a reason");
            for &node in &self.online {
                let mut all = (0..devices(node).len()).map(|index| DeviceId { node: NodeId(node), index });
                assert!(all.all(|id| self.running.contains_key(&id) || !suits(demand, id)), "a device idles");
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn invariants_hold(events in prop::collection::vec(event(), 0..120)) {
        let (mut lab, mut model) = (Lab::new([]), Model::default());
        for event in events {
            model.apply(&mut lab, event);
            lab.scheduler.decide().into_iter().for_each(|action| model.observe(action));
            model.check(&lab.scheduler);
        }
    }
}
