//! Tells when the name that a job asks for is a slip for another.

/// The name without its `per_alloc` index, if it has one: `db` for `db[0]`.
pub fn stem(name: &str) -> Option<&str> {
    name.strip_suffix(']')?
        .rsplit_once('[')
        .map(|(stem, _)| stem)
}

pub fn digits(name: &str) -> String {
    name.chars().filter(char::is_ascii_digit).collect()
}

/// By how many edits the names differ, if that is few enough for a typo.
pub fn edits_if_misspelt(name: &str, other: &str) -> Option<usize> {
    // Volumes are often numbered, and another number is not a typo.
    if name.len().abs_diff(other.len()) > 2 || digits(name) != digits(other) {
        return None;
    }
    let [a, b] = [name, other].map(|name| name.to_lowercase().replace('_', "-"));
    let edits = strsim::osa_distance(&a, &b);
    if edits > (a.len().max(b.len()) / 4).min(2) {
        return None;
    }
    Some(edits)
}
