//! Buffers and images, and where their newest bytes are.

use std::{
    any::Any,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use oclave_link::{Allocation, Command, Image, MemoryId, Place, Watch};

use crate::{
    Collected, Device, Event, Failure, Source,
    device::{Awaited, Outgoing},
    fresh_id, lock,
    operation::Usage,
};

/// A buffer or an image that belongs to no device: it follows the operations that use it.
#[derive(Clone)]
pub struct Memory(Arc<Object>);

struct Object {
    id: MemoryId,
    allocation: Allocation,
    /// For a view, the memory whose bytes it shows.
    parent: Option<Memory>,
    created_on: Mutex<Vec<Device>>,
    /// A view uses its parent's.
    newest: Mutex<Newest>,
    has_views: AtomicBool,
    attachments: Arc<Attachments>,
}

/// All that an operation keeps of its memory once it is on a link, where a release can simply follow it.
pub(crate) struct Attachments {
    own: Mutex<Vec<Box<dyn Any + Send>>>,
    /// After `own`, so that a view's go first.
    _parent: Option<Arc<Self>>,
}

/// With no copy anywhere, the bytes are undefined.
#[derive(Default)]
struct Newest {
    devices: Vec<Device>,
    host: Option<Arc<dyn Source>>,
    /// The read that brings them from a device to the host, on their way to another device.
    fetch: Option<(Event, Arc<Collected>)>,
}

impl Memory {
    /// `contents` are taken when the first operation needs them.
    pub fn buffer(size: usize, contents: Option<Arc<dyn Source>>) -> Self {
        Self::new(Allocation::Buffer { size }, None, contents)
    }

    pub fn image(image: Image, contents: Option<Arc<dyn Source>>) -> Self {
        Self::new(Allocation::Image { image, parent: None }, None, contents)
    }

    pub fn sub_buffer(&self, offset: usize, size: usize) -> Self {
        Self::new(Allocation::SubBuffer { parent: self.id(), offset, size }, Some(self.clone()), None)
    }

    /// This buffer's bytes, seen as an image.
    pub fn as_image(&self, image: Image) -> Self {
        Self::new(Allocation::Image { image, parent: Some(self.id()) }, Some(self.clone()), None)
    }

    fn new(allocation: Allocation, parent: Option<Self>, host: Option<Arc<dyn Source>>) -> Self {
        parent.iter().for_each(|parent| parent.0.has_views.store(true, Relaxed));
        let attachments = Attachments { own: Mutex::default(), _parent: parent.as_ref().map(Self::attachments) };
        Self(Arc::new(Object {
            id: MemoryId(fresh_id()),
            allocation,
            parent,
            created_on: Mutex::default(),
            newest: Mutex::new(Newest { host, ..Newest::default() }),
            has_views: AtomicBool::new(false),
            attachments: Arc::new(attachments),
        }))
    }

    pub fn whole(&self) -> Place {
        self.0.allocation.whole()
    }

    /// Keeps `attachment` until no handle, view or unfinished operation uses this memory. The last
    /// attached is dropped first, on whichever thread lets go last; its `drop` must not wait for a device.
    pub fn attach(&self, attachment: impl Any + Send) {
        lock(&self.0.attachments.own).insert(0, Box::new(attachment));
    }

    pub(crate) fn attachments(&self) -> Arc<Attachments> {
        Arc::clone(&self.0.attachments)
    }

    pub(crate) fn id(&self) -> MemoryId {
        self.0.id
    }

    /// Transfers go to a sub-buffer's parent, which spares them the drivers' faults with sub-buffers.
    pub(crate) fn locate(&self, place: Place) -> (MemoryId, Place) {
        match self.0.allocation {
            Allocation::SubBuffer { parent, offset, .. } => (parent, place.within(offset)),
            _ => (self.id(), place),
        }
    }

    pub(crate) fn is_covered_by(&self, place: Place) -> bool {
        self.0.parent.is_none() && place == self.whole()
    }

    /// Makes the memory ready for use on `device`, or says what to wait for before asking again.
    pub(crate) fn bring_to(&self, device: &Device, usage: Usage) -> Result<Option<Event>, Failure> {
        self.create_on(device);
        let root = self.root();
        let mut newest = lock(&root.0.newest);
        if let Some((fetch, bytes)) = newest.fetch.take() {
            match fetch.result() {
                None => return Ok(Some(newest.fetch.insert((fetch, bytes)).0.clone())),
                Some(Ok(())) => newest.host = Some(Arc::new(bytes.take())),
                Some(Err(failure)) if usage != Usage::Replace && !newest.devices.contains(device) => {
                    return Err(failure);
                }
                Some(Err(_)) => {}
            }
        }
        if usage == Usage::Replace || newest.devices.contains(device) {
            return Ok(None);
        }
        if let Some(source) = newest.host.take() {
            let mut awaited = Awaited::new(Event::held());
            awaited.kept.push(root.attachments());
            // A lost link refuses the operation itself next.
            let _ = device.push_awaited(Outgoing::Write(root.id(), root.whole(), source), Watch::Nothing, awaited);
            newest.devices.push(device.clone());
        } else if let Some(holder) = newest.devices.iter().min_by_key(|holder| holder.check().is_err()) {
            let fetch = root.fetch_from(holder)?;
            return Ok(Some(newest.fetch.insert(fetch).0.clone()));
        }
        Ok(None)
    }

    /// Notes that `device` alone has the newest bytes from now on.
    pub(crate) fn change_on(&self, device: &Device) {
        let mut newest = lock(&self.root().0.newest);
        newest.host = None;
        if newest.devices != std::slice::from_ref(device) {
            newest.devices = vec![device.clone()];
            // Stale copies give up their room, unless views on their devices depend on them.
            if self.0.parent.is_none() && !self.0.has_views.load(Relaxed) {
                let mut created_on = lock(&self.0.created_on);
                created_on
                    .extract_if(.., |other| other != device)
                    .for_each(|other| other.push(Command::Release(self.id())));
            }
        }
    }

    fn fetch_from(&self, holder: &Device) -> Result<(Event, Arc<Collected>), Failure> {
        let (event, bytes) = (Event::held(), Arc::new(Collected::default()));
        let mut awaited = Awaited::new(event.clone());
        awaited.receive(self.whole(), bytes.clone());
        let sent = holder.push_awaited(Outgoing::Read(self.id(), self.whole()), Watch::End, awaited);
        holder.hurry();
        sent.map(drop).or_else(|_| holder.check())?;
        Ok((event, bytes))
    }

    fn create_on(&self, device: &Device) {
        let mut created_on = lock(&self.0.created_on);
        if !created_on.contains(device) {
            self.0.parent.iter().for_each(|parent| parent.create_on(device));
            device.push(Command::Create(self.id(), self.0.allocation));
            created_on.push(device.clone());
        }
    }

    fn root(&self) -> &Self {
        self.0.parent.as_ref().map_or(self, Self::root)
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        lock(&self.created_on).iter().for_each(|device| device.push(Command::Release(self.id)));
    }
}
