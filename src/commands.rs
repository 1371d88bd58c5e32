mod agent;
mod arrays;
mod devices;
mod doctor;
mod jobs;
mod login;
mod nodes;
mod portal;
mod run;
mod service;
mod slices;
mod submit;
mod tokens;
mod up;
mod users;
mod waiting;

use anyhow::Result;
use clap::{Args, Parser, Subcommand};
use oclave_client::Client;

/// A web-managed cluster of unequal OpenCL devices
#[derive(Parser)]
#[command(name = "oclave", version, max_term_width = 110)]
#[command(after_help = "Begin with `oclave up --demo`. Commands that call a portal use OCLAVE_URL, OCLAVE_TOKEN and \
    OCLAVE_CA, or else the saved sign-in.")]
pub enum Command {
    /// Run a portal and an agent on this machine
    Up(up::Up),
    /// Run the portal: accounts, scheduler, API and pages
    Portal(portal::Options),
    /// Offer this machine's devices to a portal
    Agent(agent::Agent),
    /// Sign this command line in with a one-time link
    Login(login::Login),
    /// End the saved sign-in
    Logout,
    /// Run a job file
    Submit(submit::Submit),
    /// Run an unmodified OpenCL program on the cluster
    Run(run::Run),
    /// Print the settings of `run` for a shell or a notebook: eval "$(oclave env)"
    Env(run::Needs),
    /// Check each step from the OpenCL loader to a kernel's result
    Doctor(run::Needs),
    /// List and end programs' slices
    Slices(Group<slices::List, slices::Action>),
    /// List jobs, fetch their results, cancel and delete them
    Jobs(Group<jobs::List, jobs::Action>),
    /// Store, fetch and delete arrays
    Arrays(Group<arrays::List, arrays::Action>),
    /// List and inspect devices
    Devices(Group<devices::List, devices::Action>),
    /// List, add and remove nodes
    Nodes(Group<nodes::List, nodes::Action>),
    /// List, add and change users
    Users(Group<users::List, users::Action>),
    /// List, create and revoke API tokens
    Tokens(Group<tokens::List, tokens::Action>),
}

impl Command {
    pub fn run(self) -> Result<()> {
        let client = Client::from_environment;
        match self {
            Self::Up(up) => up.run(),
            Self::Portal(portal) => portal.run(),
            Self::Agent(agent) => agent.run(),
            Self::Login(login) => login.run(),
            Self::Logout => login::logout(),
            Self::Submit(submit) => submit.run(),
            Self::Run(run) => run.run(),
            Self::Env(needs) => needs.print(),
            Self::Doctor(needs) => doctor::run(needs),
            Self::Slices(group) => group.action(slices::Action::List).run(&client()?),
            Self::Jobs(group) => group.action(jobs::Action::List).run(&client()?),
            Self::Arrays(group) => group.action(arrays::Action::List).run(&client()?),
            Self::Devices(group) => group.action(devices::Action::List).run(&client()?),
            Self::Nodes(group) => group.action(nodes::Action::List).run(&client()?),
            Self::Users(group) => group.action(users::Action::List).run(),
            Self::Tokens(group) => group.action(tokens::Action::List).run(&client()?),
        }
    }
}

/// A command such as `jobs`, which lists them unless it is given another action.
#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Group<List: Args, Action: Subcommand> {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    list: List,
}

impl<List: Args, Action: Subcommand> Group<List, Action> {
    fn action(self, list: fn(List) -> Action) -> Action {
        self.action.unwrap_or_else(|| list(self.list))
    }
}

/// Splits an argument such as `rack=3`.
fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()));
    pair.filter(|(name, _)| !name.is_empty()).ok_or("write it as NAME=VALUE")
}

/// Parses one of an enum's words, and lists them in the help and in errors.
fn word<T>() -> impl clap::builder::TypedValueParser<Value = T>
where
    T: strum::VariantArray + std::str::FromStr<Err = strum::ParseError> + ToString + Clone + Send + Sync,
{
    use clap::builder::{PossibleValuesParser, TypedValueParser};
    PossibleValuesParser::new(T::VARIANTS.iter().map(T::to_string)).try_map(|word| word.parse::<T>())
}
