//! The one writer. Writes that arrive during a commit share the next one.

use axum::http::StatusCode;
use sqlx::{Any, AnyConnection, AnyPool, Executor, pool::PoolConnection};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::{Engine, Statement, sql};
use crate::{Error, Result};

const GROUP: usize = 128;
/// Longer scripts rarely repeat, and would only crowd the others out of the cache of prepared statements.
const CACHED_SCRIPT: usize = 6;

#[derive(Clone)]
pub(super) struct Writer {
    writes: mpsc::UnboundedSender<Write>,
    stop: CancellationToken,
}

struct Write {
    statements: Vec<Statement>,
    done: oneshot::Sender<Result<()>>,
}

impl Writer {
    pub fn start(engine: Engine, pool: AnyPool) -> Self {
        let (writes, inbox) = mpsc::unbounded_channel();
        let stop = CancellationToken::new();
        tokio::spawn(stop.clone().run_until_cancelled_owned(Committer { engine, pool, connection: None }.run(inbox)));
        Self { writes, stop }
    }

    pub fn write(&self, statements: Vec<Statement>) -> impl Future<Output = Result<()>> + Send + use<> {
        let (done, result) = oneshot::channel();
        _ = self.writes.send(Write { statements, done });
        let stopped = |_| Error::new(StatusCode::SERVICE_UNAVAILABLE, "the portal is shutting down; try again soon");
        async move { result.await.map_err(stopped)? }
    }

    pub async fn stop(&self) {
        _ = self.write(Vec::new()).await;
        self.stop.cancel();
    }
}

struct Committer {
    engine: Engine,
    pool: AnyPool,
    connection: Option<PoolConnection<Any>>,
}

impl Committer {
    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Write>) {
        let mut group = Vec::new();
        while inbox.recv_many(&mut group, GROUP).await > 0 {
            let all = group.iter().flat_map(|write| &write.statements).cloned().collect();
            let together = self.commit(all).await.is_ok();
            for write in group.drain(..) {
                // Trying each alone spares the others a bad one's fate, and gets over a dropped connection.
                let result = if together { Ok(()) } else { self.commit(write.statements).await.map_err(Error::from) };
                _ = write.done.send(result);
            }
        }
    }

    async fn commit(&mut self, statements: Vec<Statement>) -> sqlx::Result<()> {
        if statements.is_empty() {
            return Ok(());
        }
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.pool.acquire().await?,
        };
        let result = transact(self.engine, &mut connection, statements).await;
        match result {
            Ok(()) => self.connection = Some(connection),
            // Closing rolls back, whatever state the failure left.
            Err(_) => _ = connection.close().await,
        }
        result
    }
}

async fn transact(engine: Engine, connection: &mut AnyConnection, statements: Vec<Statement>) -> sqlx::Result<()> {
    match engine {
        // One script is one trip to the connection's thread, which costs more than most statements do.
        Engine::Sqlite => {
            let cached = statements.len() <= CACHED_SCRIPT;
            let script =
                statements.into_iter().fold(sql!("BEGIN IMMEDIATE;"), |all, one| all.then(one).then(sql!(";")));
            connection.execute(script.then(sql!("COMMIT")).query(engine).persistent(cached)).await?;
        }
        Engine::Postgres => {
            connection.execute("BEGIN").await?;
            for statement in statements {
                connection.execute(statement.query(engine)).await?;
            }
            connection.execute("COMMIT").await?;
        }
    }
    Ok(())
}
