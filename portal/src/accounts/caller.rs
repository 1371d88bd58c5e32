use axum::http::StatusCode;
use jiff::Timestamp;
use oclave_protocol::{
    TokenId, UserId,
    api::{Role, User},
};

use crate::{Error, Result};

/// A user who has shown a valid secret.
#[derive(Clone, Debug)]
pub struct Caller {
    pub user: User,
    pub(crate) credential: TokenId,
    pub(crate) expires_at: Timestamp,
}

impl Caller {
    pub fn may(&self, role: Role) -> bool {
        self.user.role >= role
    }

    pub fn is_admin(&self) -> bool {
        self.may(Role::Admin)
    }

    pub fn require(&self, role: Role) -> Result<()> {
        if self.may(role) {
            return Ok(());
        }
        let User { name, role: held, .. } = &self.user;
        let detail = format!("this needs the role {role}, and {name} has the role {held}; ask an admin");
        Err(Error::new(StatusCode::FORBIDDEN, detail))
    }

    /// The one user whose jobs, arrays and tokens the caller sees; `None` for everyone's.
    pub(crate) fn scope(&self) -> Option<UserId> {
        (!self.is_admin()).then_some(self.user.id)
    }

    pub(crate) fn sees(&self, owner: UserId) -> bool {
        self.scope().is_none_or(|user| user == owner)
    }
}
