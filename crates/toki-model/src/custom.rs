//! Custom commands: those that Toki does not accept by itself, and that a worker or a project allows.

use std::{fmt, str::FromStr};

use toki_cargo_args::toolchain_argument;

use crate::{Command, Digest, Malformed, Program, serde_as_text, text::words};

/// The programs that need Node. Every other custom command needs Rust.
const NODE_PROGRAMS: [&str; 5] = ["node", "npm", "npx", "pnpm", "yarn"];

/// The tools that pass none of their arguments to a build as a variable that Cargo would overlook.
const KNOWN_TOOLS: [&str; 5] =
    ["cargo fix", "cargo fmt", "cargo insta", "cargo llvm-cov", "cargo miri"];

/// The well-known subcommands that are programs of their own. Any other may be a project's alias.
const EXTERNAL_SUBCOMMANDS: [&str; 5] = ["fmt", "insta", "llvm-cov", "miri", "nextest"];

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

impl CommandPrefix {
    /// Returns the program's name.
    pub fn program(&self) -> &str {
        &self.0[0]
    }

    /// Returns the subcommand of Cargo that must be installed, if it is known to need one.
    #[doc(hidden)]
    pub fn external_subcommand(&self) -> Option<&str> {
        let word = self.0[1..].iter().find(|word| !word.starts_with('+'))?.as_str();
        (self.program() == "cargo" && EXTERNAL_SUBCOMMANDS.contains(&word)).then_some(word)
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
            Some(program) if is_plain_name(program) && !text.contains(['*', '"', '\'']) => {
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
                toolchain_argument(&self.args).is_none_or(is_plain_name)
                    && self.own_args().first().is_some_and(|word| !word.starts_with('-'))
            }
            program => program != "rustc" && is_plain_name(program),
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
        match self.own_args().first().filter(|word| is_plain_name(word)) {
            Some(subcommand) => format!("{} {subcommand}", self.program),
            None => self.program.clone(),
        }
    }

    /// Returns a digest that is equal for the custom commands that may share build output.
    pub fn custom_build_key(&self) -> Digest {
        let name = Some(self.name()).filter(|name| KNOWN_TOOLS.contains(&name.as_str()));
        Digest::of(name.unwrap_or_else(|| self.to_string()).as_bytes())
    }

    /// Returns the arguments without Cargo's `+toolchain`, which is rustup's.
    fn own_args(&self) -> &[String] {
        let has_toolchain = self.program == "cargo" && toolchain_argument(&self.args).is_some();
        &self.args[has_toolchain.into()..]
    }
}

/// Whether a word is neither a path nor an option, and so is safe to pass on as the name of a
/// program, a toolchain or a part of one.
pub fn is_plain_name(word: &str) -> bool {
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
    fn only_a_known_tool_shares_builds_between_its_command_lines() {
        let share =
            |one, other| command(one).custom_build_key() == command(other).custom_build_key();
        assert!(share("cargo insta test", "cargo insta test --lib"));
        assert!(!share("cargo insta test", "cargo miri test"));
        assert!(!share("cargo xtask build one", "cargo xtask build two"));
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
