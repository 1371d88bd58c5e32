use std::{
    io::{self, Write},
    ops::Range,
    sync::{Arc, MutexGuard, PoisonError},
};

use oclave_link::{Command, MemoryId, PIECE_BYTES, Place, Request, Sender, Watch};

use super::{Awaited, Device, State, TICK};
use crate::{Event, Source, lock, now};

/// So many commands are worth a system call, and keep the device busy while more are gathered.
const BATCH: usize = 32;
/// A stream that nobody watches is still heard of this often, so that what it keeps is let go.
const WATCH_EVERY: u64 = 512;
/// A caller that is this many operations ahead of the device waits for it.
const BACKLOG: usize = 16_384;
/// A larger write may not fit into the socket at once.
const HEAVY: usize = 64 << 10;
/// Ticks with nothing to send before the sending thread parks.
const IDLE_TICKS: u32 = 50;
const PAUSE_TICKS: u32 = 5;

/// Transfers are cut into pieces only as they are sent.
pub(crate) enum Outgoing {
    Command(Command),
    Write(MemoryId, Place, Arc<dyn Source>),
    Read(MemoryId, Place),
}

impl Device {
    /// Gets the outbox on its way. What might fill the link, and so wait for a kernel, is left to the sending thread.
    pub fn flush(&self) {
        let is_heavy =
            |(outgoing, _): &(Outgoing, _)| matches!(outgoing, Outgoing::Write(_, place, _) if place.bytes() > HEAVY);
        let is_light = !self.state().outbox.iter().any(is_heavy);
        match self.0.sender.try_lock() {
            Ok(mut sender) if is_light => self.flush_to(&mut sender),
            _ => self.hurry(),
        }
    }

    /// Sends all that is in the outbox, and blocks while the link is full.
    pub(super) fn send_all(&self) {
        self.flush_to(&mut lock(&self.0.sender));
    }

    /// Adds a command whose end does not matter. A lost link drops it.
    pub(crate) fn push(&self, command: Command) {
        let mut state = self.state();
        if !state.lost {
            self.append(&mut state, Outgoing::Command(command), Watch::Nothing);
        }
    }

    /// Gives the number of the last request. A lost link gives `awaited` back, failed.
    pub(crate) fn push_awaited(
        &self,
        outgoing: Outgoing,
        watch: Watch,
        mut awaited: Awaited,
    ) -> Result<u64, Box<Awaited>> {
        let mut state = self.state();
        if state.lost {
            awaited.failure = self.check().err();
            return Err(Box::new(awaited));
        }
        let overdue = state.pushed - state.watched >= WATCH_EVERY;
        self.append(&mut state, outgoing, if overdue { watch.max(Watch::End) } else { watch });
        awaited.last = state.pushed;
        awaited.sent_at = (watch == Watch::Times).then(now);
        state.reads += usize::from(awaited.incoming.is_some());
        state.awaited.push_back(awaited);
        Ok(state.pushed)
    }

    /// Makes sure that the end of a request will be heard of.
    pub(crate) fn watch(&self, request: u64) {
        let mut state = self.state();
        if state.watched >= request || state.lost {
            return;
        }
        match state.outbox.last_mut() {
            Some((_, watch)) => *watch = Watch::End,
            None => self.append(&mut state, Outgoing::Command(Command::Marker), Watch::End),
        }
        state.watched = state.pushed;
    }

    /// Has the sending thread flush at once; for callers that must not block.
    pub(crate) fn hurry(&self) {
        let mut state = self.state();
        if !state.outbox.is_empty() {
            self.hurry_in(&mut state);
        }
    }

    /// Called after each new operation, under no lock: sends a full batch, and bounds the backlog.
    pub(crate) fn keep_pace(&self) {
        let state = self.state();
        let full = state.outbox.len() >= BATCH && !state.hurried;
        let overtaken = state.awaited.len().checked_sub(BACKLOG).map(|_| state.awaited[BACKLOG / 2].event.clone());
        drop(state);
        if let Some(event) = overtaken {
            // Its result is for its owner.
            self.wait_until(|| event.has_ended());
        } else if full {
            self.flush();
        }
    }

    /// The last unfinished read whose bytes go to some of these addresses.
    pub(crate) fn reading_into(&self, addresses: &Range<usize>) -> Option<Event> {
        let state = self.state();
        let reads = state.awaited.iter().rev().filter_map(|awaited| Some((awaited, &awaited.incoming.as_ref()?.0)));
        let overlaps = |other: Range<usize>| other.start < addresses.end && addresses.start < other.end;
        let (read, _) = reads.take(state.reads).find(|(_, sink)| sink.addresses().is_some_and(overlaps))?;
        Some(read.event.clone())
    }

    /// The sending thread. It ticks while the link is in use, since waking it would cost each caller more.
    pub(super) fn keep_sending(self) {
        let mut idle_ticks = IDLE_TICKS;
        loop {
            let mut state = self.state();
            let before = state.pushed;
            state.sender_parked = idle_ticks >= IDLE_TICKS && state.outbox.is_empty();
            let parked = |state: &mut State| state.sender_parked && !state.lost;
            state = self.0.has_output.wait_while(state, parked).unwrap_or_else(PoisonError::into_inner);
            let calm = |state: &mut State| !state.hurried;
            (state, _) =
                self.0.has_output.wait_timeout_while(state, TICK, calm).unwrap_or_else(PoisonError::into_inner);
            if state.lost {
                return;
            }
            idle_ticks = if state.pushed == before { idle_ticks + 1 } else { 0 };
            // A stream that has paused is heard of to its end, so that what it keeps is let go.
            let paused = state.awaited.back().map(|awaited| awaited.last).filter(|_| idle_ticks == PAUSE_TICKS);
            let has_output = state.hurried || !state.outbox.is_empty() || paused.is_some();
            drop(state);
            paused.into_iter().for_each(|last| self.watch(last));
            if has_output {
                self.send_all();
            }
        }
    }

    fn append(&self, state: &mut State, outgoing: Outgoing, watch: Watch) {
        state.pushed += match &outgoing {
            Outgoing::Command(_) => 1,
            Outgoing::Write(_, place, _) | Outgoing::Read(_, place) => place.pieces(PIECE_BYTES).count() as u64,
        };
        if watch != Watch::Nothing {
            state.watched = state.pushed;
        }
        state.outbox.push((outgoing, watch));
        if std::mem::take(&mut state.sender_parked) {
            self.0.has_output.notify_one();
        }
    }

    fn hurry_in(&self, state: &mut MutexGuard<State>) {
        if !std::mem::replace(&mut state.hurried, true) {
            self.0.has_output.notify_one();
        }
    }

    fn flush_to(&self, sender: &mut Sender) {
        let mut state = self.state();
        state.hurried = false;
        let outbox = std::mem::take(&mut state.outbox);
        drop(state);
        let written = outbox.into_iter().try_for_each(|(outgoing, watch)| outgoing.write_to(sender, watch));
        if let Err(error) = written.and_then(|()| sender.flush()) {
            self.close(&error.to_string());
        }
    }
}

impl Outgoing {
    fn write_to(self, sender: &mut Sender, watch: Watch) -> io::Result<()> {
        let (memory, place, source) = match self {
            Self::Command(command) => return sender.send(&Request { command, watch }, 0),
            Self::Write(memory, place, source) => (memory, place, Some(source)),
            Self::Read(memory, place) => (memory, place, None),
        };
        let mut range = 0..0;
        for piece in place.pieces(PIECE_BYTES) {
            range = range.end..range.end + piece.bytes();
            // The last piece tells of the end, and with the first of the times.
            let telling = range.end == place.bytes() || (range.start == 0 && watch == Watch::Times);
            let watch = if telling { watch } else { Watch::Nothing };
            if let Some(source) = &source {
                sender.send(&Request { command: Command::Write(memory, piece), watch }, range.len())?;
                source.emit(range.clone(), sender)?;
            } else {
                sender.send(&Request { command: Command::Read(memory, piece), watch }, 0)?;
            }
        }
        Ok(())
    }
}
