//! What buffers and images have in common.

mod budget;
pub mod buffer;
mod flags;
pub mod format;
mod host;
pub mod image;
mod layout;
pub mod map;
mod shadow;

use std::sync::{Arc, Mutex, OnceLock};

use oclave_runtime::{self as runtime, Source, link};
use opencl_sys as cl;

pub use self::{
    budget::Budget,
    flags::{Flags, HostAccess},
    host::{Address, HostBytes},
    layout::Layout,
};
use self::{map::Mapping, shadow::Shadow};
use crate::{
    Result,
    callback::{Destructor, Notify},
    context::{Context, Member, Membership},
    ffi::{Info, Kind, Object, Properties, Shared, Tag},
    lock, require,
};

pub struct Memory {
    pub bytes: runtime::Memory,
    pub flags: Flags,
    /// For a buffer, none.
    image: Option<link::Image>,
    /// How the host sees it, in its own memory or through a map.
    layout: Layout,
    /// For a view, the buffer that it shows and where in that it starts.
    parent: Option<(Shared<Memory>, usize)>,
    /// With `CL_MEM_USE_HOST_PTR`.
    host: Option<Address>,
    /// Where maps go otherwise. A view uses its parent's.
    shadow: OnceLock<Arc<Shadow>>,
    mappings: Mutex<Vec<Mapping>>,
    properties: Properties<u64>,
    membership: Membership,
}

impl Kind for Memory {
    const TAG: Tag = Tag::Memory;
}

impl Memory {
    /// Memory with bytes of its own, which start as those at `host` if the flags say so.
    fn allocate(
        context: &Object<Context>,
        flags: Flags,
        image: Option<link::Image>,
        layout: Layout,
        host: Address,
        properties: Properties<u64>,
    ) -> Result<Shared<Self>> {
        let charge = budget::charge(context, layout.bytes())?;
        // SAFETY: the caller lends these bytes: to be copied now, or for as long as the memory lives.
        let given = (!host.is_null()).then(|| unsafe { HostBytes::new(host, layout) });
        let contents: Option<Arc<dyn Source>> = match given {
            Some(given) if flags.uses_host() => Some(Arc::new(given)),
            Some(given) => Some(Arc::new(given.to_vec()?)),
            None => None,
        };
        let bytes = match image {
            Some(image) => runtime::Memory::image(image, contents),
            None => runtime::Memory::buffer(layout.bytes(), contents),
        };
        bytes.attach(charge);
        let host = flags.uses_host().then_some(host);
        Ok(Self { host, ..Self::new(context, bytes, flags, image, layout, properties) }.enter())
    }

    fn new(
        context: &Object<Context>,
        bytes: runtime::Memory,
        flags: Flags,
        image: Option<link::Image>,
        layout: Layout,
        properties: Properties<u64>,
    ) -> Self {
        let (shadow, mappings, membership) = (OnceLock::new(), Mutex::default(), Membership::new(context));
        Self { bytes, flags, image, layout, parent: None, host: None, shadow, mappings, properties, membership }
    }

    fn view_of(self, parent: &Object<Self>, offset: usize) -> Shared<Self> {
        let host = parent.host.map(|host| host.plus(offset));
        Self { parent: Some((parent.share(), offset)), host, ..self }.enter()
    }

    fn enter(self) -> Shared<Self> {
        let memory = Object::new(self);
        memory.membership.enter(memory.handle(), Member::Memory(Arc::downgrade(&memory)));
        memory
    }

    pub fn context(&self) -> &Shared<Context> {
        &self.membership.context
    }

    pub fn image(&self) -> Result<&link::Image> {
        self.image.as_ref().ok_or(cl::CL_INVALID_MEM_OBJECT)
    }

    /// The size of a buffer.
    pub fn buffer_size(&self) -> Result<usize> {
        require(self.image.is_none(), cl::CL_INVALID_MEM_OBJECT).map(|()| self.layout.bytes())
    }

    /// The memory that owns its bytes, and where in that they start.
    pub fn root(&self) -> (&Self, usize) {
        self.parent.as_ref().map_or((self, 0), |(parent, offset)| {
            let (root, start) = parent.root();
            (root, start + offset)
        })
    }
}

pub fn info(memory: &Object<Memory>, name: u32, info: Info) -> Result {
    match name {
        cl::CL_MEM_TYPE => info.one(memory.image.map_or(cl::CL_MEM_OBJECT_BUFFER, |image| image.kind)),
        cl::CL_MEM_FLAGS => info.one(memory.flags.bits()),
        cl::CL_MEM_SIZE => info.one(memory.image.map_or(memory.layout.bytes(), |_| memory.layout.padded_bytes())),
        cl::CL_MEM_HOST_PTR => info.one(memory.host.map_or(0, Address::get)),
        cl::CL_MEM_MAP_COUNT => info.one(lock(&memory.mappings).len() as u32),
        cl::CL_MEM_REFERENCE_COUNT => info.one(memory.references()),
        cl::CL_MEM_CONTEXT => info.one(memory.context().handle()),
        cl::CL_MEM_ASSOCIATED_MEMOBJECT => info.one(memory.parent.as_ref().map_or(0, |(parent, _)| parent.handle())),
        cl::CL_MEM_OFFSET => info.one(memory.parent.as_ref().map_or(0, |(_, offset)| *offset)),
        cl::CL_MEM_USES_SVM_POINTER => info.flag(false),
        cl::CL_MEM_PROPERTIES => info.many(&memory.properties.0),
        _ => Err(cl::CL_INVALID_VALUE),
    }
}

/// Calls back once no unfinished command uses the memory either, and before its context's callbacks.
pub fn on_destruction(memory: &Object<Memory>, notify: Option<Notify>) -> Result {
    memory.bytes.attach((Destructor::new(notify, memory.handle())?, memory.context().clone()));
    Ok(())
}
