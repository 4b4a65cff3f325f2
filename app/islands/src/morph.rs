//! Turns the page on screen into a newly rendered one, touching only what differs.
//!
//! Elements that stay are never recreated, which is what keeps scroll, focus, typed text and an open dialog. An element
//! that the reader has focused, selected or opened is "in use": its list keeps its order, and it keeps its place on the
//! screen.

use wasm_bindgen::JsCast;
use web_sys::{Element, Node};

use crate::dom::{find_all, window};

/// Makes the content of `old` that of `new`.
pub fn morph(old: &Element, new: &Element) {
    let in_use = elements_in_use();
    let mut anchors = anchors_on_screen(in_use.clone());
    // At the top of a page, a new problem is meant to push the rest down.
    if anchors.is_empty() && window().scroll_y().is_ok_and(|y| y > 0.0) {
        anchors = anchors_on_screen(find_all("#main [data-key]"));
    }
    let whole_list = anchors_on_screen(find_all("#results"));
    update_children(old, new, &in_use);

    let before = anchors.len();
    anchors.retain(|anchor| anchor.element.is_connected());
    // Where most rows have gone to another page, the few that are left would drag the reader to the end of this one.
    let most_are_gone = before > 0 && anchors.len() * 2 <= before;
    if most_are_gone && !whole_list.is_empty() {
        anchors = whole_list;
    }
    scroll_back_to(&anchors);
}

/// An element that should stay where it is on the screen.
struct Anchor {
    element: Element,
    top: f64,
}

fn anchors_on_screen(elements: Vec<Element>) -> Vec<Anchor> {
    let height = window().inner_height().unwrap_or_default();
    let height = height.as_f64().unwrap_or_default();
    let mut anchors = Vec::new();
    for element in elements {
        let place = element.get_bounding_client_rect();
        if place.bottom() > 0.0 && place.top() < height {
            let top = place.top();
            anchors.push(Anchor { element, top });
        }
    }
    anchors
}

fn scroll_back_to(anchors: &[Anchor]) {
    let mut shifts: Vec<f64> = anchors
        .iter()
        .filter(|anchor| anchor.element.is_connected())
        .map(|anchor| anchor.element.get_bounding_client_rect().top() - anchor.top)
        .collect();
    // The median is used so that one row that changes its rank does not take the page with it.
    shifts.sort_by(f64::total_cmp);
    if let Some(shift) = shifts.get(shifts.len() / 2)
        && shift.abs() >= 1.0
    {
        window().scroll_by_with_x_and_y(0.0, *shift);
    }
}

fn elements_in_use() -> Vec<Element> {
    let mut elements = find_all(":is(#main, dialog) :is(:focus, details[open])");
    if let Ok(Some(selection)) = window().get_selection()
        && !selection.is_collapsed()
        && let Some(start) = selection.anchor_node()
        && let Some(selected) = start.parent_element()
    {
        elements.push(selected);
    }
    elements
}

fn update(old: &Node, new: &Node, in_use: &[Element]) {
    if old.is_equal_node(Some(new)) {
        return;
    }
    match (old.dyn_ref::<Element>(), new.dyn_ref::<Element>()) {
        // An island owns such an element, or it answered a form and cannot be drawn again.
        (Some(old), Some(_)) if old.has_attribute("data-keep") => {}
        (Some(old), Some(new)) => {
            update_attributes(old, new);
            update_children(old, new, in_use);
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

fn update_children(old: &Element, new: &Element, in_use: &[Element]) {
    let wanted = children(new);
    let is_list = wanted.iter().all(is_text_or_keyed);
    let keeps_order = is_list && in_use.iter().any(|it| it != old && old.contains(Some(it)));

    let pairs = pair_and_remove_the_rest(old, wanted);
    let mut cursor = old.first_child();
    for (kept, wanted) in pairs {
        let mut must_not_move = false;
        if let Some(kept) = &kept {
            update(kept, &wanted, in_use);
            // A node that is moved loses its focus, its selection and its scroll.
            must_not_move = keeps_order || in_use.iter().any(|it| kept.contains(Some(it)));
        }
        let node = kept.unwrap_or(wanted);
        if must_not_move || cursor.as_ref() == Some(&node) {
            cursor = node.next_sibling();
        } else {
            let _ = old.insert_before(&node, cursor.as_ref());
        }
    }
}

/// Pairs each wanted node with the child of `parent` that is the same thing, and removes the other children.
fn pair_and_remove_the_rest(parent: &Element, wanted: Vec<Node>) -> Vec<(Option<Node>, Node)> {
    let mut unpaired: Vec<(Identity, Node)> = children(parent)
        .into_iter()
        .map(|child| (identity(&child), child))
        .collect();
    let mut pairs = Vec::new();
    for node in wanted {
        let sought = identity(&node);
        let index = unpaired.iter().position(|(it, _)| *it == sought);
        pairs.push((index.map(|index| unpaired.remove(index).1), node));
    }
    for (_, child) in unpaired {
        let _ = parent.remove_child(&child);
    }
    pairs
}

fn children(parent: &Element) -> Vec<Node> {
    std::iter::successors(parent.first_child(), Node::next_sibling).collect()
}

/// Two nodes are the same thing when their tag agrees, and their key or else their class.
type Identity = (String, Option<String>);

fn identity(node: &Node) -> Identity {
    let element = node.dyn_ref::<Element>();
    let mark = element.and_then(|it| key(it).or_else(|| it.get_attribute("class")));
    (node.node_name(), mark)
}

fn key(element: &Element) -> Option<String> {
    element
        .get_attribute("id")
        .or_else(|| element.get_attribute("data-key"))
}

fn is_text_or_keyed(node: &Node) -> bool {
    node.dyn_ref::<Element>()
        .is_none_or(|element| key(element).is_some())
}
