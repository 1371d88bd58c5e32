use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, Weak},
};

use memmap2::{MmapMut, MmapOptions};
use opencl_sys as cl;

use super::Address;
use crate::{Result, lock};

/// By their starts.
static ALL: Mutex<BTreeMap<usize, Weak<Shadow>>> = Mutex::new(BTreeMap::new());

/// The host memory that maps show. Programs transfer from and to it as pinned memory, and may release its
/// buffer meanwhile, so each such transfer finds it by address and keeps it.
pub struct Shadow {
    pub start: Address,
    pages: MmapMut,
}

impl Shadow {
    pub fn new(bytes: usize) -> Result<Arc<Self>> {
        let mut pages = MmapOptions::new().len(bytes).no_reserve_swap().map_anon().or(Err(cl::CL_MAP_FAILURE))?;
        let shadow = Arc::new(Self { start: Address::of(pages.as_mut_ptr()), pages });
        lock(&ALL).insert(shadow.start.get(), Arc::downgrade(&shadow));
        Ok(shadow)
    }

    pub fn around(address: Address) -> Option<Arc<Self>> {
        let nearest = lock(&ALL).range(..=address.get()).next_back()?.1.upgrade();
        nearest.filter(|shadow| address.get() - shadow.start.get() < shadow.pages.len())
    }
}

impl Drop for Shadow {
    fn drop(&mut self) {
        lock(&ALL).remove(&self.start.get());
    }
}
