//! Which portal to call and as whom: the environment, and the sign-in that `oclave login` saves.

use std::{
    env, fs,
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::PathBuf,
};

use etcetera::{BaseStrategy, base_strategy::Xdg};
use oclave_protocol::{Secret, TokenId};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{Address, Client, Error};

const FILE_NAME: &str = "sign-in.json";

impl Client {
    /// Uses `OCLAVE_URL`, `OCLAVE_TOKEN` and `OCLAVE_CA`, and the saved sign-in for those that are not set.
    pub fn from_environment() -> Result<Self, Error> {
        let url = variable("OCLAVE_URL").map(|text| portal_url(&text)).transpose()?;
        let token = variable("OCLAVE_TOKEN").map(|text| Secret::from(text.as_str()));
        let ca = variable("OCLAVE_CA").map(|path| fs::read_to_string(&path).map_err(Error::file(path))).transpose()?;

        // A caller that names both portal and token works even without a usable home folder.
        let saved = if url.is_some() && token.is_some() { SignedIn::load().ok().flatten() } else { SignedIn::load()? };
        match (url, saved) {
            (url, Some(saved)) if url.as_ref().is_none_or(|url| url.origin() == saved.address.url.origin()) => {
                let address = Address { ca: ca.or(saved.address.ca), ..saved.address };
                Self::new(address, token.unwrap_or(saved.token))
            }
            (Some(url), _) => {
                let missing = || format!("you are not signed in to {url}; set OCLAVE_TOKEN, or unset OCLAVE_URL");
                let token = token.ok_or_else(|| Error::Setting(missing()))?;
                Self::new(Address { url, ca }, token)
            }
            (None, _) => Err(Error::NotSignedIn),
        }
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn portal_url(text: &str) -> Result<Url, Error> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Error::Setting(format!("OCLAVE_URL is {text:?}; write it like https://portal.example:8642")))
}

/// `$XDG_CONFIG_HOME/oclave`, which holds the saved sign-in.
pub fn config_folder() -> Result<PathBuf, Error> {
    let homeless = |_| Error::Setting("there is no home folder to keep the sign-in in; set HOME".into());
    Ok(Xdg::new().map_err(homeless)?.config_dir().join("oclave"))
}

/// The saved sign-in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SignedIn {
    #[serde(flatten)]
    pub address: Address,
    pub token: Secret,
    /// Set when the token was made for this sign-in alone, and so should end with it.
    pub token_id: Option<TokenId>,
}

impl SignedIn {
    pub fn load() -> Result<Option<Self>, Error> {
        let path = config_folder()?.join(FILE_NAME);
        match fs::read(&path) {
            Ok(json) => serde_json::from_slice(&json).map_err(|error| {
                Error::Setting(format!("{} is damaged ({error}); run `oclave login` again", path.display()))
            }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::file(path)(error)),
        }
    }

    /// Replaces the saved sign-in at one stroke, with a file that only its owner can read.
    pub fn save(&self) -> Result<(), Error> {
        let folder = config_folder()?;
        let write = || {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            file.write_all(&serde_json::to_vec_pretty(self)?)?;
            file.as_file().sync_all()?;
            file.persist(folder.join(FILE_NAME))?;
            Ok(())
        };
        write().map_err(Error::file(&folder))
    }

    pub fn forget() -> Result<(), Error> {
        let path = config_folder()?.join(FILE_NAME);
        fs::remove_file(&path).map_err(Error::file(path))
    }
}
