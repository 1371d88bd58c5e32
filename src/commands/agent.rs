use std::{net::SocketAddr, path::PathBuf};

use anyhow::Result;
use clap::Args;
use oclave_agent::Config;
use tokio::runtime::Builder;

use super::{assignment, service};

#[derive(Args)]
pub struct Agent {
    /// From `oclave nodes join-token`; needed only at the first start
    #[arg(long, env = "OCLAVE_JOIN", value_name = "TOKEN", hide_env_values = true)]
    join: Option<String>,
    /// The folder of the node's identity and caches [default: ~/.local/share/oclave/agent]
    #[arg(long, env = "OCLAVE_AGENT_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// Where programs connect; port 0 picks a free one [default: port 8643 of the address that reaches the portal]
    #[arg(long, env = "OCLAVE_AGENT_LISTEN", value_name = "ADDR")]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    node: NodeOptions,
}

impl Agent {
    pub fn run(self) -> Result<()> {
        let config = Config {
            join: self.join,
            listen: self.listen,
            ..self.node.config(service::data_folder(self.data, "agent")?)
        };
        // One thread keeps an idle agent small.
        service::run(Builder::new_current_thread(), "warn,oclave=info", async |shutdown| {
            oclave_agent::run(config, shutdown).await
        })
    }
}

#[derive(Args)]
pub struct NodeOptions {
    /// The node's name [default: the host's name]
    #[arg(long, env = "OCLAVE_NAME")]
    name: Option<String>,
    /// A label that jobs can ask for; may be repeated
    #[arg(long = "label", env = "OCLAVE_LABELS", value_name = "K=V", value_delimiter = ',', value_parser = assignment)]
    labels: Vec<(String, String)>,
    /// Offer only these devices: types (gpu, cpu), indices or parts of names, with commas between
    #[arg(long, env = "OCLAVE_DEVICES", value_name = "FILTER")]
    devices: Option<String>,
}

impl NodeOptions {
    pub fn config(self, data: PathBuf) -> Config {
        let private = [oclave_client::config_folder().ok(), service::data_folder(None, "portal").ok()];
        Config {
            join: None,
            data,
            listen: None,
            name: self.name,
            labels: self.labels.into_iter().collect(),
            devices: self.devices,
            private: private.into_iter().flatten().collect(),
        }
    }
}
