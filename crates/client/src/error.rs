use std::{io, path::PathBuf};

use oclave_protocol::{Invalid, api::Problem};
use url::Url;

/// Why a call failed. Each message is one line that names the cause and the fix.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The portal understood the request and said no.
    #[error("{}", Invalid::new(.0.field.as_deref().unwrap_or_default(), &.0.detail))]
    Refused(Problem),
    #[error("cannot reach the portal at {url}: {cause}; check that it runs and that this is its address")]
    Unreachable { url: Url, cause: String },
    #[error(
        "cannot trust the portal at {url}: {cause}; use a new sign-in link or join token, \
         or point OCLAVE_CA at the portal's ca.pem (or at the CA of its --tls-cert)"
    )]
    Untrusted { url: Url, cause: String },
    #[error(
        "cannot trust the portal at {url}: its certificate is marked as a CA's, as `openssl req -x509` does by default; \
         make it again with `-addext basicConstraints=critical,CA:FALSE`, or leave out --tls-cert"
    )]
    ServesAuthority { url: Url },
    /// Something answered, but not as a portal does. `status` is the answer's.
    #[error("{url} does not answer like a portal: {cause}; check its address, and whether it takes http or https")]
    Unexpected { url: Url, status: Option<u16>, cause: String },
    #[error("you are not signed in; run `oclave login LINK` with a sign-in link, or set OCLAVE_URL and OCLAVE_TOKEN")]
    NotSignedIn,
    #[error("{0}")]
    Setting(String),
    /// A slice has ended, or its node cannot be reached.
    #[error("{0}")]
    Slice(String),
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
}

impl Error {
    /// Whether the same call may succeed later, as after a restart of the portal.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable { .. }) || matches!(self.status(), Some(502..=504))
    }

    /// The HTTP status, if there was an answer.
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Refused(problem) => Some(problem.status),
            Self::Unexpected { status, .. } => *status,
            _ => None,
        }
    }

    pub(crate) fn transport(url: &Url, error: ureq::Error) -> Self {
        let url = url.clone();
        let tls = match &error {
            ureq::Error::Rustls(error) => Some(error),
            ureq::Error::Io(error) => error.get_ref().and_then(|inner| inner.downcast_ref()),
            _ => None,
        };
        match (tls, &error) {
            // rustls has no variant of its own for this refusal.
            (Some(cause), _) if cause.to_string().contains("CaUsedAsEndEntity") => Self::ServesAuthority { url },
            (Some(cause @ rustls::Error::InvalidCertificate(_)), _) => {
                Self::Untrusted { url, cause: cause.to_string() }
            }
            (Some(cause), _) => Self::Unexpected { url, status: None, cause: cause.to_string() },
            (_, ureq::Error::Protocol(cause)) => Self::Unexpected { url, status: None, cause: cause.to_string() },
            (_, ureq::Error::Io(cause)) => Self::Unreachable { url, cause: cause.to_string() },
            _ => Self::Unreachable { url, cause: error.to_string() },
        }
    }

    pub(crate) fn file(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::File { path: path.into(), cause }
    }
}
