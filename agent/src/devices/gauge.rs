use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use crate::channel::Usage;

/// Sums up what workers report: for a device, or for a slice.
#[derive(Default)]
pub struct Gauge {
    busy_nanoseconds: AtomicU64,
    memory: AtomicU64,
    written: AtomicU64,
    read: AtomicU64,
}

impl Gauge {
    pub fn usage(&self) -> Usage {
        Usage {
            busy: Duration::from_nanos(self.busy_nanoseconds.load(Relaxed)),
            memory: self.memory.load(Relaxed),
            written: self.written.load(Relaxed),
            read: self.read.load(Relaxed),
        }
    }

    /// The sums wrap, so that a worker's absurd figures are undone exactly when it goes.
    fn replace(&self, old: Usage, new: Usage) {
        let change = |sum: &AtomicU64, old: u64, new: u64| sum.fetch_add(new.wrapping_sub(old), Relaxed);
        change(&self.busy_nanoseconds, old.busy.as_nanos() as u64, new.busy.as_nanos() as u64);
        change(&self.memory, old.memory, new.memory);
        change(&self.written, old.written, new.written);
        change(&self.read, old.read, new.read);
    }
}

/// One worker's part in some gauges. Its memory leaves them when it is dropped.
#[derive(Default)]
pub struct Tap {
    gauges: Vec<Arc<Gauge>>,
    last: Usage,
}

impl Tap {
    pub fn feed(&mut self, gauge: &Arc<Gauge>) {
        gauge.replace(Usage::default(), self.last);
        self.gauges.push(Arc::clone(gauge));
    }

    pub fn record(&mut self, usage: Usage) {
        self.gauges.iter().for_each(|gauge| gauge.replace(self.last, usage));
        self.last = usage;
    }

    pub fn clear_memory(&mut self) {
        self.record(Usage { memory: 0, ..self.last });
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        self.clear_memory();
    }
}
