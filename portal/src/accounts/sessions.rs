//! Signing in and out in a browser.

use std::net::IpAddr;

use jiff::Timestamp;
use oclave_protocol::{Secret, api::User};

use super::{
    Accounts, Caller,
    credentials::{self, Credential, Kind},
};
use crate::{
    Error, Result,
    store::{Statement, sql},
};

pub struct Session {
    pub secret: Secret,
    pub expires_at: Timestamp,
}

impl Accounts {
    pub async fn sign_in(&self, name: &str, password: &str, from: IpAddr) -> Result<Session> {
        let wrong = || Error::unauthorized("the name or the password is wrong; an admin can send you a sign-in link");
        let (user, hash) = self.check_password(name.trim(), password, Some(from)).await?.ok_or_else(wrong)?;
        // A change of password meanwhile must not leave a session that the old one opened.
        let _changing = self.changing.lock().await;
        if self.find_user(&user.name).await?.and_then(|row| row.password_hash) != Some(hash) {
            return Err(wrong());
        }
        self.open_session(&user, Vec::new()).await
    }

    /// Whose link this is. It stays good, since mail programs open links to preview them.
    pub async fn peek_link(&self, link: &Secret) -> Result<User> {
        Ok(credentials::holder(&self.store, Kind::Link, link).await?.user)
    }

    pub async fn set_password_by_link(&self, link: &Secret, password: &str) -> Result<Session> {
        self.peek_link(link).await?;
        let hash = self.passwords.hash(password).await?;
        let _changing = self.changing.lock().await;
        let holder = credentials::holder(&self.store, Kind::Link, link).await?;
        let mut changes = set_password(&holder, &hash);
        changes.push(credentials::spend(&holder));
        self.open_session(&holder.user, changes).await
    }

    pub async fn change_password(&self, caller: &Caller, current: &str, new: &str) -> Result<()> {
        let checked = self.check_password(&caller.user.name, current, None).await?;
        checked.ok_or_else(|| Error::invalid("current", "this is not your present password"))?;
        let hash = self.passwords.hash(new).await?;
        let _changing = self.changing.lock().await;
        self.restrict(set_password(caller, &hash)).await
    }

    pub async fn sign_out(&self, caller: &Caller) -> Result<()> {
        self.restrict(vec![credentials::delete(caller.credential)]).await
    }

    /// The user and the stored hash, if the password is right and the user may sign in.
    async fn check_password(&self, name: &str, password: &str, from: Option<IpAddr>) -> Result<Option<(User, String)>> {
        let row = self.find_user(name).await?;
        let user = row.as_ref().map(|row| row.user()).transpose()?.filter(|user| !user.disabled);
        let found = user.zip(row.and_then(|row| row.password_hash));
        let right = self.passwords.verify(name, from, password, found.as_ref().map(|(_, hash)| hash.clone())).await?;
        Ok(found.filter(|_| right))
    }

    async fn open_session(&self, user: &User, mut changes: Vec<Statement>) -> Result<Session> {
        let session = Credential::new(Kind::Session, user.id, None)?;
        changes.extend(session.insert());
        self.restrict(changes).await?;
        Ok(Session { secret: session.secret, expires_at: session.expires_at })
    }
}

/// Also ends the user's other sessions.
fn set_password(Caller { user, credential, .. }: &Caller, hash: &str) -> Vec<Statement> {
    vec![
        sql!("UPDATE users SET password_hash = ? WHERE id = ?", hash, user.id),
        sql!("DELETE FROM credentials WHERE user_id = ? AND kind = ? AND id <> ?", user.id, Kind::Session, *credential),
    ]
}
