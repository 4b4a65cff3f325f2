//! The paths in Nomad's API of each kind of object's list, of one object's detail, and of a task's
//! log.

use domain::facts::Source;
use domain::view::Stream;
use domain::{Kind, Ref, escape};

pub fn list_path(source: Source) -> &'static str {
    match source {
        Source::Nodes => "/v1/nodes?resources=false",
        Source::Jobs => "/v1/jobs?namespace=*",
        Source::Allocations => "/v1/allocations?namespace=*",
        Source::Evaluations => "/v1/evaluations?namespace=*",
        Source::Plugins => "/v1/plugins?type=csi",
        Source::Volumes => "/v1/volumes?type=csi&namespace=*",
        Source::HostVolumes => "/v1/volumes?type=host&namespace=*",
        Source::StickyClaims => "/v1/volumes/claims?namespace=*",
    }
}

/// Never escapes the slash in `csi/`, on which Nomad routes.
pub fn detail_path(object: &Ref) -> String {
    let route = match object.kind {
        Kind::Plugin => "plugin/csi".into(),
        Kind::Volume => "volume/csi".into(),
        Kind::HostVolume => "volume/host".into(),
        kind => kind.to_string(),
    };
    let path = format!("/v1/{route}/{}", escape(&object.id));
    match object.namespace.as_deref() {
        Some(namespace) => format!("{path}?namespace={}", escape(namespace)),
        None => path,
    }
}

/// The last `bytes` of a task's log.
pub fn log_path(allocation: &Ref, task: &str, stream: Stream, bytes: usize) -> String {
    let (id, namespace, task) = (
        escape(&allocation.id),
        escape(&allocation.key().namespace),
        escape(task),
    );
    format!(
        "/v1/client/fs/logs/{id}?namespace={namespace}&task={task}&type={stream}&origin=end&offset={bytes}&plain=true"
    )
}
