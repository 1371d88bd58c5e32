use std::collections::HashMap;

use oclave_protocol::{
    UserId,
    api::{NewUser, Page, Role, SignInLink, User, UserChange},
};
use sqlx::FromRow;

use super::{
    Accounts, Caller,
    credentials::{Credential, Kind},
};
use crate::{
    Error, Paging, Result,
    dispatch::BARRED,
    limits,
    store::{self, Store, sql},
};

impl Accounts {
    pub async fn users(&self, caller: &Caller, paging: &Paging) -> Result<Page<User>> {
        caller.require(Role::Admin)?;
        let select = sql!("SELECT * FROM users WHERE TRUE").and("name > ?", paging.cursor.as_ref());
        let rows: Vec<UserRow> = self.store.all(select.then(sql!("ORDER BY name LIMIT ?", paging.fetch()?))).await?;
        paging.page(rows.iter().map(UserRow::user).collect::<Result<Vec<_>>>()?, |user| user.name.clone())
    }

    pub async fn add_user(&self, caller: &Caller, new: NewUser) -> Result<User> {
        caller.require(Role::Admin)?;
        self.create_user(new).await
    }

    pub async fn change_user(&self, caller: &Caller, name: &str, change: UserChange) -> Result<User> {
        caller.require(Role::Admin)?;
        let _changing = self.changing.lock().await;
        let mut user = self.user(name).await?;
        user.role = change.role.unwrap_or(user.role);
        user.disabled = change.disabled.unwrap_or(user.disabled);
        if (user.role != Role::Admin || user.disabled) && self.admins().await?.iter().all(|admin| admin.id == user.id) {
            return Err(Error::conflict(format!("{} is the last admin; make another user an admin first", user.name)));
        }
        let update = sql!("UPDATE users SET role = ?, disabled = ? WHERE id = ?", user.role, user.disabled, user.id);
        self.restrict(vec![update]).await?;
        match &self.dispatcher {
            Some(dispatcher) if may_run(&user) => dispatcher.trust_jobs(user.id, user.role == Role::Admin).await?,
            Some(dispatcher) => {
                dispatcher.change(|state| state.end_slices(|held| held.owner == user.id, BARRED));
                dispatcher.cancel_jobs(user.id).await?;
            }
            None => {}
        }
        Ok(user)
    }

    pub async fn link(&self, caller: &Caller, name: &str) -> Result<SignInLink> {
        caller.require(Role::Admin)?;
        self.issue_link(name).await
    }

    /// For whoever can read the portal's own files. The user's older links stop working.
    pub(crate) async fn issue_link(&self, name: &str) -> Result<SignInLink> {
        let user = self.user(name).await?;
        if user.disabled {
            return Err(Error::conflict(format!("{} is disabled; enable the user first", user.name)));
        }
        let link = Credential::new(Kind::Link, user.id, None)?;
        let void = sql!("DELETE FROM credentials WHERE user_id = ? AND kind = ?", user.id, Kind::Link);
        self.store.write([void].into_iter().chain(link.insert()).collect()).await?;
        Ok(SignInLink { link: self.site.invitation(link.secret).to_link().into(), expires_at: link.expires_at })
    }

    /// The oldest enabled admin. A new database gets one, without a password.
    pub(crate) async fn first_admin(&self) -> Result<User> {
        match self.admins().await?.into_iter().next() {
            Some(admin) => Ok(admin),
            None => self.create_user(NewUser { name: "admin".to_owned(), role: Role::Admin }).await,
        }
    }

    async fn create_user(&self, NewUser { name, role }: NewUser) -> Result<User> {
        let name = name.to_ascii_lowercase();
        let valid = name.len() <= limits::NAME_BYTES
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-@".contains(c));
        if !valid {
            let rule = "letters, digits, \".\", \"_\", \"-\" and \"@\", and starts with a letter or a digit";
            return Err(Error::invalid("name", format!("a user's name has up to {} {rule}", limits::NAME_BYTES)));
        }
        let _changing = self.changing.lock().await;
        if self.find_user(&name).await?.is_some() {
            return Err(Error::conflict(format!("there is already a user {name}; choose another name")));
        }
        let user = User { id: UserId(store::new_id()), name, role, disabled: false, created_at: store::now() };
        let insert = sql!("INSERT INTO users VALUES (?, ?, ?, 0, NULL, ?)", user.id, &user.name, role, user.created_at);
        self.store.write(vec![insert]).await?;
        Ok(user)
    }

    async fn admins(&self) -> Result<Vec<User>> {
        let select = sql!("SELECT * FROM users WHERE role = ? AND disabled = 0 ORDER BY id", Role::Admin);
        self.store.all::<UserRow>(select).await?.iter().map(UserRow::user).collect()
    }

    async fn user(&self, name: &str) -> Result<User> {
        self.find_user(name).await?.ok_or_else(|| Error::not_found(format!("there is no user {name:?}")))?.user()
    }

    pub(super) async fn find_user(&self, name: &str) -> Result<Option<UserRow>> {
        self.store.one(sql!("SELECT * FROM users WHERE name = ?", &name.to_ascii_lowercase())).await
    }
}

/// Those of `ids` who may run programs.
pub(crate) async fn active_users(store: &Store, ids: Vec<UserId>) -> Result<HashMap<UserId, User>> {
    let mut users = HashMap::new();
    for id in ids {
        let row: Option<UserRow> = store.one(sql!("SELECT * FROM users WHERE id = ?", id)).await?;
        users.extend(row.map(|row| row.user()).transpose()?.filter(may_run).map(|user| (id, user)));
    }
    Ok(users)
}

fn may_run(user: &User) -> bool {
    !user.disabled && user.role >= Role::User
}

#[derive(FromRow)]
pub(super) struct UserRow {
    id: i64,
    name: String,
    role: String,
    disabled: i64,
    pub password_hash: Option<String>,
    created_at: i64,
}

impl UserRow {
    pub fn user(&self) -> Result<User> {
        Ok(User {
            id: UserId(self.id),
            name: self.name.clone(),
            role: store::parse(&self.role)?,
            disabled: self.disabled != 0,
            created_at: store::time(self.created_at),
        })
    }
}
