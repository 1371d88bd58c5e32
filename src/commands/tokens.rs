use anyhow::Result;
use clap::{Args, Subcommand};
use oclave_client::Client;
use oclave_protocol::{
    Span, TokenId,
    api::{IssuedToken, NewToken},
};

use crate::terminal::{self, Style, time};

#[derive(Subcommand)]
pub enum Action {
    /// List the tokens
    List(List),
    /// Make a token, and print its secret this once
    Create {
        /// What it is for
        name: String,
        /// How long it works [default: 90d]
        #[arg(long, value_name = "DURATION")]
        expires_in: Option<Span>,
    },
    /// End a token now
    Revoke { id: TokenId },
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
                client.tokens(),
                "There is no token. Make one with `oclave tokens create NAME`.",
                ["ID", "NAME", "USER", "CREATED", "EXPIRES"],
                |it| [it.id.to_string(), it.name.clone(), it.user.clone(), time(it.created_at), time(it.expires_at)],
            ),
            Self::Create { name, expires_in } => {
                let IssuedToken { token, secret } = client.create_token(&NewToken { name, expires_in })?;
                terminal::note(format_args!("Token {} works until {}.", token.id, time(token.expires_at)));
                terminal::print(secret.reveal())
            }
            Self::Revoke { id } => Ok(client.revoke_token(id)?),
        }
    }
}
