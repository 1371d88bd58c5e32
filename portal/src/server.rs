//! Starts and stops a portal.

mod addresses;
mod connections;
mod drain;
mod folder;
mod tls;
mod upgrade;

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use oclave_protocol::{
    Digest, Secret, Span,
    api::{IssuedToken, NewToken, SignInLink},
};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::DropGuard;
use url::Url;

use self::{addresses::Addresses, folder::Folder, tls::Authority};
pub(crate) use self::{drain::drain_unread, upgrade::take_over};
use crate::{
    Portal,
    accounts::{
        Accounts,
        credentials::{self, Kind},
    },
    arrays::Files,
    limits, routes,
    site::Site,
    store::Store,
};

const ADMIN_TOKEN: &str = "admin.token";
const SITE: &str = "site";

#[derive(Clone)]
pub struct Config {
    pub listen: SocketAddr,
    /// The name by which others reach the portal.
    pub url: Option<Url>,
    pub data: PathBuf,
    /// A PostgreSQL URL; without one, SQLite in the data folder.
    pub database: Option<String>,
    pub transport: Transport,
}

#[derive(Clone, Debug)]
pub enum Transport {
    /// Plain HTTP on loopback, and TLS with the portal's own CA on any other address.
    Automatic,
    /// TLS with these PEM files.
    Certificate { chain: PathBuf, key: PathBuf },
    /// For use behind a proxy.
    PlainHttp,
}

/// A portal that is bound to its port.
pub struct Server {
    portal: Portal,
    store: Store,
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    local_url: Url,
    folder: Folder,
    _stop: DropGuard,
}

impl Server {
    pub async fn start(config: Config) -> anyhow::Result<Self> {
        let folder = Folder::claim(&config.data)?;
        let unbound = || format!("cannot listen on {}; choose another address with --listen", config.listen);
        let listener = TcpListener::bind(config.listen).await.with_context(unbound)?;
        let addresses = Addresses::new(&config, listener.local_addr()?)?;
        let store = Store::open(config.database.as_deref(), &folder.database(config.database.is_none())?).await?;
        let authority = Authority::open(&store).await?;
        let files = Files::open(&folder.arrays()?, Digest::of(authority.pem.as_bytes()))?;
        let tls = match &config.transport {
            Transport::Certificate { chain, key } => Some(tls::from_files(chain, key)?),
            Transport::Automatic | Transport::PlainHttp if addresses.own_ca => Some(authority.issue(addresses.names)?),
            Transport::Automatic | Transport::PlainHttp => None,
        };
        if !matches!(config.transport, Transport::Certificate { .. }) {
            folder.write("ca.pem", &authority.pem, 0o644)?;
        }
        let Addresses { url, others, local: local_url, own_ca, .. } = addresses;
        let site = Site { url, other_addresses: others, ca_pem: authority.pem, pinned: own_ca };
        store.set(SITE, &site).await?;

        let portal = Portal::open(store.clone(), files, site).await?;
        let stop = portal.stopping.clone().drop_guard();
        let server = Self { portal, store, listener, tls, local_url, folder, _stop: stop };
        server.admin_token().await?;
        Ok(server)
    }

    /// As others reach it.
    pub fn url(&self) -> &Url {
        &self.portal.site.url
    }

    /// As this host reaches it.
    pub fn local_url(&self) -> &Url {
        &self.local_url
    }

    /// The CA that clients must pin, if any.
    pub fn ca_pem(&self) -> Option<&str> {
        self.portal.site.pinned.then_some(&self.portal.site.ca_pem)
    }

    /// The token in the data folder, which gets the longest life anew. One that is lost or no admin's is replaced.
    pub async fn admin_token(&self) -> anyhow::Result<Secret> {
        let accounts = &self.portal.accounts;
        if let Some(kept) = self.folder.read(ADMIN_TOKEN).map(|text| Secret::from(text.trim()))
            && let Ok(holder) = credentials::holder(&self.store, Kind::Token, &kept).await
            && holder.is_admin()
        {
            self.store.write(vec![credentials::renew(&holder)]).await?;
            return Ok(kept);
        }
        let new = NewToken { name: ADMIN_TOKEN.to_owned(), expires_in: Some(Span(limits::TOKEN_LIFE)) };
        let revoke = self.store.setting(ADMIN_TOKEN).await?.map(credentials::delete);
        let IssuedToken { token, secret } = accounts.issue_token(&accounts.first_admin().await?, new, revoke).await?;
        self.store.set(ADMIN_TOKEN, &token.id).await?;
        self.folder.write(ADMIN_TOKEN, &format!("{}\n", secret.reveal()), 0o600)?;
        Ok(secret)
    }

    /// Serves until `shutdown`. Running jobs go on, and the next start takes them up.
    pub async fn serve(self, shutdown: impl Future<Output = ()> + Send + 'static) -> anyhow::Result<()> {
        let (stopping, dispatcher) = (self.portal.stopping.clone(), self.portal.dispatcher.clone());
        let serving = connections::serve(self.listener, self.tls, routes::router(self.portal), &stopping);
        tokio::join!(serving, async {
            shutdown.await;
            stopping.cancel();
        });
        let excused = dispatcher.excuse_runs().await;
        self.store.close().await;
        Ok(excused?)
    }
}

/// A sign-in link for whoever can read the portal's data, whether or not the portal runs.
pub async fn sign_in_link(data: &Path, database: Option<&str>, user: &str) -> anyhow::Result<SignInLink> {
    let file = data.join(folder::DATABASE);
    let absent = || format!("no portal has run with the data folder {}; check --data and --database", data.display());
    ensure!(database.is_some() || file.try_exists()?, absent());
    let store = Store::open(database, &file).await?;
    let link = async {
        let site = store.setting(SITE).await?.with_context(absent)?;
        Ok(Accounts::new(store.clone(), site, None).issue_link(user).await?)
    };
    let link = link.await;
    store.close().await;
    link
}
