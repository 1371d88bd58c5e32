//! What `clGetDeviceInfo` answers: the vendor's word, less what is not forwarded, in the terms of OpenCL 3.0.

use std::collections::BTreeMap;

use bytemuck::{NoUninit, Pod};
use opencl_sys as cl;

use super::{Versioned, extensions};
use crate::platform;

/// Bytes by parameter. One that is missing or has the wrong size reads as 0.
#[derive(Default)]
pub struct Answers(pub(super) BTreeMap<u32, Vec<u8>>);

const CORE: std::ops::RangeInclusive<u32> = cl::CL_DEVICE_TYPE..=cl::CL_DEVICE_LATEST_CONFORMANCE_VERSION_PASSED;
const UINT: usize = size_of::<u32>();
const BITS: usize = size_of::<u64>();
const SIZE: usize = size_of::<usize>();

/// Queries that answer so many zero bytes: features that are not forwarded.
const ABSENT: &[(u32, usize)] = &[
    (cl::CL_DEVICE_HOST_UNIFIED_MEMORY, UINT),
    (cl::CL_DEVICE_SVM_CAPABILITIES, BITS),
    (cl::CL_DEVICE_PIPE_SUPPORT, UINT),
    (cl::CL_DEVICE_MAX_PIPE_ARGS, UINT),
    (cl::CL_DEVICE_PIPE_MAX_ACTIVE_RESERVATIONS, UINT),
    (cl::CL_DEVICE_PIPE_MAX_PACKET_SIZE, UINT),
    (cl::CL_DEVICE_DEVICE_ENQUEUE_CAPABILITIES, BITS),
    (cl::CL_DEVICE_QUEUE_ON_DEVICE_PROPERTIES, BITS),
    (cl::CL_DEVICE_QUEUE_ON_DEVICE_PREFERRED_SIZE, UINT),
    (cl::CL_DEVICE_QUEUE_ON_DEVICE_MAX_SIZE, UINT),
    (cl::CL_DEVICE_MAX_ON_DEVICE_QUEUES, UINT),
    (cl::CL_DEVICE_MAX_ON_DEVICE_EVENTS, UINT),
    (cl::CL_DEVICE_MAX_NUM_SUB_GROUPS, UINT),
    (cl::CL_DEVICE_SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS, UINT),
    (cl::CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE, SIZE),
    (cl::CL_DEVICE_GLOBAL_VARIABLE_PREFERRED_TOTAL_SIZE, SIZE),
    (cl::CL_DEVICE_BUILT_IN_KERNELS, 1),
    (cl::CL_DEVICE_BUILT_IN_KERNELS_WITH_VERSION, 0),
    (cl::CL_DEVICE_PARENT_DEVICE, SIZE),
    (cl::CL_DEVICE_PARTITION_MAX_SUB_DEVICES, UINT),
    (cl::CL_DEVICE_PARTITION_PROPERTIES, SIZE),
    (cl::CL_DEVICE_PARTITION_AFFINITY_DOMAIN, BITS),
    (cl::CL_DEVICE_PARTITION_TYPE, 0),
    (cl::CL_DEVICE_IMAGE_PITCH_ALIGNMENT, UINT),
    (cl::CL_DEVICE_IMAGE_BASE_ADDRESS_ALIGNMENT, UINT),
];

/// Queries that answer so many zero bytes if the device is too old to know them.
const NEWER: &[(u32, usize)] = &[
    (cl::CL_DEVICE_DOUBLE_FP_CONFIG, BITS),
    (cl::CL_DEVICE_MAX_READ_WRITE_IMAGE_ARGS, UINT),
    (cl::CL_DEVICE_PREFERRED_PLATFORM_ATOMIC_ALIGNMENT, UINT),
    (cl::CL_DEVICE_PREFERRED_GLOBAL_ATOMIC_ALIGNMENT, UINT),
    (cl::CL_DEVICE_PREFERRED_LOCAL_ATOMIC_ALIGNMENT, UINT),
    (cl::CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT, UINT),
    (cl::CL_DEVICE_WORK_GROUP_COLLECTIVE_FUNCTIONS_SUPPORT, UINT),
    (cl::CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT, UINT),
    (cl::CL_DEVICE_IL_VERSION, 1),
];

impl Answers {
    pub fn get<T: Pod>(&self, name: u32) -> T {
        bytemuck::try_pod_read_unaligned(self.bytes(name)).unwrap_or(T::zeroed())
    }

    pub fn flag(&self, name: u32) -> bool {
        self.get::<cl::cl_bool>(name) != cl::CL_FALSE
    }

    pub fn list<T: Pod>(&self, name: u32) -> Vec<T> {
        bytemuck::pod_collect_to_vec(self.bytes(name))
    }

    pub fn text(&self, name: u32) -> String {
        String::from_utf8_lossy(self.bytes(name)).trim_end_matches('\0').to_owned()
    }

    pub(super) fn bytes(&self, name: u32) -> &[u8] {
        self.0.get(&name).map_or(&[], Vec::as_slice)
    }

    /// Our answers for the device that its vendor describes so.
    pub(super) fn forwarded(&self, memory_limit: Option<u64>) -> Self {
        let mut ours = Self::of_an_old_device(self);
        let known = self.0.iter().filter(|(name, _)| CORE.contains(name) || extensions::forwards_query(**name));
        ours.0.extend(known.map(|(name, bytes)| (*name, bytes.clone())));
        ours.0.extend(ABSENT.iter().map(|&(name, size)| (name, vec![0; size])));

        ours.set(cl::CL_DEVICE_TYPE, self.get::<u64>(cl::CL_DEVICE_TYPE) & !cl::CL_DEVICE_TYPE_DEFAULT);
        ours.set(cl::CL_DEVICE_REFERENCE_COUNT, 1_u32);
        ours.set(cl::CL_DEVICE_EXECUTION_CAPABILITIES, cl::CL_EXEC_KERNEL);
        ours.set(cl::CL_DEVICE_QUEUE_ON_HOST_PROPERTIES, crate::queue::FLAGS);
        ours.set(cl::CL_DEVICE_NUMERIC_VERSION, platform::VERSION);
        // Programs recognise a vendor by the words after the number.
        let version = self.text(cl::CL_DEVICE_VERSION);
        ours.set_text(cl::CL_DEVICE_VERSION, &format!("OpenCL 3.0 {}", version.splitn(3, ' ').nth(2).unwrap_or("")));
        ours.set_text(cl::CL_DEVICE_LATEST_CONFORMANCE_VERSION_PASSED, "v0000-01-01-00");
        ours.describe_languages(self);
        if let Some(limit) = memory_limit {
            ours.cap_memory(limit);
        }
        ours
    }

    /// The least that OpenCL 3.0 lets a device answer.
    fn of_an_old_device(vendor: &Self) -> Self {
        let mut ours = Self(NEWER.iter().map(|&(name, size)| (name, vec![0; size])).collect());
        let atomics = cl::CL_DEVICE_ATOMIC_ORDER_RELAXED | cl::CL_DEVICE_ATOMIC_SCOPE_WORK_GROUP;
        ours.set(cl::CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES, atomics);
        ours.set(cl::CL_DEVICE_ATOMIC_FENCE_CAPABILITIES, atomics | cl::CL_DEVICE_ATOMIC_ORDER_ACQ_REL);
        let lanes = [cl::CL_DEVICE_WARP_SIZE_NV, cl::CL_DEVICE_WAVEFRONT_WIDTH_AMD].map(|name| vendor.get::<u32>(name));
        ours.set(cl::CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE, lanes.into_iter().fold(1, u32::max) as usize);
        ours.0.insert(cl::CL_DEVICE_ILS_WITH_VERSION, Versioned::encode(&extensions::intermediate_languages(vendor)));
        ours
    }

    fn describe_languages(&mut self, vendor: &Self) {
        let forwarded = extensions::forwarded(vendor);
        self.set_text(cl::CL_DEVICE_EXTENSIONS, &Versioned::names(&forwarded));
        self.0.insert(cl::CL_DEVICE_EXTENSIONS_WITH_VERSION, Versioned::encode(&forwarded));
        self.0.insert(cl::CL_DEVICE_OPENCL_C_FEATURES, Versioned::encode(&extensions::features(vendor)));
        self.0.insert(cl::CL_DEVICE_OPENCL_C_ALL_VERSIONS, Versioned::encode(&extensions::c_versions(vendor)));
        // To claim OpenCL C 2.0 is to claim pipes and device enqueue.
        if let Some(rest) = vendor.text(cl::CL_DEVICE_OPENCL_C_VERSION).strip_prefix("OpenCL C 2.0") {
            self.set_text(cl::CL_DEVICE_OPENCL_C_VERSION, &format!("OpenCL C 1.2{rest}"));
        }
    }

    fn cap_memory(&mut self, limit: u64) {
        for name in
            [cl::CL_DEVICE_GLOBAL_MEM_SIZE, cl::CL_DEVICE_MAX_MEM_ALLOC_SIZE, cl::CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE]
        {
            self.set(name, self.get::<u64>(name).min(limit));
        }
        let pixels = self.get::<usize>(cl::CL_DEVICE_IMAGE_MAX_BUFFER_SIZE);
        self.set(cl::CL_DEVICE_IMAGE_MAX_BUFFER_SIZE, (pixels as u64).min(limit) as usize);
    }

    fn set(&mut self, name: u32, value: impl NoUninit) {
        self.0.insert(name, bytemuck::bytes_of(&value).to_vec());
    }

    fn set_text(&mut self, name: u32, text: &str) {
        self.0.insert(name, [text.as_bytes(), b"\0"].concat());
    }
}

#[cfg(test)]
mod tests {
    use super::{Answers, Versioned, cl};

    fn old_gpu() -> Answers {
        let mut vendor = Answers::default();
        vendor.set_text(cl::CL_DEVICE_VERSION, "OpenCL 2.1 AMD-APP (3380.4)");
        vendor.set_text(cl::CL_DEVICE_OPENCL_C_VERSION, "OpenCL C 2.0 ");
        vendor.set_text(cl::CL_DEVICE_EXTENSIONS, "cl_khr_fp64  cl_khr_gl_sharing cl_khr_subgroups cl_amd_media_ops ");
        vendor.set_text(cl::CL_DEVICE_IL_VERSION, "SPIR-V_1.0 SPIR-V_1.2");
        vendor.set(cl::CL_DEVICE_SVM_CAPABILITIES, 3_u64);
        vendor.set(cl::CL_DEVICE_GLOBAL_MEM_SIZE, 8_u64 << 30);
        vendor.set(cl::CL_DEVICE_MAX_MEM_ALLOC_SIZE, 2_u64 << 30);
        vendor.set(cl::CL_DEVICE_WAVEFRONT_WIDTH_AMD, 64_u32);
        vendor
    }

    #[test]
    fn an_older_device_answers_as_opencl_3_without_what_is_not_forwarded() {
        let ours = old_gpu().forwarded(None);
        let listed = |name| Versioned::decode(ours.bytes(name));
        let versions = |name| listed(name).iter().map(|item| item.version).collect::<Vec<_>>();
        assert_eq!(ours.text(cl::CL_DEVICE_VERSION), "OpenCL 3.0 AMD-APP (3380.4)");
        assert_eq!(ours.text(cl::CL_DEVICE_OPENCL_C_VERSION), "OpenCL C 1.2 ");
        assert_eq!(versions(cl::CL_DEVICE_OPENCL_C_ALL_VERSIONS), [0, 1, 2].map(|minor| cl::make_version(1, minor, 0)));
        assert_eq!(versions(cl::CL_DEVICE_ILS_WITH_VERSION), [0, 2].map(|minor| cl::make_version(1, minor, 0)));
        assert_eq!(ours.text(cl::CL_DEVICE_EXTENSIONS), "cl_khr_fp64 cl_amd_media_ops");
        assert_eq!(Versioned::names(&listed(cl::CL_DEVICE_EXTENSIONS_WITH_VERSION)), "cl_khr_fp64 cl_amd_media_ops");
        assert_eq!(ours.bytes(cl::CL_DEVICE_SVM_CAPABILITIES), [0; 8]);
        assert_eq!(ours.get::<usize>(cl::CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE), 64);
    }

    #[test]
    fn a_memory_limit_only_lowers_sizes() {
        let ours = old_gpu().forwarded(Some(4 << 30));
        assert_eq!(ours.get::<u64>(cl::CL_DEVICE_GLOBAL_MEM_SIZE), 4 << 30);
        assert_eq!(ours.get::<u64>(cl::CL_DEVICE_MAX_MEM_ALLOC_SIZE), 2 << 30);
    }
}
