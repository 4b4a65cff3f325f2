//! Turns the page on screen into a newly rendered one, touching only what differs.
//!
//! Elements that stay are never recreated, which is what keeps scroll, focus, typed text and an open dialog.

use leptos::prelude::document;
use wasm_bindgen::JsCast;
use web_sys::{Element, HtmlElement, Node};

pub fn morph(old: &Element, new: &Element) {
    let focused = document().active_element().and_then(|element| element.dyn_into::<HtmlElement>().ok());
    update(old, new);
    // Moving a row to its new rank takes the focus from it.
    if let Some(focused) = focused.filter(|it| it.is_connected() && document().active_element().as_ref() != Some(it)) {
        let _ = focused.focus();
    }
}

fn update(old: &Node, new: &Node) {
    if old.is_equal_node(Some(new)) {
        return;
    }
    match (old.dyn_ref::<Element>(), new.dyn_ref::<Element>()) {
        // An island owns its content.
        (Some(old), Some(_)) if old.local_name() == "leptos-island" => {}
        (Some(old), Some(new)) => {
            update_attributes(old, new);
            update_children(old, new);
        }
        _ => old.set_node_value(new.node_value().as_deref()),
    }
}

fn update_attributes(old: &Element, new: &Element) {
    let names = old.get_attribute_names().concat(&new.get_attribute_names());
    for name in names.iter().filter_map(|name| name.as_string()) {
        let set_by_the_reader = name == "open" && old.local_name() == "details";
        let value = new.get_attribute(&name);
        if !set_by_the_reader && value != old.get_attribute(&name) {
            let _ = match value {
                Some(value) => old.set_attribute(&name, &value),
                None => old.remove_attribute(&name),
            };
        }
    }
}

fn update_children(old: &Element, new: &Element) {
    let mut spare = children(old);
    let pairs: Vec<_> = children(new)
        .into_iter()
        .map(|(identity, wanted)| {
            let kept = spare.iter().position(|(other, _)| *other == identity).map(|index| spare.remove(index).1);
            (kept, wanted)
        })
        .collect();
    for (_, gone) in spare {
        let _ = old.remove_child(&gone);
    }
    let mut cursor = old.first_child();
    for (kept, wanted) in pairs {
        if let Some(kept) = &kept {
            update(kept, &wanted);
        }
        let node = kept.unwrap_or(wanted);
        if cursor.as_ref() == Some(&node) {
            cursor = node.next_sibling();
        } else {
            let _ = old.insert_before(&node, cursor.as_ref());
        }
    }
}

/// Two nodes are the same thing when their tag and their `id` or `data-key` agree.
type Identity = (String, Option<String>);

fn children(parent: &Element) -> Vec<(Identity, Node)> {
    let key = |node: &Node| {
        let element = node.dyn_ref::<Element>()?;
        element.get_attribute("id").or_else(|| element.get_attribute("data-key"))
    };
    std::iter::successors(parent.first_child(), Node::next_sibling)
        .map(|node| ((node.node_name(), key(&node)), node))
        .collect()
}
