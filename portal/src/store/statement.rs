use std::{borrow::Cow, fmt::Write};

use bytes::Bytes;
use jiff::Timestamp;
use oclave_protocol::{
    ArrayId, Digest, JobId, NodeId, TokenId, UserId,
    api::{JobState, Role},
};
use serde::Serialize;
use sqlx::{Any, AssertSqlSafe, any::AnyArguments, query::Query};

use super::Engine;

/// A [`Statement`] from its text and a value for each `?`.
macro_rules! sql {
    ($text:expr $(, $value:expr)* $(,)?) => {
        $crate::store::Statement::new($text, vec![$($value.into()),*])
    };
}
pub(crate) use sql;

/// SQL that both engines understand. Its text is made of literals only, so users' text is always a value.
#[derive(Clone)]
pub(crate) struct Statement {
    text: Cow<'static, str>,
    values: Vec<Value>,
}

impl Statement {
    pub fn new(text: &'static str, values: Vec<Value>) -> Self {
        Self { text: text.into(), values }
    }

    pub fn then(mut self, more: Self) -> Self {
        self.text.to_mut().extend([" ", &more.text]);
        self.values.extend(more.values);
        self
    }

    /// Adds a condition with one `?`, if there is a value for it.
    pub fn and(self, condition: &'static str, value: Option<impl Into<Value>>) -> Self {
        match value {
            Some(value) => self.then(sql!("AND")).then(sql!(condition, value)),
            None => self,
        }
    }

    pub(super) fn query(self, engine: Engine) -> Query<'static, Any, AnyArguments> {
        let text = match engine {
            Engine::Sqlite => self.text.into_owned(),
            Engine::Postgres => numbered(&self.text),
        };
        self.values.into_iter().fold(sqlx::query(AssertSqlSafe(text)), |query, value| match value {
            Value::Integer(number) => query.bind(number),
            Value::Text(text) => query.bind(text),
            Value::Bytes(bytes) => query.bind(bytes.map(Vec::from)),
        })
    }
}

/// Writes placeholders as PostgreSQL wants them.
fn numbered(text: &str) -> String {
    text.split('?').enumerate().fold(String::new(), |mut numbered, (index, piece)| {
        if index > 0 {
            _ = write!(numbered, "${index}");
        }
        numbered + piece
    })
}

/// A null has a type too, because PostgreSQL asks for one.
#[derive(Clone)]
pub(crate) enum Value {
    Integer(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Bytes>),
}

impl Value {
    pub fn json(value: &impl Serialize) -> Self {
        Self::Text(Some(serde_json::to_string(value).expect("records have only text keys")))
    }
}

macro_rules! values {
    ($($variant:ident: $($source:ty),+ => $convert:expr;)*) => {$($(
        impl From<Option<$source>> for Value {
            fn from(value: Option<$source>) -> Self {
                Self::$variant(value.map($convert))
            }
        }

        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Some(value).into()
            }
        }
    )+)*};
}

values! {
    Integer: bool, u32 => i64::from;
    Integer: ArrayId, JobId, NodeId, TokenId, UserId => |id| id.0;
    Integer: Timestamp => Timestamp::as_microsecond;
    // PostgreSQL's text cannot hold a NUL, and no name that we store has one.
    Text: &str, &String => |text| text.replace('\0', "\u{fffd}");
    Text: Digest, JobState, Role => |word| word.to_string();
    Bytes: Bytes => std::convert::identity;
}
