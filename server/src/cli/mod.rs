//! Parses the command line and runs the command.

mod check;
mod dashboard;
mod demo;
mod disks;
#[cfg(test)]
mod docs_match;
mod fix;
mod job_file;
mod policy;
mod probe;
mod progress;
mod serve;
mod snapshot;
mod source;
mod web;
mod web_url;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::terminal::{Status, paint};

const EXAMPLES: &str = "\
Examples:
  csiwatch demo                                     look around a recording of five incidents
  NOMAD_ADDR=http://127.0.0.1:4646 csiwatch         watch a cluster on http://127.0.0.1:4680
  csiwatch --from nomad-debug.tar.gz                diagnose a cluster that you cannot reach
  export CSIWATCH_SERVER=http://127.0.0.1:4680      have check, fix and snapshot ask that dashboard
  csiwatch check --plugin aws-ebs                   gate a deployment on one plugin
  csiwatch fix drain-node app-1 --confirm app-1     drain a node from a script";

/// Shows what is true of CSI storage and host volumes on Nomad, says why they are broken, and repairs
/// them without making it worse.
#[derive(Parser)]
#[command(name = "csiwatch", version, args_conflicts_with_subcommands = true, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    serve: serve::Serve,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the dashboard (the default)
    Serve(serve::Serve),
    /// Serve the dashboard on an embedded recording of five incidents
    Demo(demo::Demo),
    /// Print the findings once; exits 0 well, 1 warning, 2 critical, 3 could not tell
    #[command(
        after_help = "Examples:\n  csiwatch check --plugin aws-ebs --grace 0\n  csiwatch check --json --from nomad-debug.tar.gz"
    )]
    Check(check::Check),
    /// Take an action, through the same plan and audit log as the dashboard
    #[command(
        after_help = "Examples:\n  csiwatch fix detach-volume pg-data --dry-run\n  csiwatch fix drain-node app-1 --confirm app-1"
    )]
    Fix(fix::Fix),
    /// Look at this Nomad client's mounts, and report them to the dashboard
    #[command(
        after_help = "Examples:\n  sudo csiwatch probe --once\n  sudo csiwatch probe --to http://10.0.0.5:4680 --probe-secret-file /etc/csiwatch-probe.secret"
    )]
    Probe(probe::Probe),
    /// Write the facts, without secrets, to a file for a bug report
    Snapshot(snapshot::Write),
    /// Print the least ACL policy that csiwatch needs, for the version of Nomad that it can reach
    Policy(policy::Policy),
    /// Print a completion script for a shell
    #[command(
        after_help = "Example:\n  csiwatch completions bash > ~/.local/share/bash-completion/completions/csiwatch"
    )]
    Completions { shell: clap_complete::Shell },
}

/// The `nomad` command spells its flags with one dash, and operators type them that way from habit.
fn with_two_dashes(argument: OsString) -> OsString {
    const FLAGS: [&str; 11] = [
        "address",
        "region",
        "namespace",
        "token",
        "ca-cert",
        "ca-path",
        "client-cert",
        "client-key",
        "tls-server-name",
        "tls-skip-verify",
        "json",
    ];
    let Some(flag) = argument.to_str().and_then(|it| it.strip_prefix('-')) else {
        return argument;
    };
    let name = flag.split_once('=').map_or(flag, |(name, _value)| name);
    if FLAGS.contains(&name) {
        format!("--{flag}").into()
    } else {
        argument
    }
}

/// Makes clap ignore the environment variables that are empty. A template leaves a variable empty
/// when it has no value for it.
fn without_empty_variables(command: clap::Command) -> clap::Command {
    command
        .mut_args(without_empty_variable)
        .mut_subcommands(without_empty_variables)
}

fn without_empty_variable(argument: clap::Arg) -> clap::Arg {
    match argument.get_env().map(std::env::var) {
        Some(Ok(value)) if value.trim().is_empty() => argument.env(None),
        _ => argument,
    }
}

pub async fn run() -> ExitCode {
    // clap exits with 2 on bad usage. To a monitoring system 2 means critical, so `check` exits
    // with "unknown" instead.
    let is_check = std::env::args_os()
        .skip(1)
        .any(|argument| argument == "check");
    let matches = without_empty_variables(Cli::command())
        .try_get_matches_from(std::env::args_os().map(with_two_dashes));
    let cli = match matches.and_then(|matches| Cli::from_arg_matches(&matches)) {
        Err(error) if is_check && error.use_stderr() => {
            let _ = error.print();
            return (Status::Unknown as u8).into();
        }
        parsed => parsed.unwrap_or_else(|error| error.exit()),
    };
    let command = cli.command.unwrap_or(Command::Serve(cli.serve));
    // Have the allocator return freed memory at once, or replaced reports would add a fifth to the
    // resident size. `check` exits before that matters, so it never returns any.
    let purge_delay = if matches!(command, Command::Check(_)) {
        -1
    } else {
        0
    };
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, purge_delay);
    let result = match command {
        Command::Serve(serve) => serve.run().await,
        Command::Demo(demo) => demo.run().await,
        Command::Check(check) => Ok(check.run().await),
        Command::Fix(fix) => fix.run().await,
        Command::Probe(probe) => probe.run().await,
        Command::Snapshot(write) => write.run().await,
        Command::Policy(policy) => Ok(policy.run().await),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "csiwatch", &mut script);
            paint::print(String::from_utf8_lossy(&script).trim_end());
            Ok(ExitCode::SUCCESS)
        }
    };
    result.unwrap_or_else(|error| {
        eprintln!("csiwatch: {}", paint::sanitize(&format!("{error:#}")));
        ExitCode::FAILURE
    })
}
