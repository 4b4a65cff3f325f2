//! Turns the page on screen into a newly rendered one, touching only what differs.
//!
//! Elements that stay are never recreated, which is what keeps scroll, focus, typed text and an open dialog. What the
//! reader has focused, selected or opened is held: its list keeps its order, and it keeps its place on the screen.

use leptos::prelude::{document, window};
use wasm_bindgen::JsCast;
use web_sys::{Element, Node};

/// Of the two elements, only the content.
pub fn morph(old: &Element, new: &Element) {
    let held = held();
    let mut anchors = on_screen(held.iter().cloned());
    // At the top of a page, a new problem is meant to push the rest down.
    if anchors.is_empty() && window().scroll_y().is_ok_and(|y| y > 0.0) {
        anchors = on_screen(all("#main [data-key]"));
    }
    let list = on_screen(all("#results"))
        .into_iter()
        .filter(|_| !anchors.is_empty())
        .collect::<Vec<_>>();
    update_children(old, new, &held);
    // Where most rows have gone to another page, the few that are left would drag the reader to the end of this one.
    if anchors.iter().filter(|(it, _)| it.is_connected()).count() * 2 <= anchors.len()
        && !list.is_empty()
    {
        anchors = list;
    }
    let stayed = anchors.iter().filter(|(it, _)| it.is_connected());
    let mut shifts: Vec<_> = stayed
        .map(|(it, top)| it.get_bounding_client_rect().top() - top)
        .collect();
    // The median, so that one row that changes its rank does not take the page with it.
    shifts.sort_by(f64::total_cmp);
    if let Some(shift) = shifts.get(shifts.len() / 2).filter(|it| it.abs() >= 1.0) {
        window().scroll_by_with_x_and_y(0.0, *shift);
    }
}

fn all(selector: &str) -> impl Iterator<Item = Element> {
    let found = document().query_selector_all(selector).ok();
    (0..).map_while(move |index| Some(found.as_ref()?.get(index)?.unchecked_into()))
}

fn held() -> Vec<Element> {
    let selection = window()
        .get_selection()
        .ok()
        .flatten()
        .filter(|it| !it.is_collapsed());
    let selected = selection.and_then(|it| it.anchor_node()?.parent_element());
    all(":is(#main, dialog) :is(:focus, details[open])")
        .chain(selected)
        .collect()
}

/// Each with its top.
fn on_screen(elements: impl Iterator<Item = Element>) -> Vec<(Element, f64)> {
    let height = window()
        .inner_height()
        .ok()
        .and_then(|it| it.as_f64())
        .unwrap_or_default();
    let visible = |element: Element| {
        let place = element.get_bounding_client_rect();
        (place.bottom() > 0.0 && place.top() < height).then(|| (element, place.top()))
    };
    elements.filter_map(visible).collect()
}

fn update(old: &Node, new: &Node, held: &[Element]) {
    if old.is_equal_node(Some(new)) {
        return;
    }
    match (old.dyn_ref::<Element>(), new.dyn_ref::<Element>()) {
        // An island owns its content, and what answered a form cannot be drawn again.
        (Some(old), Some(_))
            if old.local_name() == "leptos-island" || old.has_attribute("data-keep") => {}
        (Some(old), Some(new)) => {
            update_attributes(old, new);
            update_children(old, new, held);
        }
        _ => old.set_node_value(new.node_value().as_deref()),
    }
}

pub fn update_attributes(old: &Element, new: &Element) {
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

fn update_children(old: &Element, new: &Element, held: &[Element]) {
    let (mut spare, wanted) = (children(old), children(new));
    let is_list = wanted
        .iter()
        .all(|(_, node)| node.dyn_ref::<Element>().is_none_or(|it| key(it).is_some()));
    let keeps_order = is_list && held.iter().any(|it| it != old && old.contains(Some(it)));
    let pair = |(identity, wanted)| {
        let kept = spare
            .iter()
            .position(|(other, _)| *other == identity)
            .map(|index| spare.remove(index).1);
        (kept, wanted)
    };
    let pairs: Vec<(Option<Node>, Node)> = wanted.into_iter().map(pair).collect();
    for (_, gone) in spare {
        let _ = old.remove_child(&gone);
    }
    let mut cursor = old.first_child();
    for (kept, wanted) in pairs {
        if let Some(kept) = &kept {
            update(kept, &wanted, held);
        }
        // A node that is moved loses its focus, its selection and its scroll.
        let is_pinned = kept
            .as_ref()
            .is_some_and(|kept| keeps_order || held.iter().any(|it| kept.contains(Some(it))));
        let node = kept.unwrap_or(wanted);
        if is_pinned || cursor.as_ref() == Some(&node) {
            cursor = node.next_sibling();
        } else {
            let _ = old.insert_before(&node, cursor.as_ref());
        }
    }
}

fn key(element: &Element) -> Option<String> {
    element
        .get_attribute("id")
        .or_else(|| element.get_attribute("data-key"))
}

/// Two nodes are the same thing when their tag agrees, and their key or else their class.
type Identity = (String, Option<String>);

fn children(parent: &Element) -> Vec<(Identity, Node)> {
    let mark = |node: &Node| {
        node.dyn_ref::<Element>()
            .and_then(|it| key(it).or_else(|| it.get_attribute("class")))
    };
    std::iter::successors(parent.first_child(), Node::next_sibling)
        .map(|node| ((node.node_name(), mark(&node)), node))
        .collect()
}
