//! The cluster as one program sees it. This runs inside other people's processes.

mod lease;
mod tether;
mod wish;

use std::{
    fmt::Display,
    io::{self, Write},
    thread,
    time::{Duration, Instant},
};

use oclave_protocol::api::{NewSlices, Offer, Slice, SliceState};

pub use self::{lease::Lease, wish::Wish};
use crate::{Client, Error};

/// An OpenCL loader lists devices as it starts, whether or not the program wants ours.
const FIRST_ANSWER: Duration = Duration::from_secs(3);
/// How long the portal holds an answer about a waiting slice.
const POLL: Duration = Duration::from_secs(2);
const ANSWER: Duration = Duration::from_secs(15);
const RESTART: Duration = Duration::from_secs(20);
const RESTART_PAUSE: Duration = Duration::from_millis(200);

/// The devices that a program may use.
pub struct Cluster {
    client: Client,
    wish: Wish,
    offers: Vec<Offer>,
    /// The slices that were granted up front, in the order of `offers`.
    granted: Vec<Lease>,
}

impl Cluster {
    /// For this process, with the settings of `oclave run` or `oclave env`. Only if those ask for a number of
    /// devices that nobody holds yet does it wait, and then it says why on standard error.
    pub fn from_environment() -> Result<Self, Error> {
        let say = |reason: &str| _ = writeln!(io::stderr(), "oclave: waiting: {reason}");
        Self::new(&Client::from_environment()?, Wish::from_environment()?, say)
    }

    /// If `wish` has a count of devices, waits for them all. `on_wait` hears each new reason.
    pub fn new(client: &Client, wish: Wish, on_wait: impl FnMut(&str)) -> Result<Self, Error> {
        let mut cluster = Self { client: client.within(ANSWER), wish, offers: Vec::new(), granted: Vec::new() };
        let quick = client.within(FIRST_ANSWER);
        let slices = if !cluster.wish.slices.is_empty() {
            cluster.wish.slices.iter().map(|&id| quick.slice(id, Duration::ZERO)).collect::<Result<_, _>>()?
        } else if cluster.wish.devices.count.is_some() {
            cluster.reserve(&quick, on_wait)?
        } else {
            cluster.offers = quick.offers(&cluster.wish.devices)?;
            return Ok(cluster);
        };
        let offers = quick.offers(&cluster.wish.devices)?;
        for slice in slices {
            let device = slice.device.clone().unwrap_or_else(|| "a device".into());
            let unusable = |cause: &dyn Display| Error::Slice(format!("cannot use {device}: {cause}"));
            let lease = Lease::new(cluster.client.clone(), slice).map_err(|error| unusable(&error))?;
            let offer = offers.iter().find(|offer| offer.id == lease.device());
            cluster.offers.push(offer.cloned().ok_or_else(|| unusable(&"its node is offline"))?);
            cluster.granted.push(lease);
        }
        Ok(cluster)
    }

    /// The best free one first.
    pub fn offers(&self) -> &[Offer] {
        &self.offers
    }

    /// The slices that were granted up front. They last at least as long as this does.
    pub fn granted(&self) -> &[Lease] {
        &self.granted
    }

    /// A slice of the device: the one granted up front while it lasts, or else a new one on standby.
    pub fn open(&self, offer: &Offer) -> Result<Lease, Error> {
        if let Some(lease) = self.granted.iter().find(|lease| lease.device() == offer.id && !lease.has_ended()) {
            return Ok(lease.clone());
        }
        let request = NewSlices { device: Some(offer.id.clone()), ..self.request() };
        // A node is away for a moment after the portal restarts.
        let slice = outlast(|| self.client.new_slices(&request))?.pop();
        Lease::new(self.client.clone(), slice.ok_or_else(|| Error::Slice(format!("{} was not granted", offer.id)))?)
    }

    fn request(&self) -> NewSlices {
        self.wish.clone().into()
    }

    fn reserve(&self, quick: &Client, mut on_wait: impl FnMut(&str)) -> Result<Vec<Slice>, Error> {
        let mut slices = quick.new_slices(&self.request())?;
        let mut told = None;
        while let Some(slice) = slices.iter_mut().find(|slice| slice.access.is_none() && slice.ended_at.is_none()) {
            tell(slice, &mut told, &mut on_wait);
            match outlast(|| self.client.slice(slice.id, POLL)) {
                // A portal that restarts forgets who waited.
                Err(error) if error.status() == Some(404) => {
                    slices = outlast(|| self.client.new_slices(&self.request()))?;
                }
                answer => *slice = answer?,
            }
        }
        Ok(slices)
    }
}

/// Repeats a call for as long as a restart of the portal takes.
fn outlast<T>(call: impl Fn() -> Result<T, Error>) -> Result<T, Error> {
    let deadline = Instant::now() + RESTART;
    loop {
        match call() {
            Err(error) if error.is_transient() && Instant::now() < deadline => thread::sleep(RESTART_PAUSE),
            answer => return answer,
        }
    }
}

/// Passes on why a slice waits, unless that was the last thing told.
fn tell(slice: &Slice, told: &mut Option<String>, on_wait: &mut impl FnMut(&str)) {
    if slice.state == SliceState::Waiting && slice.reason != *told {
        told.clone_from(&slice.reason);
        told.as_deref().map(on_wait);
    }
}
