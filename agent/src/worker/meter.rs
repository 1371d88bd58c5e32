use std::{sync::Mutex, time::Instant};

use crate::{channel::Usage, lock};

/// What a worker's device has done, kept by the thread that serves it and read by the one that reports.
#[derive(Default)]
pub struct Meter(Mutex<Readings>);

#[derive(Default)]
struct Readings {
    usage: Usage,
    busy_since: Option<Instant>,
}

impl Meter {
    pub fn update(&self, change: impl FnOnce(&mut Usage)) {
        change(&mut lock(&self.0).usage);
    }

    pub fn set_busy(&self, busy: bool) {
        let readings = &mut *lock(&self.0);
        if busy {
            readings.busy_since.get_or_insert_with(Instant::now);
        } else if let Some(since) = readings.busy_since.take() {
            readings.usage.busy += since.elapsed();
        }
    }

    pub fn usage(&self) -> Usage {
        let Readings { usage, busy_since } = *lock(&self.0);
        Usage { busy: usage.busy + busy_since.map(|since| since.elapsed()).unwrap_or_default(), ..usage }
    }
}
