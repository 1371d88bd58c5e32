use proptest::{prelude::*, test_runner::RngSeed};

use super::{any, *};
use crate::scheduler::{Claim, DeviceId, Request, Turn};

/// Turn 3 has the slices 30, 31 and so on.
fn request(turn: i64, count: i64, demand: Demand) -> Request {
    let slices = (0..count).map(|index| SliceId(10 * turn + index)).collect();
    Request { turn: Turn(turn), slices, demand, device: None }
}

fn exclusive() -> Demand {
    asking(|devices| devices.exclusive = true)
}

fn capped(gib: u64) -> Demand {
    asking(|devices| devices.memory = Some(Size(gib * GIB)))
}

impl Lab {
    fn ask(&mut self, turn: i64, count: i64, demand: Demand) -> Vec<String> {
        self.scheduler.on_request(request(turn, count, demand));
        self.decide()
    }

    fn release(&mut self, slice: i64) -> Vec<String> {
        self.devices().into_iter().for_each(|device| self.scheduler.on_released(SliceId(slice), device));
        self.decide()
    }

    fn devices(&self) -> Vec<DeviceId> {
        self.scheduler.ranked(&request(i64::MAX / 100, 1, any())).into_iter().map(|(device, _)| device).collect()
    }

    fn why(&self, turn: i64) -> String {
        self.scheduler.hindrance(self.scheduler.request(Turn(turn)).unwrap()).unwrap().unwrap().to_string()
    }
}

#[test]
fn a_free_device_comes_before_a_faster_one() {
    let mut lab = Lab::new([vec![cpu()], vec![gpu()]]);
    assert_eq!(lab.ask(1, 1, any()), ["slice 10 on n2/0"]);
    assert_eq!(lab.ask(2, 1, any()), ["slice 20 on n1/0"]);
    assert_eq!(lab.ask(3, 1, any()), ["slice 30 on n2/0"]);
}

#[test]
fn programs_and_a_job_share_a_device_within_its_memory() {
    let mut lab = Lab::new([vec![gpu()]]);
    assert_eq!(lab.ask(1, 1, capped(3)), ["slice 10 on n1/0"]);
    assert_eq!(lab.submit(2, sized(3 * GIB, GIB)), ["2 on n1/0"]);
    assert!(lab.ask(3, 1, capped(3)).is_empty());
    assert_eq!(lab.why(3), "n1/0 has only 2.0 GiB of memory left");
    assert_eq!(lab.finish(2, Ending::Succeeded), ["2 Succeeded", "slice 30 on n1/0"]);
    lab.scheduler.on_claim(SliceId(99), lab.devices()[0], Claim { memory: GIB, exclusive: false });
    assert!(lab.submit(4, sized(2 * GIB, GIB)).is_empty());
    assert_eq!(lab.release(99), ["4 on n1/0"]);
}

#[test]
fn exclusive_jobs_and_programs_take_their_turns() {
    let mut lab = Lab::new([vec![gpu()]]);
    lab.ask(1, 1, any());
    assert!(lab.ask(2, 1, exclusive()).is_empty() && lab.submit(3, exclusive()).is_empty());
    assert!(lab.ask(4, 1, any()).is_empty());
    assert_eq!(lab.why(2), "n1/0 is in use, and is wanted exclusively");
    assert_eq!(lab.why(4), "n1/0 goes first to someone who has waited longer");
    assert_eq!(lab.release(10), ["slice 20 on n1/0"]);
    assert_eq!(lab.why(4), "n1/0 is in exclusive use");
    assert_eq!(lab.release(20), ["3 on n1/0"]);
    assert_eq!(lab.finish(3, Ending::Succeeded), ["3 Succeeded", "slice 40 on n1/0"]);
}

#[test]
fn several_devices_are_granted_at_once_and_only_so_many_are_kept() {
    let mut lab = Lab::new([vec![gpu(), gpu(), cpu()]]);
    lab.ask(1, 2, any());
    assert!(lab.ask(2, 2, exclusive()).is_empty());
    assert_eq!(lab.why(2), "1 of 2 devices are ready; n1/0 is in use, and is wanted exclusively");
    assert_eq!(lab.submit(3, any()), ["3 on n1/1"]);
    assert_eq!(lab.release(10), ["slice 20 on n1/0", "slice 21 on n1/2"]);
}

#[test]
fn what_no_known_device_could_meet_is_refused() {
    let lab = Lab::new([vec![gpu()]]);
    for (count, demand, why) in [
        (2, any(), "2 devices were asked for, but only 1 can serve"),
        (1, capped(9), "devices.memory asks for 9.0 GiB"),
        (1, asking(|devices| devices.kind = Some(DeviceType::Cpu)), "no device is of type cpu"),
    ] {
        let refusal = lab.scheduler.hindrance(&request(1, count, demand)).unwrap_err();
        assert!(refusal.starts_with(why), "{refusal}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

    /// No device is ever overbooked, and when all who hold one leave, all who wait are served.
    #[test]
    fn nobody_is_overbooked_or_left_waiting(
        arrivals in prop::collection::vec((0..4i64, 0..8u64, prop::bool::weighted(0.3), prop::bool::ANY), 1..30),
    ) {
        let mut lab = Lab::new([vec![gpu(), cpu()], vec![gpu()]]);
        let leave = |lab: &mut Lab| {
            let devices = lab.devices();
            let slice = devices.iter().flat_map(|&device| lab.scheduler.programs(device)).map(|it| it.0).min();
            let job = devices.iter().flat_map(|&device| lab.scheduler.tenants(device)).map(|it| it.job).min();
            job.map(|job| lab.finish(job.0, Ending::Succeeded)).or_else(|| slice.map(|slice| lab.release(slice.0)))
        };
        for (turn, &(count, gib, exclusive, one_leaves)) in (1..).zip(&arrivals) {
            let mut demand = capped(gib);
            demand.requirements.exclusive = exclusive;
            if count == 0 { lab.submit(turn, demand) } else { lab.ask(turn, count, demand) };
            if one_leaves {
                leave(&mut lab);
            }
            for device in lab.devices() {
                let claims: Vec<_> = lab.scheduler.claims(device).collect();
                let memory = lab.scheduler.nodes[&device.node].profile.devices[device.index].memory;
                prop_assert!(claims.iter().map(|claim| claim.memory).sum::<u64>() <= memory);
                prop_assert!(claims.len() == 1 || claims.iter().all(|claim| !claim.exclusive));
            }
        }
        while leave(&mut lab).is_some() {}
        prop_assert!(lab.scheduler.jobs.is_empty() && (1..30).all(|turn| lab.scheduler.request(Turn(turn)).is_none()));
    }
}
