//! All that a runner asks of Nomad.

use std::sync::Arc;

use domain::{Ref, Report};

use crate::nomad::{Client, Error, Request, detail_path, wire};
use crate::watch::Watcher;

pub trait Cluster: Send + Sync {
    fn read_afresh(&self) -> impl Future<Output = Result<Arc<Report>, Error>> + Send;

    /// Unlike a report's, its spec is not masked.
    fn read_volume(
        &self,
        volume: &Ref,
    ) -> impl Future<Output = Result<Option<wire::Volume>, Error>> + Send;

    fn write(&self, request: &Request) -> impl Future<Output = Result<u16, Error>> + Send;
}

pub struct LiveCluster {
    pub watcher: Arc<Watcher>,
    /// With the actor's token.
    pub writer: Client,
}

impl Cluster for LiveCluster {
    async fn read_afresh(&self) -> Result<Arc<Report>, Error> {
        self.watcher.read_afresh().await
    }

    async fn read_volume(&self, volume: &Ref) -> Result<Option<wire::Volume>, Error> {
        self.watcher.nomad.detail(&detail_path(volume)).await
    }

    async fn write(&self, request: &Request) -> Result<u16, Error> {
        self.writer.write(request).await
    }
}
