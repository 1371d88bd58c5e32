use std::{sync::Arc, time::Duration};

use oclave_protocol::{Digest, Invitation};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde::{Deserialize, Serialize};
use ureq::{
    Agent, Proxy,
    tls::{Certificate, RootCerts, TlsConfig, TlsConfigBuilder},
};
use url::{Host, Url};

use crate::{Error, named_ca};

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Long enough for a held answer, and for a slow disk to sync a large array.
const SILENCE_TIMEOUT: Duration = Duration::from_mins(5);
const PROBE_TIMEOUT: Duration = Duration::from_secs(15);
const PROBE_BYTES: u64 = 64 << 10;
const BUFFER_BYTES: usize = 256 << 10;

/// Where a portal is, and how to know it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Address {
    pub url: Url,
    /// The CA to pin, as PEM. Without one, the system's roots are trusted.
    pub ca: Option<String>,
}

impl Address {
    /// Finds the first of the invitation's addresses that proves to be its portal. No secret is sent.
    /// `OCLAVE_CA` counts only if the invitation pins no CA.
    pub fn discover(invitation: &Invitation) -> Result<Self, Error> {
        let prove = |url| Self::prove(url, invitation.ca);
        let first = prove(&invitation.portal);
        first.or_else(|error| invitation.other_addresses.iter().find_map(|url| prove(url).ok()).ok_or(error))
    }

    fn prove(url: &Url, digest: Option<Digest>) -> Result<Self, Error> {
        let mut address = Self { url: url.clone(), ca: None };
        if let Some(digest) = digest {
            let unverified = address.agent_with(TlsConfig::builder().disable_verification(true));
            let ca = address.probe(&unverified, "/ca.pem")?;
            if Digest::of(ca.as_bytes()) != digest {
                let cause = "its CA is not the one that the link or token names".into();
                return Err(Error::Untrusted { url: address.url, cause });
            }
            address.ca = Some(ca);
        } else if url.scheme() == "https" {
            address.ca = named_ca()?;
        }
        // Anyone can serve a copy of the CA's certificate; only the portal has one signed by it.
        address.probe(&address.agent()?, "/healthz")?;
        Ok(address)
    }

    fn probe(&self, agent: &Agent, path: &str) -> Result<String, Error> {
        let request = agent.get(self.at(path).as_str()).config().timeout_global(Some(PROBE_TIMEOUT)).build();
        let mut body = self.accept(request.call())?.into_body();
        body.with_config().limit(PROBE_BYTES).read_to_string().map_err(|error| Error::transport(&self.url, error))
    }

    /// The URL of an absolute path, which may have a query. It never leaves the portal.
    pub fn at(&self, path: &str) -> Url {
        let (path, query) = path.split_once('?').map_or((path, None), |(path, query)| (path, Some(query)));
        let mut url = self.url.clone();
        url.set_path(path);
        url.set_query(query);
        url
    }

    /// An HTTP client that trusts this portal, for requests that [`Client`](crate::Client) has no method for.
    pub fn agent(&self) -> Result<Agent, Error> {
        let roots = self.roots()?.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
        Ok(self.agent_with(TlsConfig::builder().root_certs(RootCerts::Specific(Arc::new(roots)))))
    }

    pub(crate) fn roots(&self) -> Result<Vec<CertificateDer<'static>>, Error> {
        Ok(match (self.url.scheme(), &self.ca) {
            ("http", _) => Vec::new(),
            ("https", None) => rustls_native_certs::load_native_certs().certs,
            ("https", Some(pem)) => {
                let certificates = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
                certificates.ok().filter(|certificates| !certificates.is_empty()).ok_or_else(|| {
                    Error::Setting("the CA is not a PEM certificate; use the portal's ca.pem as it is".into())
                })?
            }
            _ => return Err(Error::Setting(format!("{} is no portal's URL; start it with https://", self.url))),
        })
    }

    fn agent_with(&self, tls: TlsConfigBuilder) -> Agent {
        Agent::config_builder()
            .tls_config(tls.unversioned_rustls_crypto_provider(provider()).build())
            .proxy(Proxy::try_from_env().filter(|_| !self.is_loopback()))
            .user_agent(concat!("oclave/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .no_delay(true)
            .input_buffer_size(BUFFER_BYTES)
            .output_buffer_size(BUFFER_BYTES)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(Some(SILENCE_TIMEOUT))
            .timeout_per_write(Some(SILENCE_TIMEOUT))
            .build()
            .new_agent()
    }

    pub(crate) fn is_loopback(&self) -> bool {
        match self.url.host() {
            Some(Host::Ipv4(ip)) => ip.is_loopback(),
            Some(Host::Ipv6(ip)) => ip.to_canonical().is_loopback(),
            Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
            None => false,
        }
    }

    /// Lets only a successful answer through.
    pub(crate) fn accept(&self, answer: Result<Response, ureq::Error>) -> Result<Response, Error> {
        let mut response = answer.map_err(|error| Error::transport(&self.url, error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        Err(response.body_mut().read_json().map_or_else(
            |_| Error::Unexpected { url: self.url.clone(), status: Some(status.as_u16()), cause: status.to_string() },
            Error::Refused,
        ))
    }
}

#[allow(deprecated, reason = "ring lacks only post-quantum key exchange, and is the project's one provider")]
pub(crate) fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub(crate) type Response = ureq::http::Response<ureq::Body>;
