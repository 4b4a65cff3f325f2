//! Maps with a hash that is seeded at random too, but much quicker than the standard one.

pub type Hashing = foldhash::fast::RandomState;
pub type HashMap<K, V> = std::collections::HashMap<K, V, Hashing>;
pub type HashSet<T> = std::collections::HashSet<T, Hashing>;
