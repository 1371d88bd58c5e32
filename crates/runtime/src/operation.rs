//! Decides when an operation may be sent, and turns it into commands.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use oclave_link::{Argument, Command, Place, Range, Watch};

use crate::{
    Device, Event, Failure, Memory, Program, Sink, Source,
    device::{Awaited, Outgoing},
    event::Until,
    lock,
};

/// What an operation does. The caller has checked its places and arguments.
pub enum Work {
    Write {
        memory: Memory,
        place: Place,
        source: Arc<dyn Source>,
    },
    Read {
        memory: Memory,
        place: Place,
        sink: Arc<dyn Sink>,
    },
    Fill {
        memory: Memory,
        place: Place,
        pattern: Vec<u8>,
    },
    Copy {
        from: (Memory, Place),
        to: (Memory, Place),
    },
    /// The program must have been built on the queue's device.
    Launch {
        program: Program,
        kernel: u32,
        range: Range,
        arguments: Vec<Argument<Memory>>,
    },
    /// Brings memory to the queue's device before it is needed.
    Migrate(Vec<Memory>),
    Marker,
}

/// Work that has not been sent yet.
pub(crate) struct Operation {
    pub(crate) device: Device,
    pub(crate) event: Event,
    work: Work,
    watch: Watch,
    /// What it may still be held for.
    follows: Vec<Event>,
    /// What it fails with.
    needs: Vec<Event>,
    /// Where its queue learns of its failure.
    report: Arc<Mutex<Option<Failure>>>,
}

/// Held from finding an operation's memory in place until the operation is on its link.
static PLACEMENT: Mutex<()> = Mutex::new(());

/// Sends a new operation, or leaves it with the event that it must wait for.
pub(crate) fn start(operation: Operation) {
    let mut freed = VecDeque::new();
    operation.advance(&mut freed);
    resume(freed);
}

/// Looks again at operations whose event has moved on. They have waited already, so they go at once.
pub(crate) fn resume(mut freed: VecDeque<Operation>) {
    while let Some(operation) = freed.pop_front() {
        let device = operation.device.clone();
        operation.advance(&mut freed);
        device.hurry();
    }
}

impl Operation {
    pub(crate) fn new(
        device: Device,
        work: Work,
        watch: Watch,
        needs: &[Event],
        report: Arc<Mutex<Option<Failure>>>,
    ) -> Self {
        Self { device, event: Event::held(), work, watch, follows: needs.to_vec(), needs: needs.to_vec(), report }
    }

    pub(crate) fn follow(&mut self, earlier: &Event) {
        if !earlier.has_ended() {
            self.follows.push(earlier.clone());
        }
    }

    fn advance(mut self, freed: &mut VecDeque<Self>) {
        loop {
            while let Some(earlier) = self.follows.last().cloned() {
                let Some(free) = earlier.hold(self, Until::Ahead) else { return };
                self = free;
                self.follows.pop();
            }
            if self.needs.iter().any(Event::is_failing) {
                // It still takes its turn on the link, so that what follows it stays in order.
                self.work = Work::Marker;
                self.event.doom();
            }
            let placement = lock(&PLACEMENT);
            let obstacle = match self.obstacle() {
                Ok(None) => return self.send(placement, None, freed),
                Err(failure) => return self.send(placement, Some(failure), freed),
                Ok(Some(obstacle)) => obstacle,
            };
            drop(placement);
            let Some(free) = obstacle.hold(self, Until::Ended) else { return };
            self = free;
        }
    }

    /// A transfer to the host that must end first. Starts all those that the work's memory needs.
    fn obstacle(&self) -> Result<Option<Event>, Failure> {
        let mut obstacle = match &self.work {
            Work::Write { source, .. } => source.addresses().and_then(|addresses| self.device.reading_into(&addresses)),
            _ => None,
        };
        for (memory, usage) in self.work.memory() {
            obstacle = memory.bring_to(&self.device, usage)?.or(obstacle);
        }
        Ok(obstacle)
    }

    fn send(self, placement: impl Sized, failure: Option<Failure>, freed: &mut VecDeque<Self>) {
        let Self { device, event, mut work, watch, needs, report, .. } = self;
        let mut awaited = Awaited::new(event.clone());
        (awaited.needs, awaited.report) = (needs, Some(report));
        let outgoing = if failure.is_some() {
            event.doom();
            Outgoing::Command(Command::Marker)
        } else {
            for (memory, usage) in work.memory() {
                awaited.kept.push(memory.attachments());
                if usage != Usage::Read {
                    memory.change_on(&device);
                }
            }
            work.outgoing(&mut awaited)
        };
        awaited.failure = failure;
        let sent = device.push_awaited(outgoing, watch, awaited);
        // The last handle to some memory may go with the work, and its owner's code must not run under the lock.
        drop(placement);
        drop(work);
        match sent {
            Ok(request) => event.mark_sent(&device, request, freed),
            Err(refused) => refused.settle(freed),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Usage {
    Read,
    Change,
    /// Every byte is written, so the old ones need not come.
    Replace,
}

impl Work {
    fn memory(&self) -> impl Iterator<Item = (&Memory, Usage)> {
        let written = |memory: &Memory, place| if memory.is_covered_by(place) { Usage::Replace } else { Usage::Change };
        let (mut pair, mut arguments, mut moved) = ([None, None], &[][..], &[][..]);
        match self {
            Self::Write { memory, place, .. } | Self::Fill { memory, place, .. } => {
                pair[0] = Some((memory, written(memory, *place)));
            }
            Self::Read { memory, .. } => pair[0] = Some((memory, Usage::Read)),
            Self::Copy { from, to } => pair = [Some((&from.0, Usage::Read)), Some((&to.0, written(&to.0, to.1)))],
            Self::Launch { arguments: given, .. } => arguments = given,
            Self::Migrate(memory) => moved = memory,
            Self::Marker => {}
        }
        let arguments = arguments.iter().filter_map(|argument| match argument {
            Argument::Memory { memory, written } => Some((memory, if *written { Usage::Change } else { Usage::Read })),
            _ => None,
        });
        pair.into_iter().flatten().chain(arguments).chain(moved.iter().map(|memory| (memory, Usage::Read)))
    }

    /// Its handles stay here, so that their release cannot overtake it.
    fn outgoing(&mut self, awaited: &mut Awaited) -> Outgoing {
        Outgoing::Command(match self {
            Self::Write { memory, place, source } => {
                let (id, place) = memory.locate(*place);
                return Outgoing::Write(id, place, Arc::clone(source));
            }
            Self::Read { memory, place, sink } => {
                let (id, place) = memory.locate(*place);
                awaited.receive(place, Arc::clone(sink));
                return Outgoing::Read(id, place);
            }
            Self::Fill { memory, place, pattern } => {
                let (memory, place) = memory.locate(*place);
                Command::Fill { memory, place, pattern: std::mem::take(pattern) }
            }
            Self::Copy { from, to } => Command::Copy { from: from.0.locate(from.1), to: to.0.locate(to.1) },
            Self::Launch { program, kernel, range, arguments } => {
                let arguments = arguments.iter().map(|argument| argument.clone().map(|memory| memory.id())).collect();
                Command::Launch { program: program.id(), kernel: *kernel, range: *range, arguments }
            }
            Self::Migrate(_) | Self::Marker => Command::Marker,
        })
    }
}
