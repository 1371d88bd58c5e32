use std::{
    collections::VecDeque,
    io::{self, Read},
    sync::{MutexGuard, PoisonError},
    thread,
    time::Duration,
};

use oclave_link::{Notice, ProgramId, Receiver, Spinner};

use super::{Awaited, Device, State, TICK};
use crate::{Failure, lock, now, operation};

/// How soon the receiving thread notices that callers have taken over, and stops waking beside them.
const LONG_TICK: Duration = Duration::from_millis(50);

impl Device {
    /// Flushes, then receives until `done` holds or the link is lost. `done` must take no lock.
    pub(crate) fn wait_until(&self, done: impl Fn() -> bool) {
        self.send_all();
        let mut state = self.state();
        while !done() && !state.lost {
            if state.receiving {
                state.sleepers += 1;
                state = self.0.has_news.wait(state).unwrap_or_else(PoisonError::into_inner);
                state.sleepers -= 1;
            } else {
                state.caller_received = true;
                let mut spinner = Spinner::default();
                state = self.take_turn(state, |receiver| {
                    while !done() {
                        if self.receive_one(receiver)? {
                            spinner = Spinner::default();
                        } else if !spinner.spin() {
                            self.0.socket.wait_readable(None);
                        }
                    }
                    // What came with the answer is no longer in the socket, where the receiving thread would see it.
                    while receiver.has_unread() && self.receive_one(receiver)? {}
                    Ok(())
                });
            }
        }
    }

    /// Waits for all that has been sent.
    pub fn drain(&self) {
        let last = self.state().awaited.back().map(|awaited| (awaited.event.clone(), awaited.last));
        if let Some((event, request)) = last {
            self.watch(request);
            self.wait_until(|| event.has_ended());
        }
    }

    /// Has the outbox sent, and takes what has come unless another thread is doing so.
    pub(crate) fn poll(&self) {
        self.hurry();
        drop(self.take_what_has_come(self.state()));
        // Whoever polls in a loop must leave a core to the threads that it waits for.
        thread::yield_now();
    }

    /// The receiving thread, which moves callbacks, polled events and `printf` on when nobody waits.
    pub(super) fn keep_receiving(self) {
        loop {
            let mut state = self.state();
            let relieved = std::mem::take(&mut state.caller_received) || state.receiving;
            state = self.take_what_has_come(state);
            if state.lost {
                return;
            }
            drop(state);
            if relieved { thread::sleep(TICK) } else { self.0.socket.wait_readable(Some(LONG_TICK)) }
        }
    }

    fn take_what_has_come<'a>(&'a self, state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        if state.receiving || state.lost {
            return state;
        }
        self.take_turn(state, |receiver| {
            while self.receive_one(receiver)? {}
            Ok(())
        })
    }

    fn take_turn<'a>(
        &'a self,
        mut state: MutexGuard<'a, State>,
        receive: impl FnOnce(&mut Receiver) -> io::Result<()>,
    ) -> MutexGuard<'a, State> {
        state.receiving = true;
        drop(state);
        let received = receive(&mut lock(&self.0.receiver));
        if let Err(error) = received {
            self.fail_all(&error);
        }
        let mut state = self.state();
        state.receiving = false;
        self.wake_sleepers(&state);
        state
    }

    /// Handles a notice, if one has come.
    fn receive_one(&self, receiver: &mut Receiver) -> io::Result<bool> {
        let Some((notice, payload)) = receiver.try_receive()? else { return Ok(false) };
        match notice {
            Notice::Done { through } => self.retire(through)?,
            Notice::Failed { request, status } => {
                self.state().awaiting(request)?.failure.get_or_insert(Failure::Status(status));
            }
            Notice::Timed { request, start, end } => {
                self.state().awaiting(request)?.ran.get_or_insert(start..end).end = end;
            }
            Notice::Data { request } => {
                let mut state = self.state();
                let (sink, missing) = state.awaiting(request)?.incoming.as_mut().ok_or_else(unasked)?;
                let (sink, range) = (sink.clone(), missing.start..missing.start + payload);
                missing.start = Some(range.end).filter(|&end| end <= missing.end).ok_or_else(unasked)?;
                drop(state);
                sink.fill(range, receiver)?;
            }
            Notice::Printed => {
                let mut text = Vec::new();
                receiver.read_to_end(&mut text)?;
                self.0.observer.printed(&text);
            }
            Notice::Built(program, _) | Notice::Binary(program, _) => self.answer(program, notice)?,
        }
        Ok(true)
    }

    fn answer(&self, program: ProgramId, notice: Notice) -> io::Result<()> {
        let mut state = self.state();
        let question = state.questions.iter().position(|(asked, _)| *asked == program).ok_or_else(unasked)?;
        state.questions.remove(question).1.get_or_init(|| notice);
        self.wake_sleepers(&state);
        Ok(())
    }

    fn retire(&self, through: u64) -> io::Result<()> {
        let mut state = self.state();
        let count = state.awaited.partition_point(|awaited| awaited.last <= through);
        let incomplete = |awaited: &Awaited| awaited.incoming.as_ref().is_some_and(|(_, missing)| !missing.is_empty());
        if state.awaited.range(..count).any(|awaited| awaited.failure.is_none() && incomplete(awaited)) {
            return Err(io::Error::other("the worker ended a read without its bytes"));
        }
        let ended: Vec<_> = state.awaited.drain(..count).collect();
        let mut times = Vec::new();
        for awaited in &ended {
            state.reads -= usize::from(awaited.incoming.is_some());
            if let Some(sent) = awaited.sent_at {
                let ran = match awaited.ran.clone() {
                    Some(ran) => state.clock.translate(ran, sent, now()),
                    None => state.clock.untimed(sent),
                };
                times.push((&awaited.event, sent, ran));
            }
        }
        drop(state);
        times.into_iter().for_each(|(event, sent, ran)| event.set_times(sent, ran.start, ran.end));
        self.settle(ended);
        Ok(())
    }

    fn fail_all(&self, error: &io::Error) {
        let failure = self.close(&error.to_string());
        if let Failure::Lost(reason) = &failure {
            self.0.observer.lost(reason);
        }
        // Once its write has failed, a source's bytes may be gone: so no send may be under way.
        let sender = lock(&self.0.sender);
        let mut state = self.state();
        (state.lost, state.reads) = (true, 0);
        let (mut ended, unsent) = (std::mem::take(&mut state.awaited), std::mem::take(&mut state.outbox));
        drop((state, sender));
        drop(unsent);
        self.0.has_output.notify_one();
        ended.iter_mut().for_each(|awaited| awaited.failure = Some(failure.clone()));
        self.settle(ended);
    }

    fn settle(&self, ended: impl IntoIterator<Item = Awaited>) {
        let mut freed = VecDeque::new();
        ended.into_iter().for_each(|awaited| awaited.settle(&mut freed));
        operation::resume(freed);
        self.wake_sleepers(&self.state());
    }

    fn wake_sleepers(&self, state: &State) {
        if state.sleepers > 0 {
            self.0.has_news.notify_all();
        }
    }
}

impl State {
    /// The operation that a request belongs to.
    fn awaiting(&mut self, request: u64) -> io::Result<&mut Awaited> {
        let index = self.awaited.partition_point(|awaited| awaited.last < request);
        self.awaited.get_mut(index).ok_or_else(unasked)
    }
}

fn unasked() -> io::Error {
    io::Error::other("the worker sent something that nobody asked for")
}
