use std::fmt;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::Digest;

/// A credential. It stays out of `Debug` output, and the portal stores only its digest.
#[derive(Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    pub fn random() -> Self {
        Self(format!("ocl_{}", BASE64.encode(rand::random::<[u8; 24]>())))
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }

    pub fn digest(&self) -> Digest {
        Digest::of(self.0.as_bytes())
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// What a sign-in link or a join token carries: where the portal is, how to know it, and a secret.
#[derive(Clone, Debug)]
pub struct Invitation {
    /// The address to try first.
    pub portal: Url,
    pub other_addresses: Vec<Url>,
    /// The digest of the text at `/ca.pem`, when the portal's certificate comes from its own CA.
    pub ca: Option<Digest>,
    pub secret: Secret,
}

const SIGN_IN_PATH: &str = "/sign-in/";
const JOIN_PREFIX: &str = "oclave-join-";

impl Invitation {
    pub fn addresses(&self) -> impl Iterator<Item = &Url> {
        std::iter::once(&self.portal).chain(&self.other_addresses)
    }

    /// `https://portal:8642/sign-in/SECRET?ca=DIGEST&or=ADDRESS`
    pub fn to_link(&self) -> Url {
        let mut link = self.portal.clone();
        link.set_path(&format!("{SIGN_IN_PATH}{}", self.secret.reveal()));
        let ca = self.ca.iter().map(|digest| ("ca", digest.to_string()));
        for (key, value) in ca.chain(self.other_addresses.iter().map(|address| ("or", address.to_string()))) {
            link.query_pairs_mut().append_pair(key, &value);
        }
        link
    }

    pub fn from_link(link: &str) -> Option<Self> {
        let link = Url::parse(link).ok()?;
        let secret = link.path().strip_prefix(SIGN_IN_PATH)?.into();
        let mut invitation = Self { portal: link.join("/").ok()?, other_addresses: Vec::new(), ca: None, secret };
        for (key, value) in link.query_pairs() {
            match &*key {
                "ca" => invitation.ca = Some(value.parse().ok()?),
                "or" => invitation.other_addresses.push(value.parse().ok()?),
                _ => return None,
            }
        }
        Some(invitation)
    }

    /// One word, which needs no quoting in a shell or a unit file.
    pub fn to_join_token(&self) -> String {
        format!("{JOIN_PREFIX}{}", BASE64.encode(self.to_link().as_str()))
    }

    pub fn from_join_token(token: &str) -> Option<Self> {
        let link = BASE64.decode(token.trim().strip_prefix(JOIN_PREFIX)?).ok()?;
        Self::from_link(str::from_utf8(&link).ok()?)
    }
}
