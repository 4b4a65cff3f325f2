//! All that a runner asks of Nomad. It is a trait so that tests can script the answers.

use std::sync::Arc;

use domain::{PluginId, Ref, Report};

use crate::nomad::{Client, Error, Request, detail_path, wire};
use crate::store::Store;
use crate::watch::{self, Watcher};

pub trait Cluster: Send + Sync {
    fn read_afresh(&self) -> impl Future<Output = Result<Arc<Report>, Error>> + Send;

    /// Reads a volume with its whole spec. The specs in a report have their secrets masked.
    fn read_volume(
        &self,
        volume: &Ref,
    ) -> impl Future<Output = Result<Option<wire::Volume>, Error>> + Send;

    /// Has the next read know the present size of the volume's disk and file system.
    fn measure(&self, volume: &Ref, expected_bytes: u64) -> impl Future<Output = ()> + Send;

    /// Asks for the plugin's volume snapshots. The next read has them, or says why not.
    fn list_snapshots(&self, plugin: &PluginId) -> impl Future<Output = ()> + Send;

    fn write(&self, request: &Request) -> impl Future<Output = Result<Reply, Error>> + Send;
}

/// Nomad's answer to a call that it accepted.
pub struct Reply {
    pub status: u16,
    /// This can echo the secrets that were sent, so only [`Request::result_of`] reads it.
    pub body: Vec<u8>,
}

pub struct LiveCluster {
    pub watcher: Arc<Watcher>,
    pub store: Store,
    /// A client with the actor's token.
    pub writer: Client,
}

impl Cluster for LiveCluster {
    async fn read_afresh(&self) -> Result<Arc<Report>, Error> {
        self.watcher.read_afresh().await
    }

    async fn read_volume(&self, volume: &Ref) -> Result<Option<wire::Volume>, Error> {
        self.watcher.nomad.detail(&detail_path(volume)).await
    }

    async fn measure(&self, volume: &Ref, expected_bytes: u64) {
        crate::watch::measure_volume(&self.watcher, volume, Some(expected_bytes)).await;
    }

    async fn list_snapshots(&self, plugin: &PluginId) {
        watch::list_snapshots(&self.watcher, &self.store, plugin).await;
    }

    async fn write(&self, request: &Request) -> Result<Reply, Error> {
        let (status, body) = self.writer.write(request).await?;
        Ok(Reply { status, body })
    }
}
