use bytes::Bytes;
use oclave_protocol::{ArrayId, Digest, JobId, Layout, UserId, api::Array};

use super::{Arrays, Staged};
use crate::{
    Result,
    store::{self, Statement, Value, sql},
};

/// An array's row.
pub(crate) struct Stored {
    pub array: Array,
    pub owner: UserId,
    pub digest: Digest,
    /// A small array's bytes.
    pub data: Option<Bytes>,
}

impl Stored {
    /// From here on a large array's file stays, until the row is deleted or a start finds that there is none.
    pub fn new(staged: Staged, layout: Layout, owner: UserId, job: Option<JobId>) -> Self {
        let array = Array { id: staged.id, layout, bytes: staged.bytes, job, created_at: store::now() };
        Self { array, owner, digest: staged.digest, data: staged.keep() }
    }

    pub fn insert(&self) -> Statement {
        let Array { id, ref layout, job, created_at, .. } = self.array;
        let insert = "INSERT INTO arrays VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING";
        sql!(insert, id, self.owner, job, Value::json(layout), self.digest, created_at, self.data.clone())
    }
}

impl Arrays {
    /// Those of `ids` that exist, whoever owns them.
    pub(crate) async fn find(&self, ids: &[ArrayId]) -> Result<Vec<Stored>> {
        let Some((&first, others)) = ids.split_first() else { return Ok(Vec::new()) };
        let list = others.iter().fold(sql!("id IN (?", first), |list, &id| list.then(sql!(", ?", id)));
        self.select(true, list.then(sql!(")"))).await
    }

    pub(super) async fn select(&self, with_data: bool, filter: Statement) -> Result<Vec<Stored>> {
        type Row = (i64, i64, Option<i64>, String, String, i64, Option<Vec<u8>>);
        let data = if with_data { sql!("data") } else { sql!("CAST(NULL AS BYTEA)") };
        let select = sql!("SELECT id, user_id, job_id, layout, digest, created_at,").then(data);
        let rows: Vec<Row> = self.store.all(select.then(sql!("FROM arrays WHERE")).then(filter)).await?;
        let stored = |(id, owner, job, layout, digest, created_at, data): Row| {
            let layout: Layout = store::from_json(&layout)?;
            let (bytes, created_at) = (layout.bytes(), store::time(created_at));
            let array = Array { id: ArrayId(id), layout, bytes, job: job.map(JobId), created_at };
            Ok(Stored { array, owner: UserId(owner), digest: store::parse(&digest)?, data: data.map(Bytes::from) })
        };
        rows.into_iter().map(stored).collect()
    }

    pub(super) async fn ids(&self, select: Statement) -> Result<Vec<ArrayId>> {
        Ok(self.store.all(select).await?.into_iter().map(|(id,)| ArrayId(id)).collect())
    }
}
