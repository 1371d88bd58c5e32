//! Which portal to call and as whom: the environment, and the sign-ins that `oclave login` saves.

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

const FILE_NAME: &str = "sign-ins.json";

impl Client {
    /// Uses `OCLAVE_URL`, `OCLAVE_TOKEN` and `OCLAVE_CA`, and the saved sign-in for those that are not set.
    pub fn from_environment() -> Result<Self, Error> {
        let url = named_portal()?;
        let token = variable("OCLAVE_TOKEN").map(|text| Secret::from(text.as_str()));
        let ca = named_ca()?;

        // A caller that names both portal and token works even without a usable home folder.
        let saved = SignedIn::current();
        let saved = if url.is_some() && token.is_some() { saved.ok().flatten() } else { saved? };
        match (saved, url, token) {
            (Some(saved), _, token) => {
                Self::new(Address { ca: ca.or(saved.address.ca), ..saved.address }, token.unwrap_or(saved.token))
            }
            (None, Some(url), Some(token)) => Self::new(Address { url, ca }, token),
            (None, Some(url), None) => {
                Err(Error::Setting(format!("you are not signed in to {url}; set OCLAVE_TOKEN, or unset OCLAVE_URL")))
            }
            (None, None, _) => Err(Error::NotSignedIn),
        }
    }
}

pub(crate) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The text of the file that `OCLAVE_CA` names.
pub fn named_ca() -> Result<Option<String>, Error> {
    variable("OCLAVE_CA").map(|path| fs::read_to_string(&path).map_err(Error::file(path))).transpose()
}

fn named_portal() -> Result<Option<Url>, Error> {
    let parse = |text: String| {
        let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.ok_or_else(|| Error::Setting(format!("OCLAVE_URL is {text:?}; write it like https://portal.example:8642")))
    };
    variable("OCLAVE_URL").map(parse).transpose()
}

/// `$XDG_CONFIG_HOME/oclave`, which holds the saved sign-ins.
pub fn config_folder() -> Result<PathBuf, Error> {
    let homeless = |_| Error::Setting("there is no home folder to keep the sign-in in; set HOME".into());
    Ok(Xdg::new().map_err(homeless)?.config_dir().join("oclave"))
}

/// A saved sign-in. One is kept for each portal, so that trying `oclave up` does not cost the lab's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SignedIn {
    #[serde(flatten)]
    pub address: Address,
    pub token: Secret,
    /// Set when the token was made for this sign-in alone, and so should end with it.
    pub token_id: Option<TokenId>,
}

impl SignedIn {
    /// The one for `OCLAVE_URL` if that is set, so that no token goes to another portal; else the newest.
    pub fn current() -> Result<Option<Self>, Error> {
        let url = named_portal()?;
        Ok(load()?.into_iter().rfind(|saved| url.as_ref().is_none_or(|url| saved.is_for(url))))
    }

    pub fn save(&self) -> Result<(), Error> {
        store(self.others()?.chain([self.clone()]))
    }

    pub fn forget(&self) -> Result<(), Error> {
        store(self.others()?)
    }

    fn others(&self) -> Result<impl Iterator<Item = Self>, Error> {
        Ok(load()?.into_iter().filter(|saved| !saved.is_for(&self.address.url)))
    }

    fn is_for(&self, url: &Url) -> bool {
        self.address.url.origin() == url.origin()
    }
}

fn load() -> Result<Vec<SignedIn>, Error> {
    let path = config_folder()?.join(FILE_NAME);
    match fs::read(&path) {
        Ok(json) => serde_json::from_slice(&json).map_err(|error| {
            Error::Setting(format!("{} is damaged ({error}); delete it and sign in again", path.display()))
        }),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(Error::file(path)(error)),
    }
}

/// Replaces the file at one stroke, with one that only its owner can read.
fn store(sign_ins: impl Iterator<Item = SignedIn>) -> Result<(), Error> {
    let folder = config_folder()?;
    let write = || {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(&serde_json::to_vec_pretty(&Vec::from_iter(sign_ins))?)?;
        file.as_file().sync_all()?;
        file.persist(folder.join(FILE_NAME))?;
        Ok(())
    };
    write().map_err(Error::file(&folder))
}
