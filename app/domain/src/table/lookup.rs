//! An index that finds rows by the objects that they name.

use std::hash::{BuildHasher, Hash};
use std::sync::OnceLock;

use super::hashing::Hashing;

/// It is built at the first search. To stay small, it holds only each key's hash with its row's
/// position, sorted.
#[derive(Debug, Default)]
pub struct Lookup {
    hasher: Hashing,
    entries: OnceLock<Vec<(u32, u32)>>,
}

impl Lookup {
    /// The rows that have the key, in their order. `at` gives the row at a position, and `keys`
    /// gives a row's keys. Every call must pass the same `rows`, `at` and `keys`.
    pub fn find<'a, T: 'a, K: Hash + Eq + ?Sized + 'a, I: IntoIterator<Item = &'a K>>(
        &'a self,
        rows: usize,
        at: impl Fn(usize) -> &'a T,
        keys: impl Fn(&'a T) -> I,
        key: &K,
    ) -> Vec<&'a T> {
        let entries = self.entries.get_or_init(|| {
            let mut entries = Vec::new();
            for position in 0..rows {
                for key in keys(at(position)) {
                    entries.push((self.hash(key), position as u32));
                }
            }
            entries.sort_unstable();
            entries.dedup();
            entries
        });
        let wanted = self.hash(key);
        let first = entries.partition_point(|(hash, _)| *hash < wanted);
        entries[first..]
            .iter()
            .take_while(|(hash, _)| *hash == wanted)
            .map(|(_, position)| at(*position as usize))
            // Two keys can have the same hash.
            .filter(|row| keys(row).into_iter().any(|it| it == key))
            .collect()
    }

    fn hash<K: Hash + ?Sized>(&self, key: &K) -> u32 {
        self.hasher.hash_one(key) as u32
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
