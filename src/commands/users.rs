use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgGroup, Args, Subcommand};
use oclave_client::Client;
use oclave_protocol::api::{NewUser, Role, SignInLink, UserChange};
use tokio::runtime::Builder;

use super::{service, word};
use crate::terminal::{self, Style};

#[derive(Subcommand)]
pub enum Action {
    /// List the users
    List(List),
    /// Add a user, and print their sign-in link
    Add {
        name: String,
        /// A viewer sees nodes and devices, a user also runs jobs, an admin manages everything
        #[arg(long, default_value_t, value_parser = word::<Role>())]
        role: Role,
    },
    /// Print a one-time link that sets a password in a browser, or serves `oclave login`
    Link {
        name: String,
        /// The portal's data folder; on its host, this needs no sign-in
        #[arg(long, value_name = "DIR")]
        data: Option<PathBuf>,
        /// With --data: the portal's PostgreSQL database, if it has one
        #[arg(long, env = "OCLAVE_DATABASE", value_name = "URL", hide_env_values = true)]
        database: Option<String>,
    },
    /// Change a user's role, or shut them out or let them in again
    #[command(group = ArgGroup::new("change").required(true).multiple(true))]
    Set {
        name: String,
        /// The new role
        #[arg(long, group = "change", value_parser = word::<Role>())]
        role: Option<Role>,
        /// Refuse the user's password and tokens
        #[arg(long, group = "change", conflicts_with = "enable")]
        disable: bool,
        /// Accept them again
        #[arg(long, group = "change")]
        enable: bool,
    },
}

#[derive(Args)]
pub struct List {
    #[command(flatten)]
    style: Style,
}

impl Action {
    pub fn run(self) -> Result<()> {
        let client = Client::from_environment;
        match self {
            Self::List(List { style }) => {
                style.list(client()?.users(), "There is no user.", ["NAME", "ROLE", "STATE", "ADDED"], |user| {
                    let state = if user.disabled { "disabled" } else { "enabled" };
                    [user.name.clone(), user.role.to_string(), state.into(), terminal::time(user.created_at)]
                })
            }
            Self::Add { name, role } => {
                let client = client()?;
                let user = client.add_user(&NewUser { name, role })?;
                print_link(&client.sign_in_link(&user.name)?)
            }
            Self::Link { name, data: None, .. } => print_link(&client()?.sign_in_link(&name)?),
            Self::Link { name, data: Some(data), database } => {
                service::run(Builder::new_current_thread(), "warn", async |_| {
                    print_link(&oclave_portal::sign_in_link(&data, database.as_deref(), &name).await?)
                })
            }
            Self::Set { name, role, disable, enable } => {
                let change = UserChange { role, disabled: (disable || enable).then_some(disable) };
                Ok(client()?.change_user(&name, &change).map(drop)?)
            }
        }
    }
}

fn print_link(link: &SignInLink) -> Result<()> {
    let until = terminal::time(link.expires_at);
    terminal::note(format_args!("This link works once, until {until}: in a browser, or with `oclave login 'LINK'`."));
    terminal::print(&link.link)
}
