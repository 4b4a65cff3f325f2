//! Finds a table's rows by what they name.

use std::hash::{BuildHasher, Hash};
use std::sync::OnceLock;

use super::hashing::Hashing;

/// It is made when it is first asked, and holds only each key's hash with its row's position.
#[derive(Debug, Default)]
pub struct Lookup {
    hasher: Hashing,
    entries: OnceLock<Vec<(u32, u32)>>,
}

impl Lookup {
    /// The rows that have the key, in their order. Every call must give the same `rows`, `at` and `keys`.
    pub fn find<'a, T: 'a, K: Hash + Eq + ?Sized + 'a, I: IntoIterator<Item = &'a K>>(
        &'a self,
        rows: usize,
        at: impl Fn(usize) -> &'a T,
        keys: impl Fn(&'a T) -> I,
        key: &K,
    ) -> Vec<&'a T> {
        let hash = |key: &K| self.hasher.hash_one(key) as u32;
        let entries = self.entries.get_or_init(|| {
            let of_row = |position| {
                keys(at(position))
                    .into_iter()
                    .map(move |key| (hash(key), position as u32))
            };
            let mut entries: Vec<_> = (0..rows).flat_map(of_row).collect();
            entries.sort_unstable();
            entries.dedup();
            entries
        });
        let wanted = hash(key);
        let from = &entries[entries.partition_point(|(hash, _)| *hash < wanted)..];
        let candidates = from
            .iter()
            .take_while(|(hash, _)| *hash == wanted)
            .map(|(_, position)| at(*position as usize));
        candidates
            .filter(|row| keys(row).into_iter().any(|it| it == key))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn it_finds_each_row_with_that_key_once_and_none_whose_key_only_hashes_alike() {
        let rows = [
            vec![job("db"), job("db")],
            vec![volume("db")],
            vec![],
            vec![job("web"), job("db")],
        ];
        let lookup = Lookup::default();
        let found = |key| lookup.find(rows.len(), |position| &rows[position], |row| row, &key);
        assert_eq!(found(job("db")), [&rows[0], &rows[3]]);
        assert_eq!(found(volume("db")), [&rows[1]]);
        assert!(found(node("db")).is_empty());
    }
}
