//! Every kind of secret that a user issues or holds. Only digests are stored.

use std::time::Duration;

use jiff::Timestamp;
use oclave_protocol::{Secret, Span, TokenId, UserId};
use sqlx::FromRow;

use super::{Caller, users::UserRow};
use crate::{
    Error, Result, limits,
    store::{self, Statement, Store, Value, sql},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Kind {
    Token,
    Session,
    Link,
    Join,
}

impl Kind {
    fn default_life(self) -> Duration {
        Duration::from_hours(match self {
            Self::Token => 90 * 24,
            Self::Session => 30 * 24,
            Self::Link => 24,
            Self::Join => 1,
        })
    }

    fn refusal(self) -> &'static str {
        match self {
            Self::Token => "the token is unknown, expired or revoked; sign in again with `oclave login`",
            Self::Session => "the session has ended; sign in again",
            Self::Link => {
                "the sign-in link has been used, has expired or was replaced; get another with `oclave users link`"
            }
            Self::Join => {
                "the join token has been used, has expired or was revoked; get another with `oclave nodes join-token`"
            }
        }
    }
}

impl From<Kind> for Value {
    fn from(kind: Kind) -> Self {
        <&str>::from(kind).into()
    }
}

/// A credential about to be stored.
pub(crate) struct Credential {
    kind: Kind,
    user: UserId,
    pub id: TokenId,
    pub secret: Secret,
    pub name: String,
    /// Only links and join tokens are used up.
    pub uses: u32,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
}

impl Credential {
    pub fn new(kind: Kind, user: UserId, life: Option<Span>) -> Result<Self> {
        let life = life.map_or(kind.default_life(), |span| span.0);
        if life.is_zero() || life > limits::TOKEN_LIFE {
            return Err(Error::invalid("expires_in", "expected more than 0s and at most 3650 days"));
        }
        let (id, secret, created_at) = (TokenId(store::new_id()), Secret::random(), store::now());
        Ok(Self { kind, user, id, secret, name: String::new(), uses: 1, created_at, expires_at: created_at + life })
    }

    /// Also clears out those that are of no more use.
    pub fn insert(&self) -> Vec<Statement> {
        let Self { kind, user, id, ref secret, ref name, uses, created_at, expires_at } = *self;
        let insert = "INSERT INTO credentials VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
        vec![
            sql!("DELETE FROM credentials WHERE expires_at <= ? OR uses <= 0", created_at),
            sql!(insert, id, kind, secret.digest(), user, name, uses, created_at, expires_at),
        ]
    }
}

/// The user behind a secret that is still good.
pub(crate) async fn holder(store: &Store, kind: Kind, secret: &Secret) -> Result<Caller> {
    #[derive(FromRow)]
    struct Row {
        #[sqlx(flatten)]
        user: UserRow,
        credential: i64,
        expires_at: i64,
    }
    let select = "SELECT users.*, c.id AS credential, c.expires_at FROM credentials c JOIN users ON users.id = user_id
        WHERE digest = ? AND kind = ? AND expires_at > ? AND uses > 0 AND disabled = 0";
    let row: Option<Row> = store.one(sql!(select, secret.digest(), kind, store::now())).await?;
    let row = row.ok_or_else(|| Error::unauthorized(kind.refusal()))?;
    Ok(Caller { user: row.user.user()?, credential: TokenId(row.credential), expires_at: store::time(row.expires_at) })
}

pub(crate) fn renew(holder: &Caller) -> Statement {
    sql!("UPDATE credentials SET expires_at = ? WHERE id = ?", store::now() + limits::TOKEN_LIFE, holder.credential)
}

pub(crate) fn spend(holder: &Caller) -> Statement {
    sql!("UPDATE credentials SET uses = uses - 1 WHERE id = ?", holder.credential)
}

pub(crate) fn delete(id: TokenId) -> Statement {
    sql!("DELETE FROM credentials WHERE id = ?", id)
}
