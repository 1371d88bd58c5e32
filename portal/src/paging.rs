use std::{fmt::Display, str::FromStr};

use oclave_protocol::api::Page;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::{Error, Result, limits};

/// Which page of a listing is wanted.
#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// From 1 to 1,000; 100 by default.
    pub limit: Option<u32>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

impl Paging {
    /// The key of the last item of the page before.
    pub(crate) fn cursor<K: FromStr>(&self) -> Result<Option<K>> {
        let unreadable = |_| Error::invalid("cursor", "this is not a cursor; pass the `next` of the page before");
        self.cursor.as_deref().map(str::parse).transpose().map_err(unreadable)
    }

    /// How many items to fetch: one more than the page holds, to learn whether another follows.
    pub(crate) fn fetch(&self) -> Result<u32> {
        match self.limit.unwrap_or(limits::DEFAULT_PAGE) {
            limit @ 1..=limits::PAGE => Ok(limit + 1),
            _ => Err(Error::invalid("limit", format_args!("expected a number from 1 to {}", limits::PAGE))),
        }
    }

    /// `items` are those after the cursor, in order.
    pub(crate) fn page<T, K: Display>(
        &self,
        items: impl IntoIterator<Item = T>,
        key: impl Fn(&T) -> K,
    ) -> Result<Page<T>> {
        let fetch = self.fetch()? as usize;
        let mut items: Vec<_> = items.into_iter().take(fetch).collect();
        let more = items.len() == fetch;
        items.truncate(fetch - 1);
        Ok(Page { next: items.last().filter(|_| more).map(|last| key(last).to_string()), items })
    }
}
