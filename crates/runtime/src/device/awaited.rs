use std::{
    collections::VecDeque,
    ops::Range,
    sync::{Arc, Mutex},
};

use oclave_link::Place;

use crate::{Event, Failure, Sink, lock, memory::Attachments, operation::Operation};

/// An operation that is on a link.
pub(crate) struct Awaited {
    pub(crate) event: Event,
    /// It fails if one of these does.
    pub(crate) needs: Vec<Event>,
    pub(crate) failure: Option<Failure>,
    /// Where its queue learns of its failure.
    pub(crate) report: Option<Arc<Mutex<Option<Failure>>>>,
    /// What must outlive it.
    pub(crate) kept: Vec<Arc<Attachments>>,

    /// The number of its last request.
    pub(super) last: u64,
    /// For a read: where the bytes go, and which are still to come.
    pub(super) incoming: Option<(Arc<dyn Sink>, Range<usize>)>,
    /// When it was sent, if its times are wanted.
    pub(super) sent_at: Option<u64>,
    /// When it ran, by the device's clock.
    pub(super) ran: Option<Range<u64>>,
}

impl Awaited {
    pub(crate) fn new(event: Event) -> Self {
        let (needs, kept) = (Vec::new(), Vec::new());
        Self { event, needs, failure: None, report: None, kept, last: 0, incoming: None, sent_at: None, ran: None }
    }

    pub(crate) fn receive(&mut self, place: Place, sink: Arc<dyn Sink>) {
        self.incoming = Some((sink, 0..place.bytes()));
    }

    /// Must run under no lock: it drops what the operation kept, then calls the event's callbacks.
    pub(crate) fn settle(self, freed: &mut VecDeque<Operation>) {
        let Self { event, needs, failure, report, kept, incoming, .. } = self;
        drop((kept, incoming));
        let abandoned = needs.iter().any(|needed| matches!(needed.result(), Some(Err(_))));
        if let Some((failure, report)) = failure.as_ref().zip(report) {
            lock(&report).get_or_insert_with(|| failure.clone());
        }
        event.settle(failure.or(abandoned.then_some(Failure::Dependency)).map_or(Ok(()), Err), freed);
    }
}
