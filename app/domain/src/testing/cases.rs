//! Tables of cases. Each row changes a scene, and says what is then to be seen.

/// `cases!(s = START, OUTLINE; "name": CHANGE => "head | words | !words", …)`
///
/// An outline is a head, which must be equal, and a text, which must have each of the words and lack those after a `!`.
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

pub(crate) fn mismatch(name: &str, outline: &str, expected: &str) -> Option<String> {
    let (head, text) = outline.split_once(" | ").unwrap_or((outline, ""));
    let mut parts = expected.split(" | ");
    let is_right = |words: &str| {
        words
            .strip_prefix('!')
            .map_or(text.contains(words), |absent| !text.contains(absent))
    };
    let wrong = parts
        .next()
        .filter(|expected| *expected != head)
        .or_else(|| parts.find(|words| !is_right(words)))?;
    Some(format!("{name}: expected {wrong:?} of: {outline}"))
}
