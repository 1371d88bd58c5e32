//! Users, and the secrets by which they are known.

mod caller;
pub(crate) mod credentials;
mod passwords;
mod sessions;
#[cfg(test)]
mod tests;
mod tokens;
mod users;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use jiff::Timestamp;
use oclave_protocol::{Digest, Secret};

pub(crate) use self::users::active_users;
pub use self::{caller::Caller, passwords::PASSWORD_CHARS, sessions::Session};
use self::{credentials::Kind, passwords::Passwords};
use crate::{
    Result,
    dispatch::Dispatcher,
    site::Site,
    store::{Statement, Store},
};

const CACHED_CALLERS: usize = 10_000;

pub struct Accounts {
    store: Store,
    site: Site,
    /// Absent when a command opens the database of a portal.
    dispatcher: Option<Arc<Dispatcher>>,
    passwords: Passwords,
    cache: Mutex<Cache>,
    /// Held from a check to the write that relies on it.
    changing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Cache {
    callers: HashMap<(Kind, Digest), Caller>,
    /// Counts the times that it was emptied, so that a lookup begun before one is not kept.
    generation: u64,
}

impl Accounts {
    pub(crate) fn new(store: Store, site: Site, dispatcher: Option<Arc<Dispatcher>>) -> Self {
        Self {
            store,
            site,
            dispatcher,
            passwords: Passwords::default(),
            cache: Mutex::default(),
            changing: Default::default(),
        }
    }

    pub async fn by_token(&self, secret: &Secret) -> Result<Caller> {
        self.identify(Kind::Token, secret).await
    }

    pub async fn by_session(&self, secret: &Secret) -> Result<Caller> {
        self.identify(Kind::Session, secret).await
    }

    async fn identify(&self, kind: Kind, secret: &Secret) -> Result<Caller> {
        let key = (kind, secret.digest());
        let generation = {
            let cache = self.cache.lock().unwrap();
            if let Some(caller) = cache.callers.get(&key).filter(|caller| caller.expires_at > Timestamp::now()) {
                return Ok(caller.clone());
            }
            cache.generation
        };
        let caller = credentials::holder(&self.store, kind, secret).await?;
        let mut cache = self.cache.lock().unwrap();
        if cache.callers.len() >= CACHED_CALLERS {
            cache.callers.clear();
        }
        if cache.generation == generation {
            cache.callers.insert(key, caller.clone());
        }
        Ok(caller)
    }

    /// Writes a change that may take rights away, and has it take effect at once.
    async fn restrict(&self, statements: Vec<Statement>) -> Result<()> {
        let result = self.store.write(statements).await;
        let mut cache = self.cache.lock().unwrap();
        cache.callers.clear();
        cache.generation += 1;
        result
    }
}
