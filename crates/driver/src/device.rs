mod answers;
mod connection;
mod extensions;

use std::{ffi::c_void, sync::Arc};

use oclave_client::Cluster;
use oclave_protocol::api::Offer;
use oclave_runtime::link::{Description, ImageFormats};
use opencl_sys as cl;

pub use self::{
    answers::Answers,
    connection::{Connection, Connector},
    extensions::Versioned,
};
use crate::{
    Result,
    ffi::{Info, Kind, Listing, Object, Shared, Tag},
    guest,
    memory::Budget,
    platform::Platform,
    require,
};

pub struct Device {
    pub answers: Answers,
    pub limits: Limits,
    pub image_formats: Vec<ImageFormats>,
    /// Names the model and the driver that can load its binaries.
    pub model: String,
    /// Goes before each source, so that the compiler's macros agree with the queries.
    pub prelude: String,
    pub budget: Budget,
    pub connector: Connector,
}

/// The answers that launches are checked against.
pub struct Limits {
    pub work_items: [usize; 3],
    pub work_group: usize,
    pub global_size: usize,
    pub local_memory: u64,
    /// In bytes, of a sub-buffer's offset.
    pub alignment: usize,
    pub uneven_work_groups: bool,
}

impl Kind for Device {
    const TAG: Tag = Tag::Device;
}

impl Device {
    pub fn new(cluster: &Arc<Cluster>, offer: &Offer) -> Option<Shared<Self>> {
        let Some(Description { properties, image_formats }) = Description::from_bytes(offer.description()) else {
            guest::say(format_args!("device {} is left out: its node runs another version of Oclave", offer.id));
            return None;
        };
        let vendor = Answers(properties);
        let answers = vendor.forwarded(offer.memory_limit);
        let work_items: Vec<usize> = answers.list(cl::CL_DEVICE_MAX_WORK_ITEM_SIZES);
        let limits = Limits {
            work_items: [0, 1, 2].map(|axis| work_items.get(axis).copied().unwrap_or(1)),
            work_group: answers.get(cl::CL_DEVICE_MAX_WORK_GROUP_SIZE),
            global_size: if answers.get::<u32>(cl::CL_DEVICE_ADDRESS_BITS) == 32 { u32::MAX as _ } else { usize::MAX },
            local_memory: answers.get(cl::CL_DEVICE_LOCAL_MEM_SIZE),
            // NVIDIA's driver takes any offset, whatever it reports, and programs have come to rely on that.
            alignment: if vendor.text(cl::CL_DEVICE_VENDOR).contains("NVIDIA") {
                1
            } else {
                (answers.get::<u32>(cl::CL_DEVICE_MEM_BASE_ADDR_ALIGN) as usize / 8).max(1)
            },
            uneven_work_groups: answers.flag(cl::CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT),
        };
        let model = [cl::CL_DEVICE_NAME, cl::CL_DEVICE_VERSION, cl::CL_DRIVER_VERSION].map(|name| vendor.text(name));
        Some(Object::new(Self {
            model: model.join("\n"),
            prelude: extensions::withheld(&vendor).map(|name| format!("#undef {name}\n")).collect(),
            budget: Budget::new(answers.get(cl::CL_DEVICE_GLOBAL_MEM_SIZE)),
            connector: Connector::new(Arc::clone(cluster), offer.clone()),
            answers,
            limits,
            image_formats,
        }))
    }
}

/// The platform's devices of some types, best first.
pub fn of_type(types: u64) -> Result<Vec<&'static Object<Device>>> {
    let known = (cl::CL_DEVICE_TYPE_CUSTOM << 1) - 1;
    require(types == cl::CL_DEVICE_TYPE_ALL || (types != 0 && types & !known == 0), cl::CL_INVALID_DEVICE_TYPE)?;
    let matching = Platform::get()?.devices.iter().enumerate().filter(|(index, device)| {
        let default = if *index == 0 { cl::CL_DEVICE_TYPE_DEFAULT } else { 0 };
        types & (device.answers.get::<u64>(cl::CL_DEVICE_TYPE) | default) != 0
    });
    Ok(matching.map(|(_, device)| &**device).collect())
}

pub fn list(_: Option<&Object<Platform>>, types: u64, listing: Listing<*mut c_void>) -> Result {
    let devices = of_type(types)?;
    require(listing.is_wanted(), cl::CL_INVALID_VALUE)?;
    listing.set(devices.iter().map(|device| device.handle() as _));
    require(!devices.is_empty(), cl::CL_DEVICE_NOT_FOUND)
}

pub fn info(device: &Object<Device>, name: u32, info: Info) -> Result {
    match name {
        cl::CL_DEVICE_PLATFORM => info.one(Platform::get()?.handle()),
        _ => info.many(device.answers.0.get(&name).ok_or(cl::CL_INVALID_VALUE)?),
    }
}

/// Retains or releases: a root device has no count.
pub fn keep(_: &Object<Device>) -> Result {
    Ok(())
}
