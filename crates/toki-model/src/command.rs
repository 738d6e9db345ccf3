//! Commands, and the policy of what may run. Admission checks it, and the worker checks it again.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Code, Problem, Result, text::words};

/// A program and its arguments, which no shell ever sees.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Command {
    pub program: String,
    pub args: Vec<String>,
}

words! {
    /// What an accepted command does.
    Operation {
        CargoBuild = "cargo build",
        CargoCheck = "cargo check",
        CargoTest = "cargo test",
        CargoClippy = "cargo clippy",
        CargoBench = "cargo bench",
        CargoVersion = "cargo -vV",
        CargoNextest = "cargo nextest run",
        CargoDoc = "cargo doc",
        CargoFmt = "cargo fmt --check",
        Rustc = "rustc",
        NodeTest = "node --test",
        NodeVersion = "node --version",
    }
}

words! {
    /// Something that a worker does only if it says so.
    Capability {
        Nextest = "nextest",
        Doc = "doc",
        Fmt = "fmt",
        Gin = "gin",
    }
}

words! {
    Program {
        Cargo = "cargo",
        Rustc = "rustc",
        Node = "node",
    }
}

impl Operation {
    pub fn program(self) -> Program {
        match self {
            Self::Rustc => Program::Rustc,
            Self::NodeTest | Self::NodeVersion => Program::Node,
            _ => Program::Cargo,
        }
    }

    pub fn capability(self) -> Option<Capability> {
        match self {
            Self::CargoNextest => Some(Capability::Nextest),
            Self::CargoDoc => Some(Capability::Doc),
            Self::CargoFmt => Some(Capability::Fmt),
            _ => None,
        }
    }
}

impl Command {
    pub fn new<S: Into<String>>(program: &str, args: impl IntoIterator<Item = S>) -> Self {
        Self { program: program.to_owned(), args: args.into_iter().map(Into::into).collect() }
    }

    /// What this command does, or why it may not run.
    ///
    /// A `rustc` command's `@file` arguments are in the source, so the worker must also pass their
    /// lines to [`check_rustc_arguments`].
    pub fn operation(&self) -> Result<Operation> {
        if self.args.iter().any(|arg| arg.contains('\0')) {
            return Err(not_allowed("an argument contains a NUL byte", "remove it"));
        }
        match self.program.as_str() {
            "cargo" => CargoLine::parse(&self.args).operation(),
            "rustc" => check_rustc_arguments(&self.args).map(|()| Operation::Rustc),
            "node" => node_operation(&self.args),
            other => Err(not_allowed(
                format!("Toki does not run {other:?}"),
                "the programs are cargo, rustc and node",
            )),
        }
    }
}

impl fmt::Display for Command {
    /// On one line, with quotes and escapes wherever an argument would be misread without them.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, word) in [&self.program].into_iter().chain(&self.args).enumerate() {
            let separator = if index == 0 { "" } else { " " };
            if !word.is_empty()
                && word.chars().all(|c| c.is_alphanumeric() || "-_+=/.,:@%".contains(c))
            {
                write!(f, "{separator}{word}")?;
            } else {
                write!(f, "{separator}{word:?}")?;
            }
        }
        Ok(())
    }
}

/// Cargo's arguments, split around the subcommand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CargoLine<'a> {
    /// `nightly` in `cargo +nightly test`.
    pub toolchain: Option<&'a str>,
    /// The flags between the toolchain and the subcommand.
    pub global: &'a [String],
    /// As typed, so possibly an alias.
    pub subcommand: Option<&'a str>,
    /// All that follows the subcommand.
    pub rest: &'a [String],
}

impl<'a> CargoLine<'a> {
    pub fn parse(args: &'a [String]) -> Self {
        let toolchain = args.first().and_then(|first| first.strip_prefix('+'));
        let args = &args[usize::from(toolchain.is_some())..];
        let mut end = 0;
        while let Some(flag) = args.get(end).filter(|arg| arg.starts_with('-')) {
            let value_follows = match flag.strip_prefix("--") {
                Some(long) => matches!(long, "color" | "config" | "explain"),
                // In a cluster such as `-vZ`, what follows the first letter with a value is that value.
                None => flag.find(['Z', 'C']) == Some(flag.len() - 1),
            };
            end += 1 + usize::from(value_follows);
        }
        let (global, rest) = args.split_at(end.min(args.len()));
        let subcommand = rest.first().map(String::as_str);
        Self { toolchain, global, subcommand, rest: rest.get(1..).unwrap_or_default() }
    }

    fn operation(&self) -> Result<Operation> {
        const ACCEPTED: &str = "Toki runs cargo build, check, test, clippy, bench and -vV; a worker may also allow \
                                nextest run, doc and fmt --check. Run anything else with Cargo itself";
        if self.toolchain.is_some_and(|name| name.contains(['/', '\\'])) {
            return Err(not_allowed(
                "a toolchain cannot be given as a path",
                "name one that the worker has",
            ));
        }
        if self.global.iter().any(|flag| flag == "--") {
            return Err(not_allowed("`--` cannot come before Cargo's subcommand", ACCEPTED));
        }
        let has =
            |args: &[String], flags: &[&str]| args.iter().any(|arg| flags.contains(&arg.as_str()));
        match self.subcommand {
            Some("build" | "b") => Ok(Operation::CargoBuild),
            Some("check" | "c") => Ok(Operation::CargoCheck),
            Some("test" | "t") => Ok(Operation::CargoTest),
            Some("clippy") => Ok(Operation::CargoClippy),
            Some("bench") => Ok(Operation::CargoBench),
            Some("doc" | "d") => Ok(Operation::CargoDoc),
            Some("nextest")
                if self.rest.first().is_some_and(|verb| verb == "run" || verb == "r") =>
            {
                Ok(Operation::CargoNextest)
            }
            Some("fmt") if has(self.rest, &["--check"]) => Ok(Operation::CargoFmt),
            Some(other) => Err(not_allowed(
                format!("this `cargo {}` is not accepted", other.escape_debug()),
                ACCEPTED,
            )),
            None if has(self.global, &["-vV", "-Vv", "-V", "--version"]) => {
                Ok(Operation::CargoVersion)
            }
            None => Err(not_allowed("cargo was given no subcommand", ACCEPTED)),
        }
    }
}

/// Refuses `-o` and `--out-dir`, however they are spelt.
pub fn check_rustc_arguments<S: AsRef<str>>(args: &[S]) -> Result<()> {
    let names_output = |arg: &&str| match arg.strip_prefix("--") {
        // rustc's parser also takes a one-letter option behind two dashes.
        Some(long) => matches!(long.split('=').next(), Some("out-dir" | "o")),
        // Options without a value can stand before `o` in a cluster: `-gOo out`.
        None => arg
            .strip_prefix('-')
            .is_some_and(|c| c.trim_start_matches(['g', 'O', 'v', 'V', 'h']).starts_with('o')),
    };
    match args.iter().map(AsRef::as_ref).find(names_output) {
        Some(arg) => Err(not_allowed(
            format!("rustc may not choose where its output goes ({arg:?})"),
            "leave out -o and --out-dir",
        )),
        None => Ok(()),
    }
}

fn node_operation(args: &[String]) -> Result<Operation> {
    match args {
        [only] if only == "--version" || only == "-v" => Ok(Operation::NodeVersion),
        // After a script's name `--test` would be the script's own, so only options may precede it.
        _ if args
            .iter()
            .take_while(|arg| arg.starts_with("--") && *arg != "--")
            .any(|arg| arg == "--test") =>
        {
            Ok(Operation::NodeTest)
        }
        _ => Err(not_allowed(
            "node runs only with --test or --version",
            "put --test first: `toki node --test …`",
        )),
    }
}

fn not_allowed(message: impl Into<String>, hint: &str) -> Problem {
    Problem::new(Code::CommandNotAllowed, message, hint)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn operation(line: &str) -> Result<Operation, Code> {
        let mut words = line.split(' ');
        Command::new(words.next().unwrap(), words).operation().map_err(|problem| problem.code)
    }

    #[test]
    fn accepts_the_listed_commands_with_toolchains_global_flags_and_aliases() {
        for (line, expected) in [
            ("cargo test", Operation::CargoTest),
            ("cargo +nightly -q --color always --config a=1 -Z x t --lib", Operation::CargoTest),
            ("cargo -vZ unstable-options b", Operation::CargoBuild),
            ("cargo -ZC c", Operation::CargoCheck),
            ("cargo --locked clippy -- -D warnings", Operation::CargoClippy),
            ("cargo -vV", Operation::CargoVersion),
            ("cargo nextest run", Operation::CargoNextest),
            ("cargo fmt --all -- --check", Operation::CargoFmt),
            ("rustc -O -Copt-level=3 main.rs", Operation::Rustc),
            ("node --test test/", Operation::NodeTest),
            ("node --no-warnings --test", Operation::NodeTest),
            ("node --version", Operation::NodeVersion),
        ] {
            assert_eq!(operation(line), Ok(expected), "{line}");
        }
    }

    #[test]
    fn refuses_everything_else() {
        for line in [
            "sh -c true",
            "/usr/bin/cargo test",
            "cargo",
            "cargo run",
            "cargo r",
            "cargo publish",
            "cargo --config test run",
            "cargo -vZ test run",
            "cargo -- test",
            "cargo +/tmp/toolchain test",
            "cargo nextest archive",
            "cargo fmt",
            "rustc main.rs -o x",
            "rustc main.rs -ox",
            "rustc main.rs -gOo x",
            "rustc main.rs --o=x",
            "rustc main.rs --out-dir x",
            "rustc main.rs --out-dir=x",
            "node script.js --test",
            "node -e 1 --test",
            "node -- --test",
            "node --version script.js",
        ] {
            assert_eq!(operation(line), Err(Code::CommandNotAllowed), "{line}");
        }
    }

    #[test]
    fn a_command_prints_as_one_line_of_plain_text() {
        let command = Command::new("cargo", ["test", "two words", "\x1b[2J\n", ""]);
        assert_eq!(command.to_string(), r#"cargo test "two words" "\u{1b}[2J\n" """#);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn splitting_cargos_line_loses_no_argument(args in prop::collection::vec("[-+]{0,2}(Z|C|v|config|test|é)?", 0..6)) {
            let line = CargoLine::parse(&args);
            let joined: Vec<_> = (line.toolchain.map(|name| format!("+{name}")).into_iter())
                .chain(line.global.iter().cloned())
                .chain(line.subcommand.map(str::to_owned))
                .chain(line.rest.iter().cloned())
                .collect();
            prop_assert_eq!(joined, args);
        }
    }
}
