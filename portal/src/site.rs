use oclave_protocol::{Digest, Invitation, Secret};
use serde::{Deserialize, Serialize};
use url::Url;

/// How others reach the portal and know it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Site {
    pub url: Url,
    pub(crate) other_addresses: Vec<Url>,
    pub(crate) ca_pem: String,
    /// Whether the portal's certificate comes from its own CA, which clients must then pin.
    pub(crate) pinned: bool,
}

impl Site {
    pub fn is_https(&self) -> bool {
        self.url.scheme() == "https"
    }

    pub(crate) fn invitation(&self, secret: Secret) -> Invitation {
        let ca = self.pinned.then(|| Digest::of(self.ca_pem.as_bytes()));
        Invitation { portal: self.url.clone(), other_addresses: self.other_addresses.clone(), ca, secret }
    }
}
