//! Colours text, and makes text from the cluster safe to print on a terminal.

use std::fmt::Display;
use std::io::Write;

use anstyle::{AnsiColor, Style};
use domain::Tone;
use domain::diagnosis::Remedy;
use domain::facts::Cluster;

/// Replaces control characters, so that text from the cluster cannot move the cursor or forge a
/// line.
pub fn sanitize(text: &str) -> String {
    text.trim_end()
        .replace(['\n', '\t'], " ")
        .replace(char::is_control, "\u{fffd}")
}

/// Makes the text bold, in the colour of that tone. It does not sanitize the text.
pub fn tinted(tone: impl Into<Tone>, text: impl Display) -> String {
    let colour = match tone.into() {
        Tone::Bad => Some(AnsiColor::Red),
        Tone::Warning => Some(AnsiColor::Yellow),
        Tone::Unsure => Some(AnsiColor::Magenta),
        Tone::Good => Some(AnsiColor::Green),
        Tone::Neutral => None,
    };
    let style = Style::new().bold().fg_color(colour.map(Into::into));
    format!("{style}{text}{style:#}")
}

pub fn bold(text: impl Display) -> String {
    tinted(Tone::Neutral, text)
}

/// The value as sanitized text.
pub fn plain(text: impl Display) -> String {
    sanitize(&text.to_string())
}

/// The remedy's sentence, then the command that carries it out, then its snippet.
pub fn remedy(remedy: &Remedy, indent: &str, cluster: &Cluster) -> String {
    let mut text = format!("{indent}{}", plain(&remedy.text));
    let command = match (remedy.action, &remedy.target) {
        (Some(action), Some(target)) => {
            Some(action.command(target, &remedy.options, cluster.region_to_name()))
        }
        _ => remedy.command.clone(),
    };
    if let Some(command) = command {
        text += &format!("\n{indent}  $ {}", sanitize(&command));
    }
    if let Some(snippet) = &remedy.snippet {
        for line in snippet.lines() {
            text += &format!("\n{indent}  {line}");
        }
    }
    text
}

/// Prints a line to standard output. Colours are kept only on a terminal, and never under
/// `NO_COLOR`. It is no error if the reader, such as `head`, has gone away.
pub fn print(text: impl Display) {
    let _ = writeln!(anstream::stdout(), "{text}");
}

/// Like [`print`], but to standard error.
pub fn print_aside(text: impl Display) {
    let _ = writeln!(anstream::stderr(), "{text}");
}
