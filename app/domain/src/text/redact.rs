//! Masks secret-looking values before they become facts, so that nothing downstream can show or
//! store them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex_lite::Regex;

const MASK: &str = "[masked]";
const SECRET_NAME: &str = r"(?:pass(?:word|wd|phrase)?\b|passw|secret|token|credential|(?:api|access|account|admin|user|private|encryption|auth|sas)[-_. ]?key|\bkey\b|authorization|\bsig\b)";

static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("(?i){SECRET_NAME}")));

/// Text that is a secret by its form alone. A match is masked, apart from the pattern's first and
/// second group.
static SECRET_FORMS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
    [
        r"(?s)()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|$)",
        // A line of a private key whose BEGIN line was cut off.
        r"(?m)^()[A-Za-z0-9+/]{40,}={0,2}\r?$",
        // The `secrets` of a CSI request, as a Go map, as JSON or as protobuf text. The whole map
        // is masked, because its keys can be anything.
        r#"(?i)(secrets\\?"?\s*[=:]\s*)(?:map\[.*\]|[{<](?:\\?"(?:[^"\\]|\\[^"])*\\?"|[^}>])*[}>]?)"#,
        // The password in a URL.
        r"(://[^/\s:@]*:)[^\s@]+(@)",
        // The tokens of AWS, JWTs, and the tokens of DigitalOcean, GitHub and Vault.
        r"()\b(?:AKIA[0-9A-Z]{16}|eyJ[\w-]{8,}\.[\w.-]{8,}|dop_v1_\w+|gh[pous]_\w{20,}|hv[sb]\.[\w-]{20,})",
    ]
    .map(pattern)
});

/// What announces a secret: a name with `=` or `:`, a flag, or the scheme of an `Authorization`
/// header.
static LABEL: LazyLock<Regex> = LazyLock::new(|| {
    let flag = format!(r"(?:^|\s)--?[\w.-]*{SECRET_NAME}[\w.-]*[ \t]+");
    let scheme = r"authorization: (?:token|digest|negotiate) |\b(?:bearer|basic) ";
    pattern(&format!(
        r#"(?i){flag}|{scheme}|{SECRET_NAME}[\w.-]*\\?["']?[ \t]*[=:](?:\r?\n[ \t]+|[ \t]*)"#
    ))
});
static VALUE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^(?:\\?"[^"]*"|'[^']*'|[^\s,;&"']+)"#));

/// A label such as `secretName=` or `--token-file` says where a secret is. Its value is not a
/// secret.
static POINTS_AT_A_SECRET: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)(file|path|dir|name|namespace|ref|ttl)\W*$"));
static PLAIN_WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[A-Za-z][a-z]{0,14}[.:)]?$"));
/// An HTTP status, or the name of an error such as `InvalidClientTokenId:`.
static ERROR_CODE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^([45]\d\d:?|([A-Z][a-z]{1,14}){2,}:|EOF)$"));
/// Words that begin an error message, and that nobody has as a password.
static OPENING_WORD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^(a|an|the|no|not|none|is|was|has|does|did|must|can|cannot|could|unable|access|permission|context|rpc|error|timeout|invalid|missing|empty|bad|wrong|unknown|forbidden|authentication|auth|dial|open|read|get|post|operation|failed|denied|refused|rejected|required|expired|revoked|changed|rotated|renewed|unauthorized)[.:)]?$",
    )
});

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// Masks the secrets in an error message or other free text.
pub fn text(text: &str) -> String {
    // Most task events are a few plain words, and a large cluster has tens of thousands, so those
    // skip the patterns.
    if !text.contains(['=', ':', '-', '_', '.']) && !text.contains(|c: char| c.is_ascii_digit()) {
        return text.into();
    }
    let mut text = text.to_owned();
    for form in SECRET_FORMS.iter() {
        text = form
            .replace_all(&text, format!("${{1}}{MASK}${{2}}"))
            .into_owned();
    }
    mask_labelled_values(&text)
}

fn mask_labelled_values(text: &str) -> String {
    let mut masked = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(label) = LABEL.find(rest) {
        masked += &rest[..label.end()];
        rest = &rest[label.end()..];
        let Some(value) = VALUE.find(rest) else {
            continue;
        };
        if !is_a_label_itself(label.as_str(), value.as_str())
            && is_secret(label.as_str(), value.as_str(), &rest[value.end()..])
        {
            masked += MASK;
            rest = &rest[value.end()..];
        }
    }
    masked + rest
}

/// Whether the value after a label announces the secret in turn, as in `token: password: x` and
/// `Authorization:[Bearer x]`. Masking that value would leave the secret after it readable.
fn is_a_label_itself(label: &str, value: &str) -> bool {
    let unbracketed = value.trim_start_matches('[');
    if unbracketed.eq_ignore_ascii_case("bearer") || unbracketed.eq_ignore_ascii_case("basic") {
        return true;
    }
    // After `password: `, even a word such as `secret:` may be the password.
    if !label.ends_with(": ") || label.to_lowercase().contains("pass") {
        return false;
    }
    match value.strip_suffix(':') {
        Some(name) => name.chars().all(char::is_alphabetic) && is_secret_name(name),
        None => false,
    }
}

/// Whether the value after a label is a secret. Errors put a colon after whatever failed, so a
/// label may be followed by a sentence, as in `token: permission denied`. In doubt, the value
/// counts as a secret.
fn is_secret(label: &str, value: &str, after: &str) -> bool {
    if POINTS_AT_A_SECRET.is_match(label) {
        return false;
    }
    let may_be_prose = label.ends_with([' ', '\t']) && !label.contains('=');
    if !may_be_prose {
        return true;
    }
    if OPENING_WORD.is_match(value) || ERROR_CODE.is_match(value) {
        return false;
    }
    let label = label.to_lowercase();
    if ["key: ", "basic ", "bearer "].contains(&label.as_str()) {
        return !PLAIN_WORD.is_match(value);
    }
    // People choose plain words as passwords and keys. Tokens are made by machines, so a plain word
    // after `token: ` may begin a sentence.
    if label.contains("pass")
        || label.contains("key")
        || !label.ends_with(": ")
        || !PLAIN_WORD.is_match(value)
    {
        return true;
    }
    // The word begins a sentence only if another word follows, and not a further setting or flag.
    let next_word = after
        .strip_prefix(' ')
        .and_then(|after| after.split([' ', '\n']).next());
    next_word.is_none_or(|word| word.contains('=') || word.ends_with(':') || word.starts_with('-'))
}

/// Masks a secret whose value is known. A short secret is masked only where it stands alone, since
/// it may be part of many words.
pub fn known(text: &str, secret: &str) -> String {
    const SHORT: usize = 8;
    if secret.is_empty() {
        return text.into();
    }
    let mut masked = String::new();
    let mut copied = 0;
    for (start, _) in text.match_indices(secret) {
        let end = start + secret.len();
        let is_in_a_word = text[..start].ends_with(char::is_alphanumeric)
            || text[end..].starts_with(char::is_alphanumeric);
        if secret.len() >= SHORT || !is_in_a_word {
            masked = masked + &text[copied..start] + MASK;
            copied = end;
        }
    }
    masked + &text[copied..]
}

pub fn is_secret_name(name: &str) -> bool {
    NAME.is_match(name)
}

/// Masks the secrets in a task's log. Colour codes are removed first, since they can stand between
/// a name and its value.
pub fn log(log: &str) -> String {
    static COLOUR: LazyLock<Regex> = LazyLock::new(|| pattern(r"\x1b\[[0-9;]*[A-Za-z]"));
    text(&COLOUR.replace_all(log, ""))
}

pub fn has_mask(text: &str) -> bool {
    text.contains(MASK)
}

/// Masks the secrets in a volume's context or parameters.
pub fn map(map: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let mut masked = BTreeMap::new();
    for (name, value) in map {
        let value = if is_secret_name(name) {
            MASK.into()
        } else {
            text(value)
        };
        masked.insert(name.clone(), value);
    }
    masked
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_masked_and_the_rest_of_an_error_stays() {
        for (raw, shown) in [
            (
                "mount -o user=bob,password=hunter2,ro failed",
                "mount -o user=bob,password=[masked],ro failed",
            ),
            (
                r#"bad body {"apiKey": "a b c"} sent"#,
                r#"bad body {"apiKey": [masked]} sent"#,
            ),
            (
                "exec: driver --token hunter2 --debug",
                "exec: driver --token [masked] --debug",
            ),
            (
                "GET https://bob:hunter2@host/x: 401",
                "GET https://bob:[masked]@host/x: 401",
            ),
            (
                "key AKIAIOSFODNN7EXAMPLE is unknown",
                "key [masked] is unknown",
            ),
            (
                "rpc error: code = Internal desc = no such disk",
                "rpc error: code = Internal desc = no such disk",
            ),
        ] {
            assert_eq!(text(raw), shown);
        }
        assert!(!text("Authorization: Bearer abc.def-1234").contains("abc"));
    }

    #[test]
    fn a_sentence_after_a_secret_looking_word_keeps_its_meaning() {
        for line in [
            "open /etc/csi/admin.token: no such file or directory",
            "NoCredentialProviders: no valid providers in chain. Deprecated.",
            "Vault token: expired at 03:10",
            "Vault token: expired",
            "token: renewed by Bob, see the ticket",
            "failed to get secret: context deadline exceeded",
            "failed to refresh cached credentials: operation error ec2imds: GetMetadata, canceled",
            "WebIdentityErr: failed to retrieve credentials: InvalidClientTokenId: The security token is invalid",
            r#"oauth2: cannot fetch token: Post "https://oauth2.example/token": dial tcp: i/o timeout"#,
            "cannot fetch token: 401 Unauthorized",
            "reading the token: open /run/token: permission denied",
            "mount error(13): password: permission denied",
            "node lacks topology key: zone",
            "basic authentication failed for volume db-1",
            "flag --token is required",
            "driver --token-file /run/token secretName=ceph-admin",
        ] {
            assert_eq!(text(line), line);
        }
    }

    #[test]
    fn a_secret_is_masked_however_a_driver_words_it() {
        for (line, secret) in [
            ("login failed, password: swordfish", "swordfish"),
            ("password: swordfish for user bob", "swordfish"),
            ("secret: swordfish", "swordfish"),
            ("secret: swordfish user=bob", "swordfish"),
            ("token: s.4kT9xQ2mLp expired at 03:10", "4kT9"),
            ("token: XyZabcDEFghiJKL was refused", "XyZabc"),
            ("token: invalid password: hunter2", "hunter2"),
            ("token: password: hunter2", "hunter2"),
            ("req {User:bob Password:swordfish Share:a}", "swordfish"),
            (r#"{"token": "expired"}"#, "expired"),
            (
                "rbd map --id admin --key AQD9o0Fd6hQRChAAt7fMaSZXduT3NWEqylNpmg== pool/db",
                "AQD9",
            ),
            ("[client.admin] key = AQD9o0Fd6hQRChAA", "AQD9"),
            ("userKey: AQD9o0Fd6hQRChAA is wrong", "AQD9"),
            ("Authorization: Basic dXNlcjpwYXNz", "dXNl"),
            ("Authorization: Token 9944b09199c62bcf", "9944"),
            (
                "GET https://a.blob.example/c?sv=2020&sig=k3Jd%2B8&se=1",
                "k3Jd",
            ),
            ("SecretID: 3f1c2a9e-77aa-4b0c-9d11-0c5e8f2b6a41", "3f1c"),
            ("headers map[Authorization:[Bearer abc123def456]]", "abc123"),
            ("authorization=Bearer abc123def456", "abc123"),
            ("Authorization: 9944b09199c62bcf9418 Accept: */*", "9944"),
            ("mount -o password=MySecret1: exit status 32", "MySecret"),
            ("driver --secret-key minioadmin mybucket /mnt", "minioadmin"),
            ("secretKey: minioadmin region: eu", "minioadmin"),
            ("password:\n  hunter2", "hunter2"),
            ("password: Mildred", "Mildred"),
            ("s3fs -o passwd=AK:swordfish", "swordfish"),
        ] {
            assert!(!text(line).contains(secret), "{}", text(line));
        }
    }

    #[test]
    fn a_known_secret_does_not_eat_the_words_that_contain_it() {
        assert_eq!(
            known("controller error: ro refused", "ro"),
            "controller error: [masked] refused"
        );
        assert_eq!(known("key%3Dswordfish1x", "swordfish1"), "key%3D[masked]x");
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
            assert!(
                !masked.contains("hunter2") && masked.ends_with("\nno such disk"),
                "{masked}"
            );
        }
    }

    #[test]
    fn a_secret_name_masks_its_whole_value() {
        let raw = BTreeMap::from([
            ("adminKey".into(), "x".into()),
            ("share".into(), "/exports/a".into()),
        ]);
        assert_eq!(
            map(&raw).into_values().collect::<Vec<_>>(),
            ["[masked]", "/exports/a"]
        );
    }
}
