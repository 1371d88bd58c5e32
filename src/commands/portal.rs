use std::{net::SocketAddr, path::PathBuf};

use anyhow::Result;
use clap::Args;
use oclave_portal::{Config, Server, Transport};
use tokio::runtime::Builder;
use url::Url;

use super::service;
use crate::terminal;

#[derive(Args)]
pub struct Options {
    /// The address to listen on; any but a loopback one speaks TLS
    #[arg(long, env = "OCLAVE_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8642")]
    listen: SocketAddr,
    /// The URL by which others reach the portal
    #[arg(long, env = "OCLAVE_PUBLIC_URL")]
    url: Option<Url>,
    /// The folder of the portal's data [default: ~/.local/share/oclave/portal]
    #[arg(long, env = "OCLAVE_PORTAL_DATA", value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// A PostgreSQL database to use in place of SQLite
    #[arg(long, env = "OCLAVE_DATABASE", value_name = "URL", hide_env_values = true)]
    database: Option<String>,
    /// A certificate chain (PEM) to serve in place of one from the portal's own CA
    #[arg(long, env = "OCLAVE_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// That certificate's private key (PEM)
    #[arg(long, env = "OCLAVE_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Speak plain HTTP on any address; only for use behind a proxy that adds TLS
    #[arg(long, env = "OCLAVE_PLAIN_HTTP", value_parser = clap::builder::BoolishValueParser::new())]
    plain_http: bool,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let config = self.config()?;
        service::run(Builder::new_multi_thread(), "warn,oclave=info", async |shutdown| {
            let token_file = config.data.join("admin.token");
            let server = Server::start(config).await?;
            terminal::note(format_args!("The portal is at {}", server.url()));
            terminal::note(format_args!("The admin's API token is in {}", token_file.display()));
            server.serve(shutdown).await
        })
    }

    pub fn config(self) -> Result<Config> {
        let transport = match (self.tls_cert.zip(self.tls_key), self.plain_http) {
            (Some(_), true) => anyhow::bail!("--plain-http and --tls-cert contradict each other; keep one"),
            (Some((chain, key)), false) => Transport::Certificate { chain, key },
            (None, true) => Transport::PlainHttp,
            (None, false) => Transport::Automatic,
        };
        let data = service::data_folder(self.data, "portal")?;
        Ok(Config { listen: self.listen, url: self.url, data, database: self.database, transport })
    }
}
