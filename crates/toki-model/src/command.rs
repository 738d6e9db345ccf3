//! Defines a command, and the policy of which commands may run. The coordinator checks the policy
//! at admission, and the worker checks it again.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toki_cargo_args::{CargoArgs, Subcommand, toolchain_argument};

use crate::{Code, Digest, Digester, Environment, Problem, RelativePath, Result, text::words};

/// A program and its arguments. They are passed as they are, never through a shell.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Command {
    /// The name of the program: `cargo`, `rustc` or `node`.
    pub program: String,
    /// Its arguments, without the program's own name.
    pub args: Vec<String>,
}

words! {
    /// What an accepted command does.
    Operation {
        /// Builds with `cargo build`.
        CargoBuild = "cargo build",
        /// Type-checks with `cargo check`.
        CargoCheck = "cargo check",
        /// Runs tests with `cargo test`, and gets a verdict.
        CargoTest = "cargo test",
        /// Lints with `cargo clippy`.
        CargoClippy = "cargo clippy",
        /// Runs benchmarks with `cargo bench`.
        CargoBench = "cargo bench",
        /// Prints Cargo's version.
        CargoVersion = "cargo -vV",
        /// Runs tests with nextest, and gets a verdict.
        CargoNextest = "cargo nextest run",
        /// Builds documentation with `cargo doc`.
        CargoDoc = "cargo doc",
        /// Checks formatting, and changes no file.
        CargoFmt = "cargo fmt --check",
        /// Compiles with `rustc` directly.
        Rustc = "rustc",
        /// Runs tests with Node's test runner, and gets a verdict.
        NodeTest = "node --test",
        /// Prints Node's version.
        NodeVersion = "node --version",
    }
}

words! {
    /// An optional feature of a worker. A request that needs one goes only to a worker that has it.
    Capability {
        /// It runs `cargo nextest run`.
        Nextest = "nextest",
        /// It runs `cargo doc`.
        Doc = "doc",
        /// It runs `cargo fmt --check`.
        Fmt = "fmt",
        /// It can fetch a source from Gin.
        Gin = "gin",
    }
}

words! {
    /// A program that Toki runs.
    Program {
        /// Rust's build tool.
        Cargo = "cargo",
        /// The Rust compiler.
        Rustc = "rustc",
        /// The JavaScript runtime.
        Node = "node",
    }
}

impl Operation {
    /// Returns the program that performs this operation.
    pub fn program(self) -> Program {
        match self {
            Self::Rustc => Program::Rustc,
            Self::NodeTest | Self::NodeVersion => Program::Node,
            _ => Program::Cargo,
        }
    }

    /// Returns the capability that a worker needs for this operation, if it needs one.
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
    /// Makes a command, without checking that it may run.
    pub fn new<S: Into<String>>(program: &str, args: impl IntoIterator<Item = S>) -> Self {
        Self { program: program.to_owned(), args: args.into_iter().map(Into::into).collect() }
    }

    /// Returns a digest that is equal for runs of one command in one folder.
    #[doc(hidden)]
    pub fn digest_in(&self, directory: &RelativePath) -> Digest {
        let mut digester = Digester::new("toki.command/v1");
        digester.field(directory.as_str()).field(&self.program);
        digester.fields(&self.args).finish()
    }

    /// Returns what this command does, or why it may not run.
    ///
    /// It reads no configuration, so of Cargo's aliases it knows only the built-in ones.
    /// A `rustc` command's `@file` arguments are in the source, so the worker checks those.
    pub fn operation(&self) -> Result<Operation> {
        check_no_nul(&self.args)?;
        match self.program.as_str() {
            "cargo" => cargo_operation(&CargoArgs::parse(self.args.clone())),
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
    /// Prints one line, with quotes and escapes wherever an argument would otherwise be misread.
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

/// Returns the toolchain that a command names, by `+toolchain` or else by a declared
/// `RUSTUP_TOOLCHAIN`. rustup lets either override a toolchain file.
pub fn requested_toolchain<'a>(command: &'a Command, declared: &'a Environment) -> Option<&'a str> {
    (toolchain_argument(&command.args).or_else(|| declared.get("RUSTUP_TOOLCHAIN")))
        .filter(|_| command.program != "node")
}

/// Returns what `cargo` does with these arguments, or why it may not run.
pub fn cargo_operation(args: &CargoArgs) -> Result<Operation> {
    const ACCEPTED: &str = "Toki runs cargo build, check, test, clippy, bench and -vV; a worker may also allow \
                            nextest run, doc, fmt --check and others";
    check_no_nul(args.words())?;
    if args.toolchain().is_some_and(|name| name.contains(['/', '\\'])) {
        return Err(not_allowed(
            "a toolchain cannot be given as a path",
            "name one that the worker has",
        ));
    }
    let has_any =
        |words: &[String], wanted: &[&str]| words.iter().any(|it| wanted.contains(&&**it));
    if has_any(args.global_words(), &["--"]) {
        return Err(not_allowed("`--` cannot come before Cargo's subcommand", ACCEPTED));
    }
    if let Some(option) = args.option_hiding_subcommand() {
        let option = option.spelling.escape_debug();
        return Err(not_allowed(
            format!(
                "Toki does not know whether {option} takes a value, so it cannot tell which word is the subcommand"
            ),
            "put the option after the subcommand, or join its value to it with `=`",
        ));
    }
    match (args.subcommand(), args.subcommand_name()) {
        (Some(Subcommand::Build), _) => Ok(Operation::CargoBuild),
        (Some(Subcommand::Check), _) => Ok(Operation::CargoCheck),
        (Some(Subcommand::Test), _) => Ok(Operation::CargoTest),
        (Some(Subcommand::Clippy), _) => Ok(Operation::CargoClippy),
        (Some(Subcommand::Bench), _) => Ok(Operation::CargoBench),
        (Some(Subcommand::Doc), _) => Ok(Operation::CargoDoc),
        (Some(Subcommand::NextestRun), _) => Ok(Operation::CargoNextest),
        (Some(Subcommand::Fmt), _)
            if args.has("--check") || has_any(args.trailing_words(), &["--check"]) =>
        {
            Ok(Operation::CargoFmt)
        }
        (_, Some(name)) => Err(not_allowed(
            format!("this `cargo {}` is not accepted", name.escape_debug()),
            ACCEPTED,
        )),
        (_, None) if has_any(args.global_words(), &["-vV", "-Vv", "-V", "--version"]) => {
            Ok(Operation::CargoVersion)
        }
        (_, None) => Err(not_allowed("cargo was given no subcommand", ACCEPTED)),
    }
}

fn check_no_nul(args: &[String]) -> Result<()> {
    if args.iter().any(|arg| arg.contains('\0')) {
        return Err(not_allowed("an argument contains a NUL byte", "remove it"));
    }
    Ok(())
}

/// Refuses rustc's `-o` and `--out-dir`, however they are spelt.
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
            "cargo --unknown test run",
            "cargo nextest -P ci run",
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
}
