use std::{
    collections::BTreeMap,
    ffi::{c_char, c_void},
    sync::{Arc, Mutex, OnceLock, Weak},
};

use oclave_runtime::link;
use opencl_sys as cl;

use crate::{
    Result,
    callback::{Callback, Destructor, Notify},
    device::{self, Connection, Device},
    ffi::{Info, Kind, Object, Properties, Shared, Tag},
    lock,
    memory::Memory,
    platform::Platform,
    require,
};

pub struct Context {
    pub devices: Vec<Shared<Device>>,
    /// By device. A context stays with the connection that it first used, which has its memory and programs.
    connections: Vec<OnceLock<Arc<Connection>>>,
    properties: Properties<isize>,
    /// By handle. Kernel arguments are looked up here, since eight bytes may be a handle or a number.
    pub members: Mutex<BTreeMap<usize, Member>>,
    /// The newest first.
    destructors: Mutex<Vec<Destructor>>,
}

#[derive(Clone)]
pub enum Member {
    Memory(Weak<Object<Memory>>),
    Sampler(link::Sampler),
}

/// Never called: what a code cannot tell goes to stderr.
type OnError = Callback<unsafe extern "C" fn(*const c_char, *const c_void, usize, *mut c_void)>;

impl Kind for Context {
    const TAG: Tag = Tag::Context;
}

impl Context {
    pub fn index_of(&self, device: &Object<Device>) -> Result<usize> {
        self.devices.iter().position(|own| **own == *device).ok_or(cl::CL_INVALID_DEVICE)
    }

    pub fn connection(&self, index: usize) -> Result<&Connection> {
        if let Some(connection) = self.connections[index].get() {
            return Ok(connection);
        }
        let connection = self.devices[index].connector.connect()?;
        Ok(self.connections[index].get_or_init(|| connection))
    }

    pub fn any_device(&self, test: impl Fn(&Device) -> bool) -> bool {
        self.devices.iter().any(|device| test(device))
    }

    pub fn require_images(&self) -> Result {
        require(self.any_device(|device| device.answers.flag(cl::CL_DEVICE_IMAGE_SUPPORT)), cl::CL_INVALID_OPERATION)
    }
}

/// An object's place among its context's members, which it leaves when this is dropped.
pub struct Membership {
    pub context: Shared<Context>,
    handle: OnceLock<usize>,
}

impl Membership {
    pub fn new(context: &Object<Context>) -> Self {
        Self { context: context.share(), handle: OnceLock::new() }
    }

    pub fn enter(&self, handle: usize, member: Member) {
        lock(&self.context.members).insert(*self.handle.get_or_init(|| handle), member);
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        if let Some(handle) = self.handle.get() {
            lock(&self.context.members).remove(handle);
        }
    }
}

pub fn create(
    properties: Properties<isize>,
    given: Vec<&Object<Device>>,
    _: Option<OnError>,
) -> Result<Shared<Context>> {
    check(&properties)?;
    require(!given.is_empty(), cl::CL_INVALID_VALUE)?;
    let distinct = given.iter().enumerate().filter(|(index, device)| !given[..*index].contains(device));
    let devices: Vec<_> = distinct.map(|(_, device)| device.share()).collect();
    Ok(Object::new(Context {
        connections: devices.iter().map(|_| OnceLock::new()).collect(),
        devices,
        properties,
        members: Mutex::default(),
        destructors: Mutex::default(),
    }))
}

pub fn create_from_type(
    properties: Properties<isize>,
    types: u64,
    on_error: Option<OnError>,
) -> Result<Shared<Context>> {
    check(&properties)?;
    let devices = device::of_type(types)?;
    require(!devices.is_empty(), cl::CL_DEVICE_NOT_FOUND)?;
    create(properties, devices, on_error)
}

fn check(properties: &Properties<isize>) -> Result {
    let names = [cl::CL_CONTEXT_PLATFORM, cl::CL_CONTEXT_INTEROP_USER_SYNC];
    let [platform, user_sync] = properties.values(names, cl::CL_INVALID_PROPERTY)?;
    let ours = Platform::get()?.handle();
    require(platform.is_none_or(|platform| platform as usize == ours), cl::CL_INVALID_PLATFORM)?;
    require(matches!(user_sync, None | Some(0 | 1)), cl::CL_INVALID_PROPERTY)
}

pub fn info(context: &Object<Context>, name: u32, info: Info) -> Result {
    match name {
        cl::CL_CONTEXT_REFERENCE_COUNT => info.one(context.references()),
        cl::CL_CONTEXT_NUM_DEVICES => info.one(context.devices.len() as u32),
        cl::CL_CONTEXT_DEVICES => info.many(&context.devices.iter().map(|device| device.handle()).collect::<Vec<_>>()),
        cl::CL_CONTEXT_PROPERTIES => info.many(&context.properties.0),
        _ => Err(cl::CL_INVALID_VALUE),
    }
}

pub fn on_destruction(context: &Object<Context>, notify: Option<Notify>) -> Result {
    let destructor = Destructor::new(notify, context.handle())?;
    lock(&context.destructors).insert(0, destructor);
    Ok(())
}
