//! The database: SQLite or PostgreSQL behind one interface. Each service keeps its own queries.

mod statement;
mod writer;

use std::{
    fmt::Display,
    path::Path,
    str::FromStr,
    sync::atomic::{AtomicI64, Ordering},
    time::Duration,
};

use anyhow::{Context, bail};
use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};
use sqlx::{
    AnyPool, ConnectOptions, Executor, FromRow,
    any::{AnyConnectOptions, AnyPoolOptions, AnyRow},
    migrate::MigrateError,
};
use url::Url;

pub(crate) use self::statement::{Statement, Value, sql};
use self::writer::Writer;
use crate::{Error, Result};

const CONNECTIONS: u32 = 5;

#[derive(Clone)]
pub(crate) struct Store {
    engine: Engine,
    pool: AnyPool,
    writer: Writer,
}

#[derive(Clone, Copy, PartialEq)]
enum Engine {
    Sqlite,
    Postgres,
}

impl Store {
    /// Opens the PostgreSQL database at `url`, or else the SQLite `file`, and brings its schema up to date.
    pub async fn open(url: Option<&str>, file: &Path) -> anyhow::Result<Self> {
        sqlx::any::install_default_drivers();
        let (engine, url) = match url.map(Url::parse) {
            None => (Engine::Sqlite, sqlite_url(file)?),
            Some(Ok(url)) if matches!(url.scheme(), "postgres" | "postgresql") => (Engine::Postgres, url),
            Some(_) => {
                bail!("the database's URL must read postgres://USER:PASSWORD@HOST/NAME; leave it out for SQLite")
            }
        };
        let pool = AnyPoolOptions::new()
            .max_connections(CONNECTIONS)
            .acquire_timeout(Duration::from_secs(15))
            .test_before_acquire(engine == Engine::Postgres)
            .after_connect(move |connection, _| {
                let settings = match engine {
                    Engine::Sqlite => "PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 67108864",
                    Engine::Postgres => "SET client_min_messages = warning; SET synchronous_commit = on",
                };
                Box::pin(async move { connection.execute(settings).await.map(drop) })
            })
            .connect_with(AnyConnectOptions::from_url(&url)?.disable_statement_logging())
            .await
            .context("cannot open the database")?;
        if let Err(error) = sqlx::migrate!("../migrations").run(&pool).await {
            pool.close().await;
            match error {
                MigrateError::VersionMissing(version) => {
                    bail!("the database has schema {version}, from a newer Oclave; upgrade this one")
                }
                other => return Err(other).context("cannot bring the database's schema up to date"),
            }
        }
        if engine == Engine::Sqlite {
            pool.execute("PRAGMA journal_mode = WAL").await?;
        }
        Ok(Self { engine, writer: Writer::start(engine, pool.clone()), pool })
    }

    pub async fn all<R: for<'r> FromRow<'r, AnyRow>>(&self, statement: Statement) -> Result<Vec<R>> {
        let rows = statement.query(self.engine).fetch_all(&self.pool).await?;
        Ok(rows.iter().map(R::from_row).collect::<Result<_, _>>()?)
    }

    pub async fn one<R: for<'r> FromRow<'r, AnyRow>>(&self, statement: Statement) -> Result<Option<R>> {
        Ok(self.all(statement).await?.pop())
    }

    /// Makes all of the changes or none. They take their place in the order of writes at once, awaited or not;
    /// the future is ready when they are on disk.
    pub fn write(&self, statements: Vec<Statement>) -> impl Future<Output = Result<()>> + Send + use<> {
        self.writer.write(statements)
    }

    /// Ready when every earlier write has been tried.
    pub fn flush(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        self.write(Vec::new())
    }

    pub async fn setting<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let row: Option<(String,)> = self.one(sql!("SELECT value FROM settings WHERE name = ?", name)).await?;
        row.map(|(value,)| from_json(&value)).transpose()
    }

    pub async fn set(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let upsert = "INSERT INTO settings VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value";
        self.write(vec![sql!(upsert, name, Value::json(value))]).await
    }

    /// Finishes the writes begun so far.
    pub async fn close(&self) {
        self.writer.stop().await;
        self.pool.close().await;
    }
}

fn sqlite_url(file: &Path) -> anyhow::Result<Url> {
    let file = Url::from_file_path(file.canonicalize()?).ok().context("the database's path is not absolute")?;
    Ok(format!("sqlite://{}", file.path()).parse()?)
}

/// Ids grow with time, so that they order listings and new rows go to the end of an index.
pub(crate) fn new_id() -> i64 {
    static LAST: AtomicI64 = AtomicI64::new(0);
    let fresh = Timestamp::now().as_microsecond() << 10 | rand::random_range(0..1 << 10);
    let next = |last: i64| fresh.max(last + 1);
    next(LAST.update(Ordering::Relaxed, Ordering::Relaxed, next))
}

/// The present, no finer than the database keeps it.
pub(crate) fn now() -> Timestamp {
    time(Timestamp::now().as_microsecond())
}

pub(crate) fn time(microseconds: i64) -> Timestamp {
    Timestamp::from_microsecond(microseconds).unwrap_or(Timestamp::MAX)
}

pub(crate) fn from_json<T: DeserializeOwned>(column: &str) -> Result<T> {
    serde_json::from_str(column).map_err(damaged)
}

pub(crate) fn parse<T: FromStr<Err: Display>>(column: &str) -> Result<T> {
    column.parse().map_err(damaged)
}

fn damaged(cause: impl Display) -> Error {
    Error::internal(format_args!("a row of the database is damaged: {cause}"))
}
