//! Keeps a job from losing an array to a deletion, whichever of the two begins first.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use oclave_protocol::ArrayId;

#[derive(Clone, Default)]
pub(crate) struct Pins(Arc<Mutex<HashMap<ArrayId, (Purpose, usize)>>>);

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Reading,
    Deleting,
}

/// Holds its arrays for one purpose until it is dropped.
pub(crate) struct Pin {
    pins: Pins,
    ids: Vec<ArrayId>,
}

impl Pins {
    /// Fails with an array that is being deleted.
    pub fn read(&self, ids: &[ArrayId]) -> Result<Pin, ArrayId> {
        self.pin(ids, Purpose::Reading)
    }

    /// Fails with an array that a job reads.
    pub fn doom(&self, ids: &[ArrayId]) -> Result<Pin, ArrayId> {
        self.pin(ids, Purpose::Deleting)
    }

    fn pin(&self, ids: &[ArrayId], purpose: Purpose) -> Result<Pin, ArrayId> {
        let mut pinned = self.0.lock().unwrap();
        if let Some(&taken) = ids.iter().find(|id| pinned.get(id).is_some_and(|held| held.0 != purpose)) {
            return Err(taken);
        }
        for &id in ids {
            pinned.entry(id).or_insert((purpose, 0)).1 += 1;
        }
        Ok(Pin { pins: self.clone(), ids: ids.to_vec() })
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        let mut pinned = self.pins.0.lock().unwrap();
        for id in &self.ids {
            match pinned.get_mut(id) {
                Some((_, holders @ 2..)) => *holders -= 1,
                _ => _ = pinned.remove(id),
            }
        }
    }
}
