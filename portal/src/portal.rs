use std::{ops::Deref, sync::Arc};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{
    Result,
    accounts::Accounts,
    arrays::{Arrays, Files},
    cluster::Cluster,
    dispatch::Dispatcher,
    jobs::Jobs,
    site::Site,
    slices::Slices,
    store::Store,
};

/// The state of every handler. Cheap to clone.
#[derive(Clone)]
pub struct Portal(Arc<Services>);

pub struct Services {
    pub accounts: Accounts,
    pub arrays: Arrays,
    pub cluster: Cluster,
    pub jobs: Jobs,
    pub slices: Slices,
    pub site: Site,
    /// Cancelled when the portal shuts down, so that streams can end.
    pub stopping: CancellationToken,
    pub(crate) dispatcher: Arc<Dispatcher>,
}

impl Portal {
    /// Takes up the nodes and the jobs that the store holds.
    pub(crate) async fn open(store: Store, files: Files, site: Site) -> Result<Self> {
        let stopping = CancellationToken::new();
        let arrays = Arrays::open(store.clone(), files).await?;
        let dispatcher = Dispatcher::open(store.clone(), arrays.clone(), stopping.clone()).await?;
        Ok(Self(Arc::new(Services {
            accounts: Accounts::new(store.clone(), site.clone(), Some(dispatcher.clone())),
            cluster: Cluster::new(store.clone(), site.clone(), dispatcher.clone()),
            jobs: Jobs::new(store, arrays.clone(), dispatcher.clone(), stopping.clone()),
            slices: Slices::new(dispatcher.clone(), stopping.clone()),
            arrays,
            site,
            stopping,
            dispatcher,
        })))
    }

    /// Marks every change of a job, a node or a load, which can be thousands a second.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.dispatcher.changes()
    }
}

impl Deref for Portal {
    type Target = Services;

    fn deref(&self) -> &Services {
        &self.0
    }
}
