//! Thousands of findings can share one list. This changes each such list once, so that they still share it.

use std::sync::Arc;

use super::hashing::HashMap;

type List<T> = Arc<[T]>;

/// By its address, each list, which keeps that address taken, and what became of it.
pub struct Sharing<T>(HashMap<*const T, (List<T>, List<T>)>);

impl<T: PartialEq> Sharing<T> {
    pub fn new() -> Self {
        Self(HashMap::default())
    }

    pub fn map(&mut self, list: &List<T>, change: impl FnOnce(&[T]) -> Vec<T>) -> List<T> {
        let (_, changed) = self.0.entry(list.as_ptr()).or_insert_with(|| {
            let changed = change(list);
            (
                list.clone(),
                if changed == **list {
                    list.clone()
                } else {
                    changed.into()
                },
            )
        });
        changed.clone()
    }
}
