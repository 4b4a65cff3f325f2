use domain::{Access, plans};

use crate::nomad::Client;

/// Who acts.
#[derive(Clone)]
pub struct Actor {
    /// For the audit log.
    pub name: String,
    pub accessor: Option<String>,
    /// With the actor's own token. Guards read with the watcher's, so that they see everything.
    pub nomad: Option<Client>,
    pub access: Access,
}

impl Actor {
    /// Whether Nomad would let them register a volume there. It checks the right first, and then refuses this
    /// volume without an ID before it stores anything.
    pub async fn may_register_in(&self, namespace: &str) -> bool {
        let Some(nomad) = &self.nomad else { return true };
        let body = Some(serde_json::json!({"Volumes": [{"Namespace": namespace}]}));
        let probe = plans::Request {
            method: "PUT",
            path: format!("/v1/volumes?namespace={}", domain::escape(namespace)),
            body,
        };
        nomad.write(&probe).await.is_err_and(|error| error.to_string().contains("missing volume id"))
    }
}
