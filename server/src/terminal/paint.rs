//! Text for a terminal.

use std::fmt::Display;
use std::io::Write;

use anstyle::{AnsiColor, Style};
use domain::Tone;
use domain::diagnosis::Remedy;
use domain::facts::Cluster;

/// Text from the cluster must not be able to move the cursor or forge a line.
pub fn harmless(text: &str) -> String {
    text.trim_end()
        .replace(['\n', '\t'], " ")
        .replace(char::is_control, "\u{fffd}")
}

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

pub fn plain(text: impl Display) -> String {
    harmless(&text.to_string())
}

/// The remedy's words, then the command that carries it out.
pub fn remedy(remedy: &Remedy, indent: &str, cluster: &Cluster) -> String {
    let fix = remedy
        .action
        .zip(remedy.target.as_ref())
        .map(|(action, target)| action.command(target, cluster.region_to_name()));
    let command = fix
        .or(remedy.command.clone())
        .map(|command| format!("\n{indent}  $ {}", harmless(&command)));
    let snippet: String = remedy
        .snippet
        .iter()
        .flat_map(|it| it.lines())
        .map(|line| format!("\n{indent}  {line}"))
        .collect();
    format!(
        "{indent}{}{}{snippet}",
        plain(&remedy.text),
        command.unwrap_or_default()
    )
}

/// Colour only on a terminal, and never under NO_COLOR. A reader that has gone away, such as `head`, is no error.
pub fn print(text: impl Display) {
    let _ = writeln!(anstream::stdout(), "{text}");
}

pub fn print_aside(text: impl Display) {
    let _ = writeln!(anstream::stderr(), "{text}");
}
