//! Text for a terminal.

use std::fmt::Display;
use std::io::Write;

use anstyle::{AnsiColor, Style};
use domain::Health;
use domain::facts::Cluster;
use domain::finding::Remedy;

/// Text from the cluster must not be able to move the cursor or forge a line.
pub fn harmless(text: &str) -> String {
    text.trim_end().replace(['\n', '\t'], " ").replace(char::is_control, "\u{fffd}")
}

pub fn tinted(health: Health, text: impl Display) -> String {
    let colour = match health {
        Health::Down => Some(AnsiColor::Red),
        Health::Degraded => Some(AnsiColor::Yellow),
        Health::Unknown => Some(AnsiColor::Magenta),
        Health::Healthy => Some(AnsiColor::Green),
        Health::Stopped => None,
    };
    let style = Style::new().bold().fg_color(colour.map(Into::into));
    format!("{style}{text}{style:#}")
}

pub fn bold(text: impl Display) -> String {
    tinted(Health::Stopped, text)
}

pub fn plain(text: impl Display) -> String {
    harmless(&text.to_string())
}

/// The remedy's words, then the command that carries it out.
pub fn remedy(remedy: &Remedy, indent: &str, cluster: &Cluster) -> String {
    let fix = remedy.action.zip(remedy.target.as_ref()).map(|(action, target)| action.command(target, cluster));
    let command = remedy.command.clone().or(fix).map(|command| format!("\n{indent}  $ {}", harmless(&command)));
    format!("{indent}{}{}", plain(&remedy.text), command.unwrap_or_default())
}

/// Colour only on a terminal, and never under NO_COLOR. A reader that has gone away, such as `head`, is no error.
pub fn print(text: impl Display) {
    let _ = writeln!(anstream::stdout(), "{text}");
}

pub fn print_aside(text: impl Display) {
    let _ = writeln!(anstream::stderr(), "{text}");
}
