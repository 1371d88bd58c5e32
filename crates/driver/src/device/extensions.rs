//! Which of a vendor's extensions and language features work through a link.

use opencl_sys as cl;

use super::Answers;

/// Those that change only the kernel language, add only device queries, or are implemented here.
const FORWARDED: &str = "
    cl_khr_3d_image_writes cl_khr_byte_addressable_store cl_khr_create_command_queue cl_khr_depth_images
    cl_khr_device_uuid cl_khr_expect_assume cl_khr_extended_async_copies cl_khr_async_work_group_copy_fence
    cl_khr_extended_bit_ops cl_khr_fp16 cl_khr_fp64 cl_khr_global_int32_base_atomics
    cl_khr_global_int32_extended_atomics cl_khr_icd cl_khr_il_program cl_khr_int64_base_atomics
    cl_khr_int64_extended_atomics cl_khr_integer_dot_product cl_khr_kernel_clock cl_khr_local_int32_base_atomics
    cl_khr_local_int32_extended_atomics cl_khr_pci_bus_info cl_khr_select_fprounding_mode
    cl_khr_spirv_linkonce_odr cl_khr_spirv_no_integer_wrap_decoration cl_khr_srgb_image_writes
    cl_khr_work_group_uniform_arithmetic cles_khr_int64 cl_clang_storage_class_specifiers
    cl_amd_device_attribute_query cl_amd_fp64 cl_amd_media_ops cl_amd_media_ops2 cl_amd_popcnt cl_amd_printf
    cl_amd_vec3 cl_arm_integer_dot_product_accumulate_int8 cl_arm_integer_dot_product_int8
    cl_intel_bfloat16_conversions cl_intel_device_attribute_query cl_intel_printf
    cl_nv_compiler_options cl_nv_device_attribute_query cl_nv_pragma_unroll";

const WITHHELD_FEATURES: [&str; 4] = [
    "__opencl_c_device_enqueue",
    "__opencl_c_pipes",
    "__opencl_c_program_scope_global_variables",
    "__opencl_c_subgroups",
];

/// Whether a query from outside the core belongs to a forwarded extension.
pub fn forwards_query(name: u32) -> bool {
    let (integer_dot_product, kernel_clock) = (0x1073..=0x1075, 0x1076..=0x1076);
    let (nvidia, amd, pci_bus, intel) = (0x4000..=0x400a, 0x4030..=0x404c, 0x410f..=0x410f, 0x4250..=0x4256);
    [integer_dot_product, kernel_clock, nvidia, amd, pci_bus, intel].iter().any(|queries| queries.contains(&name))
}

pub fn forwarded(vendor: &Answers) -> Vec<Versioned> {
    let versioned = Versioned::decode(vendor.bytes(cl::CL_DEVICE_EXTENSIONS_WITH_VERSION));
    let with_version =
        |name| versioned.iter().find(|item| item.name == name).cloned().unwrap_or(Versioned::first(name));
    let names = vendor.text(cl::CL_DEVICE_EXTENSIONS);
    names.split_whitespace().filter(|name| is_forwarded(name)).map(with_version).collect()
}

pub fn features(vendor: &Answers) -> Vec<Versioned> {
    let mut features = Versioned::decode(vendor.bytes(cl::CL_DEVICE_OPENCL_C_FEATURES));
    features.retain(|feature| !WITHHELD_FEATURES.contains(&&*feature.name));
    features
}

/// The macros by which the vendor's compiler announces what is not forwarded.
pub fn withheld(vendor: &Answers) -> impl Iterator<Item = String> {
    let mut names: Vec<_> = vendor.text(cl::CL_DEVICE_EXTENSIONS).split_whitespace().map(str::to_owned).collect();
    names.retain(|name| !is_forwarded(name) && name.chars().all(|c| c == '_' || c.is_ascii_alphanumeric()));
    let features = Versioned::decode(vendor.bytes(cl::CL_DEVICE_OPENCL_C_FEATURES));
    let features = features.into_iter().map(|feature| feature.name);
    names.into_iter().chain(features.filter(|name| WITHHELD_FEATURES.contains(&&**name)))
}

pub fn c_versions(vendor: &Answers) -> Vec<Versioned> {
    let mut versions = Versioned::decode(vendor.bytes(cl::CL_DEVICE_OPENCL_C_ALL_VERSIONS));
    versions.retain(|language| cl::version_major(language.version) != 2);
    if versions.is_empty() {
        let text = vendor.text(cl::CL_DEVICE_OPENCL_C_VERSION);
        let newest = text.split(' ').nth(2).and_then(parse_version).unwrap_or(cl::make_version(1, 0, 0));
        let known = (0..=2).map(|minor| cl::make_version(1, minor, 0)).filter(|version| *version <= newest);
        versions.extend(known.map(|version| Versioned { version, name: "OpenCL C".to_owned() }));
    }
    versions
}

pub fn intermediate_languages(vendor: &Answers) -> Vec<Versioned> {
    let parse = |word: &str| {
        let (name, version) = word.rsplit_once('_')?;
        Some(Versioned { version: parse_version(version)?, name: name.to_owned() })
    };
    vendor.text(cl::CL_DEVICE_IL_VERSION).split_whitespace().filter_map(parse).collect()
}

fn is_forwarded(name: &str) -> bool {
    FORWARDED.split_whitespace().any(|forwarded| forwarded == name)
}

fn parse_version(text: &str) -> Option<u32> {
    let (major, minor) = text.split_once('.')?;
    Some(cl::make_version(major.parse().ok()?, minor.parse().ok()?, 0))
}

/// A `cl_name_version`.
#[derive(Clone)]
pub struct Versioned {
    pub version: u32,
    pub name: String,
}

impl Versioned {
    const BYTES: usize = size_of::<cl::cl_name_version>();

    pub fn first(name: &str) -> Self {
        Self { version: cl::make_version(1, 0, 0), name: name.to_owned() }
    }

    pub fn names(items: &[Self]) -> String {
        items.iter().map(|item| &*item.name).collect::<Vec<_>>().join(" ")
    }

    pub fn encode(items: &[Self]) -> Vec<u8> {
        let encode = |item: &Self| {
            let bytes = item.version.to_ne_bytes().into_iter().chain(item.name.bytes()).chain(std::iter::repeat(0));
            bytes.take(Self::BYTES - 1).chain([0]).collect::<Vec<_>>()
        };
        items.iter().flat_map(encode).collect()
    }

    pub fn decode(bytes: &[u8]) -> Vec<Self> {
        let decode = |item: &[u8]| {
            let (version, name) = item.split_first_chunk()?;
            let name = std::ffi::CStr::from_bytes_until_nul(name).ok()?.to_string_lossy().into_owned();
            Some(Self { version: u32::from_ne_bytes(*version), name })
        };
        bytes.chunks_exact(Self::BYTES).filter_map(decode).collect()
    }
}
