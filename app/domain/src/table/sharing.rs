//! Changes a list that thousands of findings share only once, so that they still share the result.

use std::sync::Arc;

use super::hashing::HashMap;

type List<T> = Arc<[T]>;

/// For each list's address, the list and its changed form. Holding the list keeps its address from
/// being used again.
pub struct Sharing<T>(HashMap<*const T, (List<T>, List<T>)>);

impl<T: PartialEq> Sharing<T> {
    pub fn new() -> Self {
        Self(HashMap::default())
    }

    /// Applies `change` to the list, unless it has been applied to this very list before.
    pub fn map(&mut self, list: &List<T>, change: impl FnOnce(&[T]) -> Vec<T>) -> List<T> {
        if let Some((_, changed)) = self.0.get(&list.as_ptr()) {
            return changed.clone();
        }
        let changed = change(list);
        let changed = if changed == **list {
            list.clone()
        } else {
            changed.into()
        };
        self.0
            .insert(list.as_ptr(), (list.clone(), changed.clone()));
        changed
    }
}
