//! Custom commands: those that Toki does not accept by itself, and that a worker or a project allows.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use toki_cargo_args::toolchain_argument;

use crate::{Command, Malformed, Program, WorkerDetails, serde_as_text, text::words};

/// The programs that need Node. Every other custom command needs Rust.
const NODE_PROGRAMS: [&str; 5] = ["node", "npm", "npx", "pnpm", "yarn"];

/// A program and its first arguments, such as `cargo xtask`. It allows the commands that start so.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CommandPrefix(Vec<String>);

serde_as_text!(CommandPrefix);

words! {
    /// Whose list of prefixes allows a custom command.
    #[non_exhaustive]
    AllowedBy {
        /// The worker's, from `toki worker --allow`.
        Worker = "worker",
        /// The project's, from `toki.toml`. Only the background worker honours it; any other goes by its own.
        Project = "project",
    }
}

/// A custom command, as a requirement of a worker.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CustomCommand {
    /// The command.
    pub command: Command,
    /// Whose list its request relies on.
    pub allowed_by: AllowedBy,
}

impl CustomCommand {
    /// Whether a worker runs this command.
    pub fn is_allowed_on(&self, worker: &WorkerDetails) -> bool {
        self.allowed_by == AllowedBy::Project && worker.honours_project_allow
            || worker.allow.iter().any(|prefix| prefix.allows(&self.command))
    }
}

impl CommandPrefix {
    /// Returns the program's name.
    pub fn program(&self) -> &str {
        &self.0[0]
    }

    /// Whether a command starts with these whole words, apart from Cargo's `+toolchain`.
    pub fn allows(&self, command: &Command) -> bool {
        let arguments = &self.0[1..];
        command.program == self.program()
            && [&command.args[..], command.own_args()].iter().any(|it| it.starts_with(arguments))
    }
}

impl FromStr for CommandPrefix {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let words = Vec::from_iter(text.split_whitespace().map(str::to_owned));
        match words.first() {
            Some(program) if is_program_name(program) && !text.contains(['*', '"', '\'']) => {
                Ok(Self(words))
            }
            _ => Err(Malformed::new(
                text,
                "a program's name and its first words, such as `cargo xtask`",
            )),
        }
    }
}

impl fmt::Display for CommandPrefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join(" "))
    }
}

#[doc(hidden)]
impl Command {
    /// Whether Toki does not accept this command by itself, and a prefix can allow it.
    pub fn is_custom(&self) -> bool {
        let is_well_formed = match self.program.as_str() {
            "cargo" => {
                toolchain_argument(&self.args).is_none_or(is_program_name)
                    && self.own_args().first().is_some_and(|word| !word.starts_with('-'))
            }
            program => program != "rustc" && is_program_name(program),
        };
        is_well_formed
            && !self.args.iter().any(|arg| arg.contains('\0'))
            && self.operation().is_err()
    }

    /// Returns the program whose toolchain the command needs.
    pub fn toolchain_program(&self) -> Program {
        match NODE_PROGRAMS.contains(&self.program.as_str()) {
            true => Program::Node,
            false => self.program.parse().unwrap_or(Program::Cargo),
        }
    }

    /// Returns the program with its subcommand, if it has one, such as `cargo xtask`.
    pub fn name(&self) -> String {
        match self.own_args().first().filter(|word| is_program_name(word)) {
            Some(subcommand) => format!("{} {subcommand}", self.program),
            None => self.program.clone(),
        }
    }

    /// Returns the arguments without Cargo's `+toolchain`, which is rustup's.
    fn own_args(&self) -> &[String] {
        let has_toolchain = self.program == "cargo" && toolchain_argument(&self.args).is_some();
        &self.args[has_toolchain.into()..]
    }
}

/// Whether a word is neither a path nor an option.
fn is_program_name(word: &str) -> bool {
    word.starts_with(char::is_alphanumeric)
        && word.chars().all(|c| c.is_alphanumeric() || "-_.+".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command(line: &str) -> Command {
        let mut words = line.split(' ');
        Command::new(words.next().unwrap(), words)
    }

    #[test]
    fn a_prefix_allows_by_whole_words_with_any_toolchain() {
        let prefix: CommandPrefix = " cargo  miri test".parse().unwrap();
        for line in ["cargo miri test", "cargo +nightly miri test --lib"] {
            assert!(prefix.allows(&command(line)), "{line}");
        }
        for line in ["cargo miri", "cargo miri tests", "cargo -q miri test", "npm miri test"] {
            assert!(!prefix.allows(&command(line)), "{line}");
        }
        for text in ["", " ", "./test.sh", "--all", "cargo *", "npm 'run test'"] {
            assert!(text.parse::<CommandPrefix>().is_err(), "{text}");
        }
    }

    #[test]
    fn neither_an_accepted_command_nor_a_malformed_one_is_custom() {
        for line in
            ["cargo xtask", "cargo +nightly miri test", "cargo fmt", "npm test", "node a.js"]
        {
            assert!(command(line).is_custom(), "{line}");
        }
        for line in [
            "cargo test",
            "cargo fmt --check",
            "cargo",
            "cargo +/a xtask",
            "rustc -o a",
            "/bin/sh",
            "npm \0",
        ] {
            assert!(!command(line).is_custom(), "{line}");
        }
    }
}
