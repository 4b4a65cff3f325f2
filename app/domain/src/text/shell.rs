//! Commands for an operator to paste. Names from the cluster stay one argument, and never become a
//! flag.

use crate::names::Ref;

pub fn quote(word: &str) -> String {
    // Quoting cannot make a control character safe to paste into a terminal.
    let printable = word.replace(char::is_control, "\u{fffd}");
    shlex::try_quote(&printable).map_or(String::new(), Into::into)
}

/// `nomad WORDS [-namespace NAMESPACE] ID`
pub fn nomad(words: &str, object: &Ref) -> String {
    about(&format!("nomad {words}"), "-namespace", object)
}

/// `COMMAND [NAMESPACE_FLAG NAMESPACE] ID`
pub fn about(command: &str, namespace_flag: &str, object: &Ref) -> String {
    let mut line = command.to_owned();
    if let Some(namespace) = &object.namespace {
        line += &format!(" {namespace_flag} {}", quote(namespace));
    }
    if object.id.starts_with('-') {
        line += " --";
    }
    format!("{line} {}", quote(&object.id))
}

/// Puts the region before each `nomad` and `csiwatch` command. In a federation, the same command in
/// another region could hit an object of the same name.
pub fn name_region<'a>(commands: impl IntoIterator<Item = &'a mut String>, region: Option<&str>) {
    let Some(region) = region else { return };
    for command in commands {
        if command.starts_with("nomad ") || command.starts_with("csiwatch ") {
            *command = format!("NOMAD_REGION={} {command}", quote(region));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Key;

    #[test]
    fn a_hostile_name_is_one_argument() {
        for id in [
            "db[0]",
            "a b",
            "$(reboot)",
            "it's",
            "x; rm -rf /",
            "`id`",
            "-purge",
            "*",
        ] {
            let command = nomad("job status", &Ref::job(&Key::new("default", id)));
            let words = shlex::split(&command).unwrap();
            assert_eq!(words.last().unwrap(), id, "{command}");
            assert_eq!(
                words.len(),
                if id.starts_with('-') { 7 } else { 6 },
                "{command}"
            );
        }
        assert_eq!(quote("db[0]"), "'db[0]'");
        assert!(!quote("a\nreboot\u{1b}").contains(char::is_control));
    }
}
