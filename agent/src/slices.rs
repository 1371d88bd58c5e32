//! Programs' slices. One lives as long as a tether, a silent connection from its holder; each of its links
//! gets a worker.

mod door;

use std::{
    collections::HashMap,
    os::fd::{AsFd, OwnedFd},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use bytes::Bytes;
use itertools::Itertools;
use oclave_link::{Identity, Lane, Socket};
use oclave_protocol::{
    SliceId, Span,
    control::{FromAgent, SliceLoad, SliceOrder, TETHER_TIME},
};
use tokio::{sync::watch, time::sleep};

pub use self::door::{Door, answer_relay};
use crate::{
    channel::{Channel, Order},
    devices::Gauge,
    lock,
    node::Node,
    workers::Death,
};

/// A slice's workers at one time; each process of its program has one.
const MOST_LINKS: usize = 64;

#[derive(Default)]
pub struct Slices(Mutex<HashMap<SliceId, Arc<Slice>>>);

struct Slice {
    order: SliceOrder,
    identity: Identity,
    gauge: Arc<Gauge>,
    arriving: Mutex<Vec<(Lane, OwnedFd)>>,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    started: bool,
    tethers: usize,
    /// Links that are being served, or are waiting for a worker.
    links: usize,
    workers: Vec<Arc<Channel>>,
    /// Why it has ended.
    ended: Option<String>,
}

impl Slices {
    pub fn open(&self, node: &Arc<Node>, order: SliceOrder) {
        let id = order.id;
        if self.get(id).is_some() {
            return;
        }
        let identity = match Identity::generate() {
            Ok(identity) => identity,
            Err(error) => {
                return node.tell(FromAgent::Ended { slice: id, reason: format!("its node made no key: {error}") });
            }
        };
        let certificate = identity.certificate.clone().into();
        let state = watch::Sender::new(State { started: order.started, ..State::default() });
        let slice = Arc::new(Slice { order, identity, gauge: Arc::default(), arriving: Mutex::default(), state });
        lock(&self.0).insert(id, Arc::clone(&slice));
        node.tell(FromAgent::Opened { slice: id, certificate });

        let node = Arc::clone(node);
        tokio::spawn(async move {
            let reason = slice.live().await;
            lock(&node.slices.0).remove(&id);
            node.tell(FromAgent::Ended { slice: id, reason });
        });
    }

    pub fn start(&self, id: SliceId) {
        let Some(slice) = self.get(id) else { return };
        slice.state.send_modify(|state| {
            if !std::mem::replace(&mut state.started, true) {
                state.workers.iter().for_each(|worker| start(worker));
            }
        });
    }

    pub fn end(&self, node: &Node, id: SliceId, reason: String) {
        match self.get(id) {
            Some(slice) => slice.end(reason),
            None => node.tell(FromAgent::Ended { slice: id, reason }),
        }
    }

    /// Each with its certificate.
    pub fn list(&self) -> Vec<(SliceOrder, Bytes)> {
        let listed = |slice: &Arc<Slice>| {
            let order = SliceOrder { started: slice.state.borrow().started, ..slice.order.clone() };
            (order, slice.identity.certificate.clone().into())
        };
        lock(&self.0).values().map(listed).collect()
    }

    pub fn loads(&self) -> Vec<SliceLoad> {
        let load = |(&id, slice): (_, &Arc<Slice>)| {
            let usage = slice.gauge.usage();
            SliceLoad { id, memory: usage.memory, sent: usage.read, received: usage.written }
        };
        lock(&self.0).iter().map(load).collect()
    }

    fn get(&self, id: SliceId) -> Option<Arc<Slice>> {
        lock(&self.0).get(&id).cloned()
    }
}

impl Slice {
    /// Returns why it has ended, once its workers are gone.
    async fn live(&self) -> String {
        let untethered = async {
            tokio::select! {
                () = self.until(|state| state.tethers > 0) => self.until(|state| state.tethers == 0).await,
                () = sleep(TETHER_TIME) => return self.end("its program never connected".to_owned()),
            }
            self.end("its program exited or lost its network".to_owned());
        };
        let overdue = async {
            let limit = self.order.timeout.unwrap_or(Duration::MAX);
            self.until(|state| state.started).await;
            sleep(limit).await;
            self.end(format!("it ran past its time limit of {}", Span(limit)));
        };
        tokio::select! {
            () = untethered => {}
            () = overdue, if self.order.timeout.is_some() => {}
            () = self.until(|state| state.ended.is_some()) => {}
        }
        self.until(|state| state.links == 0).await;
        self.state.borrow().ended.clone().unwrap_or_default()
    }

    async fn until(&self, holds: impl FnMut(&State) -> bool) {
        // The sender is here, so it cannot fail.
        let _ = self.state.subscribe().wait_for(holds).await;
    }

    fn end(&self, reason: String) {
        self.state.send_modify(|state| {
            state.ended.get_or_insert(reason);
            state.workers.iter().for_each(|worker| worker.close());
        });
    }

    /// Holds the slice until `lost`, or until it ends.
    async fn tether(&self, lost: impl Future) {
        self.state.send_modify(|state| state.tethers += 1);
        tokio::select! {
            _ = lost => {}
            () = self.until(|state| state.ended.is_some() && state.links == 0) => {}
        }
        self.state.send_modify(|state| state.tethers -= 1);
    }

    /// Keeps a link's connections until all have come.
    fn add_lane(self: Arc<Self>, node: Arc<Node>, lane: Lane, socket: OwnedFd) {
        let mut arriving = lock(&self.arriving);
        // Those of a link that never came whole give way in time.
        if arriving.len() == MOST_LINKS {
            arriving.remove(0);
        }
        arriving.push((lane, socket));
        let is_sibling = |other: &Lane| (other.link, other.of) == (lane.link, lane.of);
        if arriving.iter().filter(|(other, _)| is_sibling(other)).count() == usize::from(lane.of) {
            let lanes = arriving.extract_if(.., |(other, _)| is_sibling(other)).sorted_by_key(|(lane, _)| lane.number);
            Arc::clone(&self).link(node, Socket::with_lanes(lanes.map(|(_, socket)| socket).collect()));
        }
    }

    /// Hands a link to a fresh worker.
    fn link(self: Arc<Self>, node: Arc<Node>, socket: Socket) {
        let admitted = self.state.send_if_modified(|state| {
            let admitted = state.ended.is_none() && state.links < MOST_LINKS;
            state.links += usize::from(admitted);
            admitted
        });
        if admitted {
            thread::spawn(move || {
                // The program learns of a failure when its link closes, so the portal is told the reason first.
                if let Some(reason) = self.serve(&node, &socket) {
                    node.tell(FromAgent::WorkerFailed { slice: self.order.id, reason });
                }
                socket.shut_down();
                self.state.send_modify(|state| state.links -= 1);
            });
        }
    }

    /// Returns when the worker is gone, with what went wrong if anything did.
    fn serve(&self, node: &Node, socket: &Socket) -> Option<String> {
        let SliceOrder { device, user, ref pass, memory, .. } = self.order;
        let mut worker = match node.workers.fresh(device, user) {
            Ok(worker) => worker,
            Err(error) => return Some(format!("no worker starts: {error:#}")),
        };
        worker.process.tap.feed(&self.gauge);
        let channel = Arc::clone(&worker.process.channel);
        let (identity, lanes) = (self.identity.clone(), socket.lanes().collect_vec());
        let order = Order::Serve { identity, pass: pass.clone(), memory_limit: memory, lanes: lanes.len() };
        // If it has died, the wait for its reports says how.
        let _ = channel.send_with_files(&order, &lanes.iter().map(AsFd::as_fd).collect_vec());
        self.state.send_modify(|state| {
            match (&state.ended, state.started) {
                (Some(_), _) => channel.close(),
                (None, true) => start(&channel),
                (None, false) => {}
            }
            state.workers.push(Arc::clone(&channel));
        });

        let death = std::iter::repeat_with(|| worker.process.next(None)).find_map(Result::err)?;
        self.state.send_modify(|state| state.workers.retain(|worker| !Arc::ptr_eq(worker, &channel)));
        match death {
            _ if self.state.borrow().ended.is_some() => None,
            Death::Ended => None,
            Death::Crashed(cause) => Some(format!("its worker crashed, most likely in a kernel: {cause}")),
            death => Some(format!("its worker stopped: {death}")),
        }
    }
}

fn start(worker: &Channel) {
    // It is sent once, and is far too small to block. A worker that has died needs no start.
    let _ = worker.send(&Order::Start);
}
