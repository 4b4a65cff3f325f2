//! A type for the children of a component that lets them borrow from the view.

use leptos::children::{ChildrenOptContainer, ToChildren};
use leptos::prelude::*;

/// Children that are drawn at once. Leptos's own `Children` are drawn later, so they could not borrow from the view.
pub struct Content(pub AnyView);

impl<F: FnOnce() -> V, V: IntoAny> ToChildren<F> for Content {
    fn to_children(draw: F) -> Self {
        Self(draw().into_any())
    }
}

impl<V: IntoAny> ToChildren<ChildrenOptContainer<V>> for Content {
    fn to_children(children: ChildrenOptContainer<V>) -> Self {
        Self(children.0.into_any())
    }
}
