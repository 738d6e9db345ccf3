//! The table of the options that Cargo, Clippy, `cargo fmt` and nextest take.

/// A subcommand whose options are in the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subcommand {
    /// `cargo build` or `cargo b`.
    Build,
    /// `cargo check` or `cargo c`.
    Check,
    /// `cargo test` or `cargo t`.
    Test,
    /// `cargo bench`.
    Bench,
    /// `cargo doc` or `cargo d`.
    Doc,
    /// `cargo clippy`.
    Clippy,
    /// `cargo fmt`.
    Fmt,
    /// `cargo nextest run` or `cargo nextest r`, with no option between the two words.
    NextestRun,
}

impl Subcommand {
    /// Identifies the subcommand that `words` start with, if its options are known.
    pub(crate) fn starting(words: &[String]) -> Option<Self> {
        Some(match words.first()?.as_str() {
            "build" | "b" => Self::Build,
            "check" | "c" => Self::Check,
            "test" | "t" => Self::Test,
            "bench" => Self::Bench,
            "doc" | "d" => Self::Doc,
            "clippy" => Self::Clippy,
            "fmt" => Self::Fmt,
            "nextest" if matches!(words.get(1)?.as_str(), "run" | "r") => Self::NextestRun,
            _ => return None,
        })
    }

    /// Whether it is a separate program. Cargo passes such a program only the words after its name.
    pub(crate) fn is_external(self) -> bool {
        matches!(self, Self::Clippy | Self::Fmt | Self::NextestRun)
    }

    /// Returns the options that may follow this subcommand.
    pub fn options(self) -> impl Iterator<Item = &'static OptionSpec> {
        OPTIONS.iter().filter(move |option| option.scope & self.scope() != 0)
    }

    const fn scope(self) -> Scope {
        1 << self as u16
    }
}

/// Whether an option takes a value, and where the value may stand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arity {
    /// It takes none.
    Flag,
    /// The value is in the same word or in the next one.
    Value,
    /// The value is optional, and can only follow an `=`.
    AttachedValue,
}

/// One row of the option table.
#[derive(Debug, PartialEq, Eq)]
pub struct OptionSpec {
    /// Every spelling, with its dashes. The first is the name by which the option is looked up.
    pub spellings: &'static [&'static str],
    /// Whether it takes a value.
    pub arity: Arity,
    /// Whether the value can be a path from which code, or settings that choose code, are read.
    pub is_input_path: bool,
    scope: Scope,
}

impl OptionSpec {
    /// Returns the options that may stand before the subcommand.
    pub fn global() -> impl Iterator<Item = &'static Self> {
        OPTIONS.iter().filter(|option| option.scope & GLOBAL != 0)
    }

    /// Returns the option's canonical spelling, which is the long one if it has one.
    pub fn name(&self) -> &'static str {
        self.spellings[0]
    }

    /// Whether some row has this canonical spelling.
    pub(crate) fn exists(name: &str) -> bool {
        OPTIONS.iter().any(|option| option.name() == name)
    }
}

/// A bit set of the places where an option may stand: after certain subcommands, or before any.
type Scope = u16;

const GLOBAL: Scope = 1 << 15;
const BUILD: Scope = Subcommand::Build.scope();
const TEST: Scope = Subcommand::Test.scope();
const BENCH: Scope = Subcommand::Bench.scope();
const DOC: Scope = Subcommand::Doc.scope();
const CLIPPY: Scope = Subcommand::Clippy.scope();
const FMT: Scope = Subcommand::Fmt.scope();
const NEXTEST: Scope = Subcommand::NextestRun.scope();
/// Clippy passes the options that are not its own to `cargo check`.
const CHECK: Scope = Subcommand::Check.scope() | CLIPPY;
/// The subcommands whose options Cargo itself parses.
const CARGO: Scope = BUILD | CHECK | TEST | BENCH | DOC;
/// The subcommands that compile.
const COMPILE: Scope = CARGO | NEXTEST;

const fn flag(spellings: &'static [&'static str], scope: Scope) -> OptionSpec {
    OptionSpec { spellings, arity: Arity::Flag, is_input_path: false, scope }
}

const fn value(spellings: &'static [&'static str], scope: Scope) -> OptionSpec {
    OptionSpec { arity: Arity::Value, ..flag(spellings, scope) }
}

const fn input_path(spellings: &'static [&'static str], scope: Scope) -> OptionSpec {
    OptionSpec { is_input_path: true, ..value(spellings, scope) }
}

/// The options of every supported release. One that a release lacks is that release's to refuse.
static OPTIONS: &[OptionSpec] = &[
    // General.
    flag(&["--help", "-h"], GLOBAL | COMPILE | FMT),
    flag(&["--version", "-V"], GLOBAL | CLIPPY),
    flag(&["--version"], FMT),
    flag(&["--list"], GLOBAL),
    value(&["--explain"], GLOBAL | CLIPPY),
    flag(&["--verbose", "-v"], GLOBAL | COMPILE | FMT),
    flag(&["--quiet", "-q"], GLOBAL | CARGO | FMT),
    value(&["--color"], GLOBAL | COMPILE),
    value(&["--message-format"], COMPILE | FMT),
    value(&["-Z"], GLOBAL | COMPILE),
    // Where the project and its settings are.
    input_path(&["-C"], GLOBAL),
    input_path(&["--config"], GLOBAL | COMPILE),
    input_path(&["--manifest-path", "-m"], CARGO),
    input_path(&["--manifest-path"], FMT | NEXTEST),
    flag(&["--locked"], GLOBAL | COMPILE),
    flag(&["--offline"], GLOBAL | COMPILE),
    flag(&["--frozen"], GLOBAL | COMPILE),
    flag(&["--ignore-rust-version"], COMPILE),
    // Packages, targets and features.
    value(&["--package", "-p"], COMPILE | FMT),
    flag(&["--workspace"], COMPILE),
    flag(&["--all"], COMPILE | FMT),
    value(&["--exclude"], COMPILE),
    flag(&["--lib"], COMPILE),
    flag(&["--bins"], COMPILE),
    value(&["--bin"], COMPILE),
    flag(&["--examples"], COMPILE),
    value(&["--example"], COMPILE),
    flag(&["--tests"], COMPILE & !DOC),
    value(&["--test"], COMPILE & !DOC),
    flag(&["--benches"], COMPILE & !DOC),
    value(&["--bench"], COMPILE & !DOC),
    flag(&["--all-targets"], COMPILE & !DOC),
    flag(&["--doc"], TEST),
    value(&["--features", "-F"], COMPILE),
    flag(&["--all-features"], COMPILE),
    flag(&["--no-default-features"], COMPILE),
    // Compilation.
    flag(&["--release", "-r"], COMPILE & !BENCH),
    value(&["--profile"], CARGO),
    value(&["--jobs", "-j"], CARGO),
    flag(&["--keep-going"], BUILD | CHECK | DOC),
    value(&["--target"], COMPILE),
    value(&["--target-dir"], COMPILE),
    value(&["--artifact-dir"], BUILD),
    flag(&["--unit-graph"], COMPILE),
    OptionSpec { arity: Arity::AttachedValue, ..flag(&["--timings"], COMPILE) },
    flag(&["--future-incompat-report"], BUILD | CHECK | TEST | NEXTEST),
    flag(&["--no-run"], TEST | BENCH | NEXTEST),
    flag(&["--no-fail-fast"], TEST | BENCH),
    // `cargo doc`.
    flag(&["--open"], DOC),
    flag(&["--no-deps"], DOC | CLIPPY),
    flag(&["--document-private-items"], DOC),
    // `cargo clippy --fix`, which runs `cargo fix`.
    flag(&["--fix"], CLIPPY),
    flag(&["--allow-dirty"], CLIPPY),
    flag(&["--allow-staged"], CLIPPY),
    flag(&["--allow-no-vcs"], CLIPPY),
    flag(&["--broken-code"], CLIPPY),
    // `cargo fmt`.
    flag(&["--check"], FMT),
    // nextest: what it passes to Cargo.
    value(&["--build-jobs"], NEXTEST),
    value(&["--cargo-profile"], NEXTEST),
    value(&["--cargo-message-format"], NEXTEST),
    flag(&["--cargo-quiet"], NEXTEST),
    flag(&["--cargo-verbose"], NEXTEST),
    // nextest: which tests run, and how.
    value(&["--rerun", "-R"], NEXTEST),
    value(&["--run-ignored"], NEXTEST),
    value(&["--partition"], NEXTEST),
    value(&["--platform-filter"], NEXTEST),
    value(&["--filterset", "-E", "--filter-expr"], NEXTEST),
    flag(&["--ignore-default-filter"], NEXTEST),
    value(&["--test-threads", "-j", "--jobs"], NEXTEST),
    value(&["--retries"], NEXTEST),
    value(&["--flaky-result"], NEXTEST),
    flag(&["--fail-fast", "--ff"], NEXTEST),
    flag(&["--no-fail-fast", "--nff"], NEXTEST),
    value(&["--max-fail"], NEXTEST),
    value(&["--debugger"], NEXTEST),
    value(&["--tracer"], NEXTEST),
    value(&["--no-tests"], NEXTEST),
    flag(&["--no-capture", "--nocapture"], NEXTEST),
    value(&["--stress-count"], NEXTEST),
    value(&["--stress-duration"], NEXTEST),
    // nextest: what it prints.
    flag(&["--no-pager"], NEXTEST),
    value(&["--failure-output"], NEXTEST),
    value(&["--success-output"], NEXTEST),
    value(&["--status-level"], NEXTEST),
    value(&["--final-status-level"], NEXTEST),
    flag(&["--no-output-indent"], NEXTEST),
    value(&["--show-progress"], NEXTEST),
    flag(&["--hide-progress-bar"], NEXTEST),
    flag(&["--no-input-handler"], NEXTEST),
    value(&["--max-progress-running"], NEXTEST),
    value(&["--message-format-version"], NEXTEST),
    // nextest: tests that were built earlier.
    input_path(&["--archive-file"], NEXTEST),
    value(&["--archive-format"], NEXTEST),
    value(&["--extract-to"], NEXTEST),
    flag(&["--extract-overwrite"], NEXTEST),
    flag(&["--persist-extract-tempdir"], NEXTEST),
    input_path(&["--cargo-metadata"], NEXTEST),
    input_path(&["--workspace-remap"], NEXTEST),
    input_path(&["--binaries-metadata"], NEXTEST),
    input_path(&["--target-dir-remap"], NEXTEST),
    input_path(&["--build-dir-remap"], NEXTEST),
    // nextest: its own configuration.
    input_path(&["--config-file"], NEXTEST),
    value(&["--user-config-file"], NEXTEST),
    value(&["--tool-config-file"], NEXTEST),
    flag(&["--override-version-check"], NEXTEST),
    value(&["--profile", "-P"], NEXTEST),
];
