//! A whole cluster in one process.

use std::{net::SocketAddr, sync::mpsc, thread, time::Duration};

use anyhow::{Context, Result};
use clap::Args;
use oclave_client::{Address, Client, DeviceFilter, SignedIn};
use oclave_portal::Server;
use oclave_protocol::{
    Invitation, TokenId,
    api::{JoinToken, NewJoinToken, Node},
};
use tokio::{runtime::Builder, sync::oneshot, task::spawn_blocking};

use super::{
    agent::NodeOptions,
    portal,
    service::{self, Shutdown},
    submit, waiting,
};
use crate::{job_file::JobFile, terminal};

/// Tells this machine's node from others that have joined, whatever the portal names it.
const LABEL: (&str, &str) = ("runs", "portal");

#[derive(Args)]
pub struct Up {
    /// Also render the Mandelbrot example, and print the address of its page
    #[arg(long)]
    demo: bool,
    #[command(flatten)]
    portal: portal::Options,
    #[command(flatten)]
    node: NodeOptions,
}

impl Up {
    pub fn run(self) -> Result<()> {
        let agent_data = self.portal.data.as_ref().map(|data| data.join("agent"));
        let mut agent = self.node.config(service::data_folder(agent_data, "agent")?);
        let portal = self.portal.config()?;
        agent.listen = Some(SocketAddr::new(portal.listen.ip(), 0));
        agent.private.push(portal.data.clone());
        agent.labels.insert(LABEL.0.into(), LABEL.1.into());

        service::run(Builder::new_multi_thread(), "warn", async |shutdown| {
            let server = Server::start(portal).await?;
            let site = Address { url: server.url().clone(), ca: None };
            let ca = server.ca_pem().map_or_else(oclave_client::named_ca, |own| Ok(Some(own.into())))?;
            let address = Address { url: server.local_url().clone(), ca };
            let client = Client::new(address, server.admin_token().await?)?;

            // The portal stops last, so that it hears its agent leave.
            let (portal_needed, portal_unneeded) = oneshot::channel::<()>();
            let serving = tokio::spawn(server.serve(async { _ = portal_unneeded.await }));
            let node = async {
                let admin = client.clone();
                let (token_id, token) = spawn_blocking(move || local_join_token(&admin)).await??;
                agent.join = Some(token);
                let (online, was_online) = mpsc::channel();
                thread::spawn(move || {
                    if let Err(error) = welcome(&client, &site, self.demo, token_id, online) {
                        terminal::note(format_args!("error: {error:#}"));
                    }
                });
                match spawn_blocking(move || run_agent(agent, shutdown)).await? {
                    (Err(error), shutdown) if was_online.try_recv().is_ok() => {
                        terminal::note(format_args!("warning: this machine's node has stopped: {error:#}"));
                        terminal::note("The portal goes on. The next `oclave up` adds this machine again.");
                        shutdown.await;
                    }
                    (result, _) => result?,
                }
                drop(portal_needed);
                anyhow::Ok(())
            };
            tokio::try_join!(async { serving.await? }, node).map(drop)
        })
    }
}

/// On a runtime of its own, so that its tasks and their workers end with it even if the process goes on.
fn run_agent(config: oclave_agent::Config, mut shutdown: Shutdown) -> (Result<()>, Shutdown) {
    let result = service::block_on(Builder::new_current_thread(), oclave_agent::run(config, &mut shutdown));
    (result, shutdown)
}

/// The portal's public name may not resolve on its own machine.
fn local_join_token(client: &Client) -> Result<(TokenId, String)> {
    let JoinToken { id, token, .. } = client.join_token(&NewJoinToken::default())?;
    let invitation = Invitation::from_join_token(&token).context("the portal's join token is unreadable")?;
    let local = Invitation { portal: client.address().url.clone(), other_addresses: Vec::new(), ..invitation };
    Ok((id, local.to_join_token()))
}

fn welcome(client: &Client, site: &Address, demo: bool, join_token: TokenId, online: mpsc::Sender<()>) -> Result<()> {
    let signed_in = SignedIn { address: client.address().clone(), token: client.token().clone(), token_id: None };
    if let Err(error) = signed_in.save() {
        terminal::note(format_args!("warning: the command line is not signed in: {error}"));
    }
    let link = client.sign_in_link(&client.me()?.name)?.link;
    terminal::print(format_args!("Portal   {}\nSign in  {link}", site.url))?;

    let node = local_node(client)?;
    _ = online.send(());
    // Only a node's first start uses its token up.
    _ = client.revoke_join_token(join_token);
    for device in client.devices(DeviceFilter { node: Some(node.name), kind: None }) {
        let device = device?;
        let (info, memory) = (&device.info, terminal::size(device.info.memory));
        terminal::print(format_args!("Device   {}: {} ({}, {memory})", device.id, info.name, info.kind))?;
    }
    super::nodes::warnings(&node.info).for_each(|warning| terminal::note(format_args!("warning: {warning}")));
    if node.devices == 0 {
        terminal::note("This machine offers no device. Install its GPU's OpenCL driver, or PoCL for its CPU.");
    } else if demo {
        let job = submit::submit(client, &JobFile::demo()?)?;
        let job = waiting::until_ended(client, job)?;
        terminal::print(format_args!("Demo     {}", site.at(&format!("/jobs/{}", job.id))))?;
        waiting::verdict(&job)?;
    }
    terminal::print("Ready. Try `oclave devices` in another terminal; Ctrl-C stops the cluster.")
}

fn local_node(client: &Client) -> Result<Node> {
    loop {
        for node in client.nodes() {
            let node = node?;
            if node.online && node.info.labels.get(LABEL.0).is_some_and(|value| value == LABEL.1) {
                return Ok(node);
            }
        }
        thread::sleep(Duration::from_millis(50));
    }
}
