use anyhow::{Context, Result};
use clap::Args;
use oclave_client::{Client, Error, SignedIn};
use oclave_protocol::Invitation;

use crate::terminal;

#[derive(Args)]
pub struct Login {
    /// From `oclave users add` or `oclave users link`; put it in quotes
    link: String,
}

impl Login {
    pub fn run(self) -> Result<()> {
        let invitation = Invitation::from_link(&self.link).context(
            "this is not a sign-in link; copy all of it, in quotes, or ask an admin to run `oclave users link NAME`",
        )?;
        let (client, token) = Client::sign_in(&invitation, "command line")?;
        let address = client.address().clone();
        let (user, until) = (token.user, terminal::time(token.expires_at));
        let done = format!("Signed in to {} as {user}, until {until}.", address.url);
        SignedIn { address, token: client.token().clone(), token_id: Some(token.id) }.save()?;
        terminal::note(done);
        Ok(())
    }
}

pub fn logout() -> Result<()> {
    let saved = SignedIn::current()?.ok_or(Error::NotSignedIn)?;
    if let Some(id) = saved.token_id {
        let revoked = Client::new(saved.address.clone(), saved.token.clone())?.revoke_token(id);
        if let Some(error) = revoked.err().filter(|error| error.status() != Some(401)) {
            terminal::note(format_args!("warning: token {id} works until it expires or is revoked: {error}"));
        }
    }
    saved.forget()?;
    terminal::note(format_args!("Signed out of {}", saved.address.url));
    if let Some(earlier) = SignedIn::current()? {
        terminal::note(format_args!("Commands now go to {}", earlier.address.url));
    }
    Ok(())
}
