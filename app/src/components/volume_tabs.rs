//! The tabs between the lists that are under Volumes in the navigation.

use domain::view::storage::has_host_volumes;
use leptos::prelude::*;

use crate::frame::{frame, href};

/// `current` is the path of the list that is shown.
#[component]
pub fn VolumeTabs(current: &'static str) -> AnyView {
    let view = &frame().view;
    let mut tabs = vec![("/volumes", "CSI volumes", view.volumes.len())];
    if has_host_volumes(view) {
        tabs.push(("/host-volumes", "Host volumes", view.host_volumes.len()));
    }
    tabs.push(("/namespaces", "Namespaces", 0));
    let tabs = tabs.into_iter().map(|(path, name, total)| {
        // A list can be empty because it is hidden, so only the list itself says that there are none.
        let total = (total > 0).then(|| view! { " "<span class="muted">{total}</span> });
        view! { <a href=href(path) aria-current=(path == current).then_some("page")>{name}{total}</a> }
    });
    view! { <nav class="subtabs" id="volume-tabs" aria-label="Views of volumes">{tabs.collect_view()}</nav> }
        .into_any()
}
