use std::{path::Path, sync::Arc};

use anyhow::Context;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde::{Deserialize, Serialize};
use tokio_rustls::TlsAcceptor;

use crate::store::Store;

const SETTING: &str = "ca";

/// The portal's own CA. Its certificates never expire: clients pin the CA, and a node's clock may be anywhere.
#[derive(Serialize, Deserialize)]
pub(super) struct Authority {
    pub pem: String,
    name: String,
    key: String,
}

impl Authority {
    pub async fn open(store: &Store) -> anyhow::Result<Self> {
        if let Some(authority) = store.setting(SETTING).await? {
            return Ok(authority);
        }
        // Browsers refuse two CAs of one name.
        let (name, key) = (format!("Oclave CA {:08x}", rand::random::<u32>()), KeyPair::generate()?);
        let authority = Self { pem: params(&name).self_signed(&key)?.pem(), name, key: key.serialize_pem() };
        store.set(SETTING, &authority).await?;
        Ok(authority)
    }

    /// A new certificate for these host names and addresses, whose key exists only in memory.
    pub fn issue(&self, names: Vec<String>) -> anyhow::Result<TlsAcceptor> {
        let mut leaf = CertificateParams::new(names)?;
        leaf.distinguished_name.push(DnType::CommonName, "Oclave portal");
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        leaf.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let certificate = leaf.signed_by(&key, &Issuer::new(params(&self.name), KeyPair::from_pem(&self.key)?))?;
        Ok(acceptor(vec![certificate.into()], PrivateKeyDer::Pkcs8(key.serialize_der().into()))?)
    }
}

fn params(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    params
}

pub(super) fn from_files(chain: &Path, key: &Path) -> anyhow::Result<TlsAcceptor> {
    let unreadable = |path: &Path| format!("cannot read {} as PEM", path.display());
    let certificates = CertificateDer::pem_file_iter(chain).and_then(Iterator::collect);
    let certificates = certificates.with_context(|| unreadable(chain))?;
    let private = PrivateKeyDer::from_pem_file(key).with_context(|| unreadable(key))?;
    let unfit = || format!("{} is not a certificate for the key in {}", chain.display(), key.display());
    acceptor(certificates, private).with_context(unfit)
}

fn acceptor(chain: Vec<CertificateDer<'static>>, key: PrivateKeyDer<'static>) -> Result<TlsAcceptor, rustls::Error> {
    #[allow(deprecated, reason = "ring is the one provider that we build with")]
    let mut config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}
