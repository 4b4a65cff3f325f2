//! Hash maps with a hash that is randomly seeded, like the standard one, and much quicker.

pub type Hashing = foldhash::fast::RandomState;
pub type HashMap<K, V> = std::collections::HashMap<K, V, Hashing>;
pub type HashSet<T> = std::collections::HashSet<T, Hashing>;
