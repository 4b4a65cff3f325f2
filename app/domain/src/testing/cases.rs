//! Tables of cases. Each row changes a scene, and says what is then to be seen.

/// `cases!(s = START, OUTLINE; "name": CHANGE => "head | words | more words", …)`
///
/// For each row, `s` is a fresh copy of START. CHANGE is applied to it, and then OUTLINE describes
/// the result as `head | text`. The head must equal that of the row, and the text must contain each
/// further part of the row.
///
/// A part that starts with `!` must be absent. Use that only where absence is the point, as for a
/// hidden name: it passes for ever once the words are changed.
macro_rules! cases {
    ($scene:ident = $start:expr, $outline:expr; $($name:literal: $change:expr => $expected:expr),+ $(,)?) => {{
        let start = $start.clone();
        let mut failures = Vec::new();
        $({
            #[allow(unused_mut, unused_assignments)]
            let mut $scene = start.clone();
            let _ = $change;
            failures.extend($crate::testing::mismatch($name, &$outline, $expected));
        })+
        assert!(failures.is_empty(), "\n{}", failures.join("\n"));
    }};
}
pub(crate) use cases;

/// How the outline differs from what a row expects, if it does.
pub(crate) fn mismatch(name: &str, outline: &str, expected: &str) -> Option<String> {
    let (head, text) = outline.split_once(" | ").unwrap_or((outline, ""));
    for (position, part) in expected.split(" | ").enumerate() {
        let is_met = if position == 0 {
            part == head
        } else if let Some(absent) = part.strip_prefix('!') {
            !text.contains(absent)
        } else {
            text.contains(part)
        };
        if !is_met {
            return Some(format!("{name}: expected {part:?} of: {outline}"));
        }
    }
    None
}
