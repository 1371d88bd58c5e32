use anyhow::Result;
use clap::{Args, Subcommand};
use itertools::Itertools;
use oclave_client::Client;
use oclave_protocol::{
    Span, TokenId,
    api::{NewJoinToken, Node, NodeChange, NodeInfo},
};

use crate::terminal::{self, Style};

#[derive(Subcommand)]
pub enum Action {
    /// List the nodes
    List(List),
    /// Print a token for `oclave agent --join`
    JoinToken {
        /// How many nodes may join with it [default: 1]
        #[arg(long, value_name = "N")]
        uses: Option<u32>,
        /// How long it works [default: 1h]
        #[arg(long, value_name = "DURATION")]
        expires_in: Option<Span>,
    },
    /// List the join tokens that are neither used up nor expired
    JoinTokens(List),
    /// End a join token now; nodes that have joined with it stay
    RevokeJoinToken { id: TokenId },
    /// Forget a node; its agent needs a new token to return
    Remove { name: String },
    /// Let everyone use a node that cannot confine its workers
    AllowUnconfined {
        name: String,
        /// Keep it for admins again
        #[arg(long)]
        revoke: bool,
    },
}

#[derive(Args)]
pub struct List {
    #[command(flatten)]
    style: Style,
}

impl Action {
    pub fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::List(List { style }) => style.list(
                client.nodes(),
                "No node has joined. Get a token with `oclave nodes join-token`, and run `oclave agent --join TOKEN`.",
                ["NAME", "STATE", "DEVICES", "CORES", "MEMORY", "CPU", "LABELS", "PROBLEMS"],
                row,
            ),
            Self::JoinToken { uses, expires_in } => {
                terminal::print(client.join_token(&NewJoinToken { uses, expires_in })?.token)
            }
            Self::JoinTokens(List { style }) => style.list(
                client.join_tokens(),
                "There is no join token. Make one with `oclave nodes join-token`.",
                ["ID", "MADE BY", "USES LEFT", "EXPIRES"],
                |it| [it.id.to_string(), it.user.clone(), it.uses.to_string(), terminal::time(it.expires_at)],
            ),
            Self::RevokeJoinToken { id } => Ok(client.revoke_join_token(id)?),
            Self::Remove { name } => Ok(client.remove_node(&name)?),
            Self::AllowUnconfined { name, revoke } => {
                Ok(client.change_node(&name, &NodeChange { allow_unconfined: Some(!revoke) }).map(drop)?)
            }
        }
    }
}

fn row(node: &Node) -> [String; 8] {
    [
        node.name.clone(),
        if node.online { "online".into() } else { format!("offline since {}", terminal::time(node.seen_at)) },
        node.devices.to_string(),
        node.info.cores.to_string(),
        terminal::size(node.info.memory),
        terminal::or_blank(node.load.map(|load| terminal::percent(load.cpu))),
        node.info.labels.iter().map(|(key, value)| format!("{key}={value}")).join(","),
        warnings(&node.info).join("; "),
    ]
}

pub fn warnings(node: &NodeInfo) -> impl Iterator<Item = String> {
    let unconfined = node.unconfined.iter().map(|reason| format!("workers are not confined: {reason}"));
    unconfined.chain(node.problems.iter().cloned())
}
