//! Argon2, rationed: it is slow and takes 19 MiB by design, and anyone can ask for it.

use std::{
    collections::HashMap,
    net::IpAddr,
    ops::RangeInclusive,
    sync::Mutex,
    time::{Duration, Instant},
};

use argon2::{Argon2, PasswordHasher, PasswordVerifier, password_hash::phc::PasswordHash};
use axum::http::StatusCode;
use oclave_protocol::Digest;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    task::spawn_blocking,
};

use crate::{Error, Result};

pub const PASSWORD_CHARS: RangeInclusive<usize> = 8..=256;

const AT_ONCE: usize = 2;
const PATIENCE: Duration = Duration::from_secs(10);
const WINDOW: Duration = Duration::from_mins(5);
/// In one window, for one name. The second is higher so that one stranger cannot lock a user out.
const GUESSES_FROM_ONE_ADDRESS: usize = 10;
const GUESSES: usize = 100;

pub(super) struct Passwords {
    turns: Semaphore,
    /// The recent guesses for each name that have not proved right.
    guesses: Mutex<HashMap<Digest, Vec<Guess>>>,
}

struct Guess {
    at: Instant,
    from: Option<IpAddr>,
}

impl Default for Passwords {
    fn default() -> Self {
        Self { turns: Semaphore::new(AT_ONCE), guesses: Mutex::default() }
    }
}

impl Passwords {
    pub async fn hash(&self, password: &str) -> Result<String> {
        if !PASSWORD_CHARS.contains(&password.chars().count()) {
            let (least, most) = PASSWORD_CHARS.into_inner();
            return Err(Error::invalid("password", format!("a password has from {least} to {most} characters")));
        }
        let _turn = self.turn().await?;
        let password = password.to_owned();
        spawn_blocking(move || hash(&password)).await?
    }

    /// Takes as long without a `stored` hash, so that the time does not tell which names exist.
    pub async fn verify(
        &self,
        name: &str,
        from: Option<IpAddr>,
        password: &str,
        stored: Option<String>,
    ) -> Result<bool> {
        let _turn = self.turn().await?;
        let name = Digest::of(name.to_ascii_lowercase().as_bytes());
        self.count_guess(name, from)?;
        let password = password.to_owned();
        let verify = move || match stored {
            Some(stored) => {
                let stored = PasswordHash::new(&stored).map_err(Error::internal)?;
                Ok(Argon2::default().verify_password(password.as_bytes(), &stored).is_ok())
            }
            None => hash(&password).map(|_| false),
        };
        let right = spawn_blocking(verify).await??;
        if right {
            self.guesses.lock().unwrap().entry(name).or_default().retain(|guess| guess.from != from);
        }
        Ok(right)
    }

    fn count_guess(&self, name: Digest, from: Option<IpAddr>) -> Result<()> {
        let at = Instant::now();
        let mut all = self.guesses.lock().unwrap();
        all.retain(|_, guesses| {
            guesses.retain(|guess| at - guess.at < WINDOW);
            !guesses.is_empty()
        });
        let guesses = all.entry(name).or_default();
        let from_here = guesses.iter().filter(|guess| guess.from == from).count();
        if from_here >= GUESSES_FROM_ONE_ADDRESS || guesses.len() >= GUESSES {
            return Err(Error::new(
                StatusCode::TOO_MANY_REQUESTS,
                "too many wrong passwords; try again in five minutes",
            ));
        }
        guesses.push(Guess { at, from });
        Ok(())
    }

    async fn turn(&self) -> Result<SemaphorePermit<'_>> {
        let crowded = |_| Error::new(StatusCode::TOO_MANY_REQUESTS, "too many people are signing in; try again soon");
        tokio::time::timeout(PATIENCE, self.turns.acquire()).await.map_err(crowded)?.map_err(Error::internal)
    }
}

fn hash(password: &str) -> Result<String> {
    Ok(Argon2::default().hash_password(password.as_bytes()).map_err(Error::internal)?.to_string())
}
