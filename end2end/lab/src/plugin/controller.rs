//! The controller's calls, as the CSI specification has them, carried out on a [`Provider`].

use std::fs;

use anyhow::{Result, bail};

use super::provider::{Capability, MIB, Provider, Snapshot};
use super::wire::{ABORTED, Failure, Fields, nested, number};

/// The size of a new, empty disk whose request names none. It is the least that XFS takes.
const DEFAULT_SIZE: u64 = 300 * MIB;
const PUBLISH_UNPUBLISH: u64 = 2;

/// The numbers of the capabilities that the controller has.
pub(super) fn capabilities(provider: &Provider) -> Vec<u64> {
    let mut kinds = vec![PUBLISH_UNPUBLISH];
    kinds.extend(provider.capabilities().into_iter().map(|it| it as u64));
    if provider.file("list").exists() {
        kinds.push(Capability::ListDisks as u64);
    }
    kinds
}

/// Returns the encoded reply, which is empty for a call that has nothing to do.
pub(super) fn handle(provider: &Provider, method: &str, request: Fields) -> Result<Vec<u8>> {
    let subject = request.field(1).text();
    match method {
        "CreateVolume" => {
            let source = request.field(6).field(1).field(1).text();
            let mut bytes = required_bytes(request);
            if bytes == 0 && source.is_empty() {
                bytes = DEFAULT_SIZE;
            }
            let disk = provider.create_disk_from(subject, bytes, source)?;
            Ok(encode_disk(&disk, provider.size(&disk)?))
        }
        "DeleteVolume" => {
            provider.delete_disk(subject)?;
            Ok(Vec::new())
        }
        "ControllerExpandVolume" => {
            let size = provider.grow(subject, required_bytes(request))?;
            let needs_node_step = number(2, provider.needs_node_step().into());
            Ok([number(1, size), needs_node_step].concat())
        }
        "CreateSnapshot" => {
            let snapshot = provider.take_snapshot(subject, request.field(2).text())?;
            Ok(encode_snapshot(&snapshot))
        }
        "DeleteSnapshot" => {
            provider.delete_snapshot(subject)?;
            Ok(Vec::new())
        }
        "ListVolumes" => page(&listed_disks(provider), request),
        "ListSnapshots" => {
            // No order is promised, so a reader must not take the list's for the order of age.
            let mut snapshots = provider.snapshots();
            snapshots.sort_by_key(|it| it.id.clone());
            let entries: Vec<_> = snapshots.iter().map(encode_snapshot).collect();
            page(&entries, request)
        }
        _ => Ok(Vec::new()),
    }
}

fn required_bytes(request: Fields) -> u64 {
    request.field(2).field(1).number()
}

/// The entries of `ListVolumes`: the lines of `PLUGIN.list` if it exists, or else the real disks.
fn listed_disks(provider: &Provider) -> Vec<Vec<u8>> {
    let Ok(list) = fs::read_to_string(provider.file("list")) else {
        let disks = provider.disks();
        return disks
            .iter()
            .map(|(id, size)| encode_disk(id, *size))
            .collect();
    };
    let mut entries = Vec::new();
    for line in list.lines() {
        let (disk, trouble) = line.split_once(' ').unwrap_or((line, ""));
        let condition = [number(1, (!trouble.is_empty()).into()), nested(2, trouble)];
        let status = [nested(1, "host-1"), nested(2, condition.concat())];
        entries.push([encode_disk(disk, 1 << 30), nested(2, status.concat())].concat());
    }
    entries
}

/// Each page has one entry, so that a reader must follow the pages.
fn page(entries: &[Vec<u8>], request: Fields) -> Result<Vec<u8>> {
    let token = request.field(2).text();
    let at = match token.parse() {
        _ if token.is_empty() => 0,
        Ok(at) if at <= entries.len() => at,
        _ => bail!(Failure(ABORTED, format!("no page starts at {token}"))),
    };
    let mut page = Vec::new();
    if let Some(entry) = entries.get(at) {
        page.extend(nested(1, entry.clone()));
    }
    if at + 1 < entries.len() {
        page.extend(nested(2, (at + 1).to_string()));
    }
    Ok(page)
}

fn encode_disk(id: &str, size: u64) -> Vec<u8> {
    nested(1, [number(1, size), nested(2, id)].concat())
}

fn encode_snapshot(snapshot: &Snapshot) -> Vec<u8> {
    let fields = [
        number(1, snapshot.size),
        nested(2, &*snapshot.id),
        nested(3, &*snapshot.disk),
        nested(4, number(1, snapshot.created.as_second() as u64)),
        number(5, snapshot.is_ready.into()),
    ];
    nested(1, fields.concat())
}
