//! API tokens.

use oclave_protocol::{
    TokenId,
    api::{IssuedToken, NewToken, Page, SignIn, Token, User},
};

use super::{
    Accounts, Caller,
    credentials::{self, Credential, Kind},
};
use crate::{
    Error, Paging, Result, limits,
    store::{self, Statement, sql},
};

impl Accounts {
    /// The newest first. An admin sees everyone's.
    pub async fn tokens(&self, caller: &Caller, paging: &Paging) -> Result<Page<Token>> {
        let page = visible(caller).and("c.id < ?", paging.cursor::<TokenId>()?);
        let tokens = self.select_tokens(page.then(sql!("ORDER BY c.id DESC LIMIT ?", paging.fetch()?))).await?;
        paging.page(tokens, |token| token.id)
    }

    pub async fn add_token(&self, caller: &Caller, new: NewToken) -> Result<IssuedToken> {
        self.issue_token(&caller.user, new, None).await
    }

    /// Spends a sign-in link on a token.
    pub async fn token_by_link(&self, sign_in: SignIn) -> Result<IssuedToken> {
        check_name("token_name", &sign_in.token_name)?;
        let _changing = self.changing.lock().await;
        let holder = credentials::holder(&self.store, Kind::Link, &sign_in.secret).await?;
        let new = NewToken { name: sign_in.token_name, expires_in: None };
        self.issue_token(&holder.user, new, Some(credentials::spend(&holder))).await
    }

    pub async fn revoke_token(&self, caller: &Caller, id: TokenId) -> Result<()> {
        if self.select_tokens(visible(caller).and("c.id = ?", Some(id))).await?.is_empty() {
            return Err(Error::not_found(format!("you have no token {id}")));
        }
        self.restrict(vec![credentials::delete(id)]).await
    }

    pub(crate) async fn issue_token(&self, user: &User, new: NewToken, also: Option<Statement>) -> Result<IssuedToken> {
        check_name("name", &new.name)?;
        let mut credential = Credential::new(Kind::Token, user.id, new.expires_in)?;
        credential.name = new.name;
        self.store.write(also.into_iter().chain(credential.insert()).collect()).await?;
        let Credential { id, name, secret, created_at, expires_at, .. } = credential;
        Ok(IssuedToken { token: Token { id, name, user: user.name.clone(), created_at, expires_at }, secret })
    }

    async fn select_tokens(&self, select: Statement) -> Result<Vec<Token>> {
        let token = |(id, name, user, created_at, expires_at)| Token {
            id: TokenId(id),
            name,
            user,
            created_at: store::time(created_at),
            expires_at: store::time(expires_at),
        };
        Ok(self.store.all(select).await?.into_iter().map(token).collect())
    }
}

fn visible(caller: &Caller) -> Statement {
    let select = "SELECT c.id, c.name, users.name, c.created_at, expires_at
        FROM credentials c JOIN users ON users.id = user_id WHERE kind = ? AND expires_at > ?";
    sql!(select, Kind::Token, store::now()).and("user_id = ?", caller.scope())
}

fn check_name(field: &str, name: &str) -> Result<()> {
    if name.trim().is_empty() || name.len() > limits::LABEL_BYTES || name.contains(char::is_control) {
        let detail = format!("a token needs a name, on one line of up to {} bytes", limits::LABEL_BYTES);
        return Err(Error::invalid(field, detail));
    }
    Ok(())
}
