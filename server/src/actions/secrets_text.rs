//! Secrets and mount flags as people write them: as in a volume's HCL, as in an environment file,
//! or as JSON.
//!
//! Nomad takes any value, so one that is misread shows only at the next mount. What could be read
//! in two ways is therefore refused. An error gives the line's number and never its text, which may
//! be the secret.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex_lite::Regex;
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// The end of the sentence "Line 3 of the secrets …".
type Cause = &'static str;

static ASSIGNMENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^(?:export\s+)?("[^"]+"|[\w./-]+)\s*=(.*)$"#));
static SECRETS_BLOCK: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(secrets\s*=?\s*\{|\})$"));
static FLAG_LIST: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s*(?:mount_flags\s*=\s*)?\["));
/// A comment at the end of a line. As in a shell, a `#` within a word begins none.
static COMMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"\s+(#|//\s).*$"));

/// A variable, an expression or a comment of a shell or of HCL, or a second `name=`.
static MAY_BE_CODE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\$[{(]|/\*|^(var|local)\.|^\w+\(.*\)$|\s[\w.-]+\s*="));

#[derive(Deserialize)]
struct JsonSecrets(
    #[serde(with = "serde_with::rust::maps_duplicate_key_is_error")] BTreeMap<String, String>,
);

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

pub fn secrets(text: &str) -> Result<BTreeMap<String, String>, String> {
    let parsed = if text.trim_start().starts_with('{') {
        json_secrets(text)
    } else {
        assigned_secrets(text)
    };
    let secrets = parsed.map_err(|(line, cause)| format!("Line {line} of the secrets {cause}."))?;
    if secrets.is_empty() && !text.trim().is_empty() {
        return Err("The secrets hold no name=value.".into());
    }
    Ok(secrets)
}

/// An error has the number of its line.
fn json_secrets(text: &str) -> Result<BTreeMap<String, String>, (usize, Cause)> {
    match serde_json::from_str(text) {
        Ok(JsonSecrets(secrets)) => Ok(secrets),
        Err(error) => Err((error.line(), "is not JSON with one text for each name")),
    }
}

/// Reads lines of `name = value`. An error has the number of its line.
fn assigned_secrets(text: &str) -> Result<BTreeMap<String, String>, (usize, Cause)> {
    let mut secrets = BTreeMap::new();
    for (number, line) in lines(text).filter(|(_, line)| !SECRETS_BLOCK.is_match(line)) {
        let Some(parts) = ASSIGNMENT.captures(line) else {
            return Err((number, "is not name=value"));
        };
        let name = parts[1].trim_matches('"').to_owned();
        let value = value(&parts[2]).map_err(|cause| (number, cause))?;
        if secrets.insert(name, value).is_some() {
            return Err((number, "repeats a name"));
        }
    }
    Ok(secrets)
}

pub fn mount_flags(text: &str) -> Result<Vec<String>, String> {
    let error = |line: usize, cause: Cause| format!("Line {line} of the mount flags {cause}.");
    let mut flags: Vec<String> = Vec::new();
    for (number, line) in lines(text) {
        let more = match FLAG_LIST.find(line) {
            Some(start) => json(
                &line[start.end() - 1..],
                "is not a list of quoted flags on one line",
            ),
            None => flag(line).map(|flag| vec![flag]),
        };
        for flag in more.map_err(|cause| error(number, cause))? {
            if flags
                .iter()
                .any(|earlier| name_of(earlier) == name_of(&flag))
            {
                return Err(error(number, "repeats a flag"));
            }
            flags.push(flag);
        }
    }
    if flags.is_empty() && !text.trim().is_empty() {
        return Err("The mount flags hold no flag.".into());
    }
    Ok(flags)
}

/// The lines that are neither blank nor a comment, with their numbers.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let is_filled =
        |line: &str| !line.is_empty() && !line.starts_with('#') && !line.starts_with("//");
    (1..)
        .zip(text.lines().map(str::trim))
        .filter(move |(_, line)| is_filled(line))
}

fn name_of(flag: &str) -> &str {
    flag.split_once('=').map_or(flag, |(name, _)| name)
}

fn flag(line: &str) -> Result<String, Cause> {
    let flag = value(line)?;
    let is_quoted = line.starts_with(['"', '\'']);
    if !is_quoted
        && (flag.contains(char::is_whitespace) || flag.starts_with('-') || flag.ends_with(','))
    {
        return Err("is not one flag");
    }
    // Only an SELinux context has quotes that are meant for the kernel.
    let has_stray_quotes = flag.contains(['"', '\'']) && !flag.contains("context=");
    if !is_quoted && (flag.starts_with("fs_type") || has_stray_quotes) {
        return Err(
            "has quotes or a name that no mount takes. Put a whole flag into quotes if it is meant so",
        );
    }
    Ok(flag)
}

fn value(text: &str) -> Result<String, Cause> {
    let trimmed = text.trim();
    if trimmed.starts_with('"') {
        let value: String = json(
            trimmed,
            "has a quote that is not closed, or an unknown escape",
        )?;
        if value.contains("${") {
            return Err(
                "has ${ in double quotes, which may be a variable. Use single quotes if it is text",
            );
        }
        return Ok(value);
    }
    if let Some(quoted) = trimmed.strip_prefix('\'') {
        let (value, rest) = quoted
            .split_once('\'')
            .ok_or("has a quote that is not closed")?;
        require_line_end(rest)?;
        return Ok(value.to_owned());
    }
    match COMMENT.replace(text, "").trim() {
        "" => Err("has no value. Write \"\" for an empty one"),
        bare if bare.starts_with(['“', '‘', '„']) => {
            Err("has typographic quotes. Use straight ones")
        }
        bare if bare.starts_with("<<") => {
            Err("begins a value of several lines. Put it in double quotes, with \\n")
        }
        bare if MAY_BE_CODE.is_match(bare) => {
            Err("may have a variable, a comment or a second name. Use single quotes if it is text")
        }
        bare if bare.contains(char::is_control) => Err("has a control character"),
        bare => Ok(bare.to_owned()),
    }
}

/// Reads the quoted string or the list that begins the text. HCL writes both as JSON does.
fn json<T: DeserializeOwned>(text: &str, cause: Cause) -> Result<T, Cause> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<T>();
    let value = values.next().and_then(Result::ok).ok_or(cause)?;
    require_line_end(&text[values.byte_offset()..])?;
    Ok(value)
}

/// Only a comment may follow a closing quote.
fn require_line_end(rest: &str) -> Result<(), Cause> {
    match lines(rest).next() {
        Some(_) => Err("goes on after its closing quote"),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_read_in_their_usual_forms() {
        for text in [
            "userID=admin\r\n\r\nkey=a#b==\r\n",
            "# key=old\nuserID = \"admin\" # ours\nkey = \"a#b==\" // theirs",
            "export userID=admin # ours\nexport key='a#b=='",
            "secrets {\n  \"userID\" = \"admin\"\n  key = \"a\\u0023b==\"\n}",
            "{\"userID\": \"admin\",\n \"key\": \"a#b==\"}",
        ] {
            let expected = [
                ("userID".into(), "admin".into()),
                ("key".into(), "a#b==".into()),
            ];
            assert_eq!(secrets(text), Ok(expected.into()), "{text}");
        }
        assert_eq!(
            secrets("phrase = two $words").unwrap()["phrase"],
            "two $words"
        );
    }

    #[test]
    fn what_could_be_misread_is_refused_by_its_line_and_not_quoted() {
        for (text, cause) in [
            ("a=b\nhunter2", "Line 2 of the secrets is not name=value."),
            ("k: hunter2==", "Line 1 of the secrets is not name=value."),
            ("k=hunter2\n\nk=x", "Line 3 of the secrets repeats a name."),
            ("k=\"hunter2", "not closed"),
            ("k=\"hunter2\" x", "goes on after"),
            ("k=\"${hunter2}\"", "may be a variable"),
            ("k= # hunter2", "has no value"),
            ("k=“hunter2”", "typographic"),
            ("k = <<EOF\nhunter2\nEOF", "several lines"),
            ("userID=admin userKey=hunter2", "a second name"),
            ("export k=${hunter2}", "may have a variable"),
            ("k = file(\"hunter2\")", "may have a variable"),
            ("k=hunter2 /* old */", "a comment"),
            ("# k=hunter2", "hold no name=value"),
            (
                "{\"k\": \"hunter2\",\n\"k\": \"x\"}",
                "Line 2 of the secrets is not JSON",
            ),
        ] {
            let error = secrets(text).unwrap_err();
            assert!(
                error.contains(cause) && !error.contains("hunter2"),
                "{error}"
            );
        }
    }

    #[test]
    fn mount_flags_are_read_in_their_usual_forms_or_refused() {
        for text in [
            "ro # for now\n# rw\n\"uid=7\"",
            "mount_flags = [\"ro\", \"uid=7\"] # ours",
            "[\"ro\"]\nuid=7",
        ] {
            assert_eq!(mount_flags(text).unwrap(), ["ro", "uid=7"], "{text}");
        }
        assert!(
            mount_flags("password='abc'")
                .unwrap_err()
                .contains("has quotes")
        );
        for (text, cause) in [
            ("-o ro", "Line 1 of the mount flags is not one flag."),
            (
                "ro\nfs_type = \"ext4\"",
                "Line 2 of the mount flags is not one flag.",
            ),
            ("uid=7\nuid=8", "Line 2 of the mount flags repeats a flag."),
            (
                "mount_flags = [\n\"ro\"]",
                "Line 1 of the mount flags is not a list of quoted flags on one line.",
            ),
            ("# ro", "The mount flags hold no flag."),
        ] {
            assert_eq!(mount_flags(text).unwrap_err(), cause);
        }
    }
}
