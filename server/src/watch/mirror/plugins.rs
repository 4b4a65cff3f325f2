//! Brings the mirror's plugins up to date.

use domain::facts::{Plugin, Scope, Source};
use domain::{PluginId, Ref};

use super::fetch::{self, Detail};
use super::state::{Entry, Mirror};
use crate::nomad::{Error, detail_path, wire};
use crate::watch::changes::Changes;

pub async fn refresh(mirror: &mut Mirror, changes: &Changes) -> Result<(), Error> {
    if !changes.lists.contains(&Source::Plugins) {
        return Ok(());
    }
    let listed: Vec<wire::Plugin> = fetch::list(mirror, Source::Plugins).await?;
    let mut before = std::mem::take(&mut mirror.plugins);
    for stub in listed {
        let entry = match before.remove(&stub.id) {
            Some(known) if is_current(&known, &stub) => known,
            _ => Entry::new(None, stub.to_fact(None)),
        };
        mirror.plugins.insert(stub.id, entry);
    }

    let mut to_read = Vec::new();
    for (id, _) in mirror.plugins.iter().filter(|(_, it)| it.index.is_none()) {
        let plugin = Ref::plugin(id);
        if plugin.id.contains('/') {
            mirror
                .gaps
                .insert(Scope::Object(plugin), Error::Unaddressable);
        } else {
            to_read.push(plugin);
        }
    }
    for (plugin, detail) in fetch::details::<wire::Plugin>(mirror, to_read, detail_path).await? {
        let id = PluginId::from(&plugin);
        match detail {
            Detail::Read(read) => {
                let fact = read.to_fact(Some(read.detail()));
                mirror
                    .plugins
                    .insert(id, Entry::new(Some(read.modify_index), fact));
            }
            Detail::Gone => {
                mirror.plugins.remove(&id);
            }
            Detail::Unreadable => {}
        }
    }
    Ok(())
}

/// A plugin's counts can change without its index moving, so they are compared too.
fn is_current(known: &Entry<Plugin>, stub: &wire::Plugin) -> bool {
    known.index == Some(stub.modify_index) && *known.fact == stub.to_fact(known.fact.detail.clone())
}
