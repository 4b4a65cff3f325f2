//! Masks secret-looking values before they become facts, so that nothing downstream can show or store them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex_lite::Regex;

const MASK: &str = "[masked]";
const SECRET_NAME: &str = r"(?:pass(?:word|wd|phrase)?\b|passw|secret|token|credential|(?:api|access|account|admin|user|private|encryption|auth|sas)[-_. ]?key|\bkey\b|authorization|\bsig\b)";

static NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(&format!("(?i){SECRET_NAME}")).expect("a valid pattern"));

/// The first group of each pattern is kept, and the rest of the match is masked.
static VALUES: LazyLock<[Regex; 6]> = LazyLock::new(|| {
    let value = r#"(?:\\?"[^"]*"|'[^']*'|[^\s,;&"']+)"#;
    [
        r"(?s)()-----BEGIN [A-Z ]*PRIVATE KEY-----.*".into(),
        r"(?i)(\b(?:bearer|basic) )[\w.~+/=-]{8,}".into(),
        r"(://[^/\s:@]*:)[^\s@]+".to_owned() + "@",
        format!(r#"(?i)({SECRET_NAME}[\w.-]*\\?["']?\s*[=:]\s*){value}"#),
        format!(r"(?i)((?:^|\s)--?[\w.-]*{SECRET_NAME}[\w.-]*\s+){value}"),
        r"()\b(?:AKIA[0-9A-Z]{16}|eyJ[\w-]{8,}\.[\w.-]{8,}|dop_v1_\w+|gh[pous]_\w{20,}|hv[sb]\.[\w-]{20,})".into(),
    ]
    .map(|pattern| Regex::new(&pattern).expect("a valid pattern"))
});

/// For error messages and other free text.
pub fn text(text: &str) -> String {
    // Most task events are a few plain words, and there are tens of thousands of them.
    if !text.contains(['=', ':', '-', '_', '.']) && !text.contains(|c: char| c.is_ascii_digit()) {
        return text.into();
    }
    VALUES.iter().fold(text.into(), |text, pattern| pattern.replace_all(&text, format!("${{1}}{MASK}")).into_owned())
}

/// For a volume's context and parameters.
pub fn map(map: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    map.iter()
        .map(|(name, value)| (name.clone(), if NAME.is_match(name) { MASK.into() } else { text(value) }))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_masked_and_the_rest_of_an_error_stays() {
        for (raw, shown) in [
            ("mount -o user=bob,password=hunter2,ro failed", "mount -o user=bob,password=[masked],ro failed"),
            (r#"bad body {"apiKey": "a b c"} sent"#, r#"bad body {"apiKey": [masked]} sent"#),
            ("exec: driver --token hunter2 --debug", "exec: driver --token [masked] --debug"),
            ("GET https://bob:hunter2@host/x: 401", "GET https://bob:[masked]host/x: 401"),
            ("key AKIAIOSFODNN7EXAMPLE is unknown", "key [masked] is unknown"),
            ("rpc error: code = Internal desc = no such disk", "rpc error: code = Internal desc = no such disk"),
        ] {
            assert_eq!(text(raw), shown);
        }
        assert!(!text("Authorization: Bearer abc.def-1234").contains("abc"));
    }

    #[test]
    fn a_secret_name_masks_its_whole_value() {
        let raw = BTreeMap::from([("adminKey".into(), "x".into()), ("share".into(), "/exports/a".into())]);
        assert_eq!(map(&raw).into_values().collect::<Vec<_>>(), ["[masked]", "/exports/a"]);
    }
}
