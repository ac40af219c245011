//! The connections that reads use.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryFutureExt};
use parking_lot::Mutex;
use sqlx::any::{AnyQueryResult, AnyRow, AnyStatement, AnyTypeInfo};
use sqlx::pool::PoolConnection;
use sqlx::{Any, AnyConnection, AnyPool, Either, Execute, Executor, SqlStr};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::Result;

#[derive(Clone, Debug)]
pub(super) struct Pool {
    pub source: AnyPool,
    kept: Option<Arc<Kept>>,
}

/// sqlx pings each connection that it gets back. On SQLite that costs as much as the query, and can find nothing.
#[derive(Debug)]
pub(super) struct Kept {
    places: Semaphore,
    idle: Mutex<Vec<AnyConnection>>,
}

pub(super) enum Reader<'a> {
    Pooled(PoolConnection<Any>),
    Kept { connection: Option<AnyConnection>, home: &'a Kept, _place: SemaphorePermit<'a> },
}

impl Pool {
    pub fn new(source: AnyPool) -> Self {
        Self { source, kept: None }
    }

    /// Takes up to that many connections from `source` for good.
    pub fn keeping(source: AnyPool, connections: usize) -> Self {
        Self {
            source,
            kept: Some(Arc::new(Kept { places: Semaphore::new(connections), idle: Mutex::default() })),
        }
    }

    pub async fn acquire(&self) -> Result<Reader<'_>> {
        let Some(home) = &self.kept else { return self.source.acquire().await.map(Reader::Pooled) };
        let _place = home.places.acquire().await.map_err(|_| sqlx::Error::PoolClosed)?;
        let idle = home.idle.lock().pop();
        let connection = match idle {
            Some(connection) => connection,
            None => self.source.acquire().await?.detach(),
        };
        Ok(Reader::Kept { connection: Some(connection), home, _place })
    }
}

impl<'p> Executor<'p> for &'p Pool {
    type Database = Any;

    fn fetch_many<'e, 'q: 'e, E>(self, query: E) -> BoxStream<'e, Result<Either<AnyQueryResult, AnyRow>>>
    where
        'p: 'e,
        E: 'q + Execute<'q, Any>,
    {
        let results = async move {
            let results: Vec<_> = self.acquire().await?.fetch_many(query).collect().await;
            Ok(stream::iter(results))
        };
        results.try_flatten_stream().boxed()
    }

    fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, Result<Option<AnyRow>>>
    where
        'p: 'e,
        E: 'q + Execute<'q, Any>,
    {
        async move { self.acquire().await?.fetch_optional(query).await }.boxed()
    }

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        parameters: &'e [AnyTypeInfo],
    ) -> BoxFuture<'e, Result<AnyStatement>>
    where
        'p: 'e,
    {
        async move { self.acquire().await?.prepare_with(sql, parameters).await }.boxed()
    }
}

impl Deref for Reader<'_> {
    type Target = AnyConnection;

    fn deref(&self) -> &AnyConnection {
        match self {
            Self::Pooled(connection) => connection,
            Self::Kept { connection, .. } => connection.as_ref().expect("only drop takes it"),
        }
    }
}

impl DerefMut for Reader<'_> {
    fn deref_mut(&mut self) -> &mut AnyConnection {
        match self {
            Self::Pooled(connection) => connection,
            Self::Kept { connection, .. } => connection.as_mut().expect("only drop takes it"),
        }
    }
}

impl Drop for Reader<'_> {
    fn drop(&mut self) {
        if let Self::Kept { connection, home, .. } = self {
            home.idle.lock().extend(connection.take());
        }
    }
}
