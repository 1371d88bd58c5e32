//! What a node keeps between runs: its key, which is its identity, and where its portal is.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use oclave_client::{Address, Client};
use oclave_protocol::{Invitation, Secret, control::JoinRequest};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tonic::Code;

use crate::{
    Config,
    session::{self, Backoff},
    unblock,
};

const IDENTITY: &str = "identity.json";

#[derive(Serialize, Deserialize)]
struct Identity {
    key: Secret,
    /// Missing until the portal has accepted the key.
    portal: Option<Address>,
}

/// A client with the node's key, having joined first if a token is given.
pub async fn establish(config: &Config, data: &DataFolder) -> Result<Client> {
    let stored: Option<Identity> = data.read(IDENTITY)?;
    let Some(token) = &config.join else {
        let Some(Identity { key, portal: Some(portal) }) = stored else {
            bail!("this node has not joined a portal; add --join TOKEN, with a token from `oclave nodes join-token`");
        };
        return Ok(Client::new(portal, key)?);
    };
    let invitation = Invitation::from_join_token(token)
        .context("that is not a join token; copy the whole of what `oclave nodes join-token` prints")?;
    let Identity { key, portal } = stored.unwrap_or(Identity { key: Secret::random(), portal: None });
    // Stored first, so that a node that dies while joining comes back as itself.
    data.write(IDENTITY, &Identity { key: key.clone(), portal })?;

    let name = config.name.clone().or_else(sysinfo::System::host_name).unwrap_or_default();
    let mut backoff = Backoff::default();
    loop {
        match join(&invitation, &key, &name).await? {
            Ok(client) => {
                data.write(IDENTITY, &Identity { key, portal: Some(client.address().clone()) })?;
                return Ok(client);
            }
            Err(obstacle) => backoff.wait(&obstacle).await,
        }
    }
}

/// The inner error may pass; the outer one will not.
async fn join(invitation: &Invitation, key: &Secret, name: &str) -> Result<Result<Client, String>> {
    let sought = invitation.clone();
    let client = match unblock(move || Address::discover(&sought)).await {
        Err(error) if error.is_transient() => return Ok(Err(error.to_string())),
        address => Client::new(address?, key.clone())?,
    };
    let request = JoinRequest { token: invitation.secret.clone(), key: key.clone(), name: name.to_owned() };
    match session::control(client.address())?.join(request).await {
        Ok(_) => Ok(Ok(client)),
        Err(status) if matches!(status.code(), Code::Unauthenticated | Code::InvalidArgument) => {
            bail!("{}", status.message())
        }
        Err(status) => Ok(Err(session::explain(&status))),
    }
}

/// The agent's folder, which only one agent may use at a time.
pub struct DataFolder {
    pub path: PathBuf,
    _lock: File,
}

impl DataFolder {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            DirBuilder::new().recursive(true).mode(0o700).create(path)?;
            io::Result::Ok((path.canonicalize()?, File::create(path.join("agent.lock"))?))
        };
        let (path, lock) = open().with_context(|| format!("cannot use the data folder {}", path.display()))?;
        if let Err(fs::TryLockError::WouldBlock) = lock.try_lock() {
            bail!("another agent is using {}; give this one a folder of its own with --data", path.display());
        }
        Ok(Self { path, _lock: lock })
    }

    /// A private folder inside this one.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        let path = self.path.join(name);
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&path)
            .with_context(|| format!("cannot create {}", path.display()))?;
        Ok(path)
    }

    /// The same, without what an earlier run left there.
    pub fn scratch(&self, name: &str) -> Result<PathBuf> {
        let path = self.folder(name)?;
        fs::remove_dir_all(&path).with_context(|| format!("cannot empty {}", path.display()))?;
        self.folder(name)
    }

    pub fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.path.join(name);
        let read = || match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => anyhow::Ok(None),
            bytes => Ok(Some(serde_json::from_slice(&bytes?)?)),
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Atomic, durable, and readable by the owner alone.
    pub fn write(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let path = self.path.join(name);
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
            file.write_all(&serde_json::to_vec_pretty(value)?)?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            File::open(&self.path)?.sync_all()
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}
