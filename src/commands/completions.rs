//! `toki completions`: prints a shell completion script.

use clap::{Command, CommandFactory};
use clap_complete::Shell;
use serde_json::json;
use toki_model::{Program, Result};

use super::Context;
use crate::cli::Cli;

impl Context {
    pub(super) fn completions(&self, shell: Shell) -> Result<()> {
        let all = Cli::command();
        // Clap's generators would offer hidden commands and omit `cargo`, `rustc` and `node`, so
        // they get a copy of the command line that corrects both.
        let programs = Program::ALL.iter().map(|program| {
            Command::new(program.as_str()).about(format!("Run {program} on a worker"))
        });
        let mut offered = Command::new("toki")
            .version(env!("CARGO_PKG_VERSION"))
            .args(all.get_arguments().filter(|option| !option.is_hide_set()))
            .subcommands(programs)
            .subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()));
        // Generate into a buffer, because the generators panic if they write to a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut offered, "toki", &mut script);
        let script = String::from_utf8_lossy(&script);
        let document = json!({ "shell": shell.to_string(), "script": script });
        self.console.report(&document, || script.trim_end().to_owned());
        Ok(())
    }
}
