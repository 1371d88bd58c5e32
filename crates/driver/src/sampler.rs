use oclave_runtime::link;
use opencl_sys as cl;

use crate::{
    Result,
    context::{Context, Member, Membership},
    ffi::{Info, Kind, Object, Properties, Shared, Tag},
    require,
};

pub struct Sampler {
    membership: Membership,
    value: link::Sampler,
    properties: Properties<u64>,
}

impl Kind for Sampler {
    const TAG: Tag = Tag::Sampler;
}

pub fn create(context: &Object<Context>, normalized: u32, addressing: u32, filter: u32) -> Result<Shared<Sampler>> {
    new(context, [normalized, addressing, filter].map(|value| Some(value.into())), Properties::default())
}

pub fn create_with_properties(context: &Object<Context>, properties: Properties<u64>) -> Result<Shared<Sampler>> {
    let names = [cl::CL_SAMPLER_NORMALIZED_COORDS, cl::CL_SAMPLER_ADDRESSING_MODE, cl::CL_SAMPLER_FILTER_MODE];
    new(context, properties.values(names.map(u64::from), cl::CL_INVALID_VALUE)?, properties)
}

fn new(context: &Object<Context>, values: [Option<u64>; 3], properties: Properties<u64>) -> Result<Shared<Sampler>> {
    context.require_images()?;
    let [normalized, addressing, filter] = values.map(|value| value.map(|value| value.try_into().unwrap_or(u32::MAX)));
    let value = link::Sampler {
        normalized: normalized != Some(cl::CL_FALSE),
        addressing: addressing.unwrap_or(cl::CL_ADDRESS_CLAMP),
        filter: filter.unwrap_or(cl::CL_FILTER_NEAREST),
    };
    let known = normalized.is_none_or(|normalized| normalized <= cl::CL_TRUE)
        && (cl::CL_ADDRESS_NONE..=cl::CL_ADDRESS_MIRRORED_REPEAT).contains(&value.addressing)
        && (cl::CL_FILTER_NEAREST..=cl::CL_FILTER_LINEAR).contains(&value.filter);
    require(known, cl::CL_INVALID_VALUE)?;
    let sampler = Object::new(Sampler { membership: Membership::new(context), value, properties });
    sampler.membership.enter(sampler.handle(), Member::Sampler(value));
    Ok(sampler)
}

pub fn info(sampler: &Object<Sampler>, name: u32, info: Info) -> Result {
    match name {
        cl::CL_SAMPLER_REFERENCE_COUNT => info.one(sampler.references()),
        cl::CL_SAMPLER_CONTEXT => info.one(sampler.membership.context.handle()),
        cl::CL_SAMPLER_NORMALIZED_COORDS => info.flag(sampler.value.normalized),
        cl::CL_SAMPLER_ADDRESSING_MODE => info.one(sampler.value.addressing),
        cl::CL_SAMPLER_FILTER_MODE => info.one(sampler.value.filter),
        cl::CL_SAMPLER_PROPERTIES => info.many(&sampler.properties.0),
        _ => Err(cl::CL_INVALID_VALUE),
    }
}
