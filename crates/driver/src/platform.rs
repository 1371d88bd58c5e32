use std::{
    ffi::c_void,
    sync::{Arc, LazyLock},
};

use oclave_client::Cluster;
use opencl_sys as cl;

use crate::{
    Result,
    device::{Device, Versioned},
    ffi::{Info, Kind, Listing, Object, Shared, Tag},
    guest, require,
};

pub const VERSION: u32 = cl::make_version(3, 0, 0);
pub const VERSION_TEXT: &str = concat!("OpenCL 3.0 Oclave ", env!("CARGO_PKG_VERSION"));

/// The devices that the user could use when the program first asked.
pub struct Platform {
    pub devices: Vec<Shared<Device>>,
}

impl Kind for Platform {
    const TAG: Tag = Tag::Platform;
}

impl Platform {
    pub fn get() -> Result<&'static Object<Self>> {
        static PLATFORM: LazyLock<Option<Shared<Platform>>> = LazyLock::new(|| {
            guest::watch_for_forks();
            Platform::find().inspect_err(|cause| guest::say(format_args!("no OpenCL platform: {cause}"))).ok()
        });
        PLATFORM.as_deref().ok_or(cl::CL_PLATFORM_NOT_FOUND_KHR)
    }

    fn find() -> std::result::Result<Shared<Self>, oclave_client::Error> {
        let cluster = Arc::new(Cluster::from_environment()?);
        let devices: Vec<_> = cluster.offers().iter().filter_map(|offer| Device::new(&cluster, offer)).collect();
        if devices.is_empty() {
            guest::say("the cluster has no device that this program may use; see `oclave devices`");
        }
        Ok(Object::new(Self { devices }))
    }
}

pub fn list(platforms: Listing<*mut c_void>) -> Result {
    require(platforms.is_wanted(), cl::CL_INVALID_VALUE)?;
    let platform = Platform::get();
    platforms.set(platform.iter().map(|platform| platform.handle() as _));
    platform.map(drop)
}

pub fn info(_: Option<&Object<Platform>>, name: u32, info: Info) -> Result {
    let extensions = [Versioned::first("cl_khr_icd")];
    match name {
        cl::CL_PLATFORM_PROFILE => info.text("FULL_PROFILE"),
        cl::CL_PLATFORM_VERSION => info.text(VERSION_TEXT),
        cl::CL_PLATFORM_NUMERIC_VERSION => info.one(VERSION),
        cl::CL_PLATFORM_NAME | cl::CL_PLATFORM_VENDOR => info.text("Oclave"),
        cl::CL_PLATFORM_ICD_SUFFIX_KHR => info.text("OCLAVE"),
        cl::CL_PLATFORM_EXTENSIONS => info.text(Versioned::names(&extensions)),
        cl::CL_PLATFORM_EXTENSIONS_WITH_VERSION => info.many(&Versioned::encode(&extensions)),
        cl::CL_PLATFORM_HOST_TIMER_RESOLUTION => info.one(0_u64),
        _ => Err(cl::CL_INVALID_VALUE),
    }
}

/// Only a hint, and the compilers are the workers'.
pub fn unload_compilers() -> Result {
    Ok(())
}

pub fn unload_compiler(_: &Object<Platform>) -> Result {
    unload_compilers()
}
