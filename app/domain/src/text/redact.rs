//! Masks secret-looking values before they become facts, so that nothing downstream can show or store them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex_lite::Regex;

const MASK: &str = "[masked]";
const SECRET_NAME: &str = r"(?:pass(?:word|wd|phrase)?\b|passw|secret|token|credential|(?:api|access|account|admin|user|private|encryption|auth|sas)[-_. ]?key|\bkey\b|authorization|\bsig\b)";

static NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(&format!("(?i){SECRET_NAME}")).expect("a valid pattern"));

/// The first group of each pattern is kept, and the rest of the match is masked.
static VALUES: LazyLock<[Regex; 8]> = LazyLock::new(|| {
    let value = r#"(?:\\?"[^"]*"|'[^']*'|[^\s,;&"']+)"#;
    [
        r"(?s)()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|$)".into(),
        // The rest of a key whose first line is cut off.
        r"(?m)^()[A-Za-z0-9+/]{40,}={0,2}\r?$".into(),
        // The secrets of a CSI request, as Go prints a map, JSON and protobuf. Their names can be anything.
        r#"(?i)(secrets\\?"?\s*[=:]\s*)(?:map\[.*\]|[{<](?:\\?"(?:[^"\\]|\\[^"])*\\?"|[^}>])*[}>]?)"#.into(),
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

/// Colours go first, since they can stand between a name and its value.
pub fn log(log: &str) -> String {
    static COLOUR: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\x1b\[[0-9;]*[A-Za-z]").expect("a valid pattern"));
    text(&COLOUR.replace_all(log, ""))
}

pub fn has_mask(text: &str) -> bool {
    text.contains(MASK)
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
    fn a_logged_request_loses_its_secrets_and_the_next_line_stays() {
        for line in [
            r#"request: {"secrets":{"a":"hunter2}","b":"hunter2"},"volume_id":"x"}"#,
            r#"msg="request {\"secrets\":{\"a\":\"hunter2\"}}""#,
            "args {VolumeId:x Secrets:map[a:hunter2] b:hunter2]}",
            r#"secrets:<key:"a" value:"hunter2" > secrets:{key:"b" value:"hunter2"}"#,
            "\"secrets\": {\n  \"a\": \"hunter2\"\n}",
            "\x1b[36mpassword\x1b[0m=hunter2",
            "-----BEGIN EC PRIVATE KEY-----\nhunter2\n-----END EC PRIVATE KEY-----",
            "MIIEvQIBADANBgkqhkiG9w0BAQEFAAShunter2CBKcwggSjAgEAAoIBAQC7VJTUt",
        ] {
            let masked = log(&format!("{line}\nno such disk"));
            assert!(!masked.contains("hunter2") && masked.ends_with("\nno such disk"), "{masked}");
        }
    }

    #[test]
    fn a_secret_name_masks_its_whole_value() {
        let raw = BTreeMap::from([("adminKey".into(), "x".into()), ("share".into(), "/exports/a".into())]);
        assert_eq!(map(&raw).into_values().collect::<Vec<_>>(), ["[masked]", "/exports/a"]);
    }
}
