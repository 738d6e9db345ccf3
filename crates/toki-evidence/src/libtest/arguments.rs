//! Reads the arguments of a test binary.

use std::{env, ffi::OsString, thread};

use serde::{Deserialize, Serialize};

/// The most bytes of filters that Toki adds in one place. Linux limits an argument to 128 KiB, and
/// Windows a whole command line to 32 KiB.
pub(crate) const MAX_FILTER_BYTES: usize = if cfg!(windows) { 16 << 10 } else { 100 << 10 };

/// The most bytes of filters that Toki adds to one command line, in several arguments.
pub(crate) const MAX_LINE_BYTES: usize =
    if cfg!(windows) { MAX_FILTER_BYTES } else { 5 * MAX_FILTER_BYTES };

/// libtest's options that take a value.
const WITH_VALUE: [&str; 7] =
    ["--logfile", "--test-threads", "--skip", "--color", "--format", "--shuffle-seed", "-Z"];

/// What a harness's arguments ask of it.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Arguments {
    /// It only lists tests or prints help.
    pub(crate) runs_nothing: bool,
    pub(crate) has_logfile: bool,
    pub(crate) has_color: bool,
    /// It may leave out tests that a run with no arguments has.
    pub(crate) filters: bool,
    threads: Option<usize>,
    shuffles: bool,
}

/// How libtest starts tests, from which their durations follow.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Schedule {
    pub(crate) threads: usize,
    pub(crate) shuffled: bool,
}

impl Arguments {
    pub(crate) fn parse<S: AsRef<str>>(args: impl IntoIterator<Item = S>) -> Self {
        let mut parsed = Self::default();
        let mut args = args.into_iter().map(|arg| arg.as_ref().to_owned());
        while let Some(arg) = args.next() {
            let (option, value) = match arg.split_once('=') {
                Some((option, value)) => (option, Some(value.to_owned())),
                None => (&*arg, if WITH_VALUE.contains(&&*arg) { args.next() } else { None }),
            };
            match option {
                "--" => parsed.filters |= args.by_ref().count() > 0,
                "--list" | "--help" | "-h" => parsed.runs_nothing = true,
                "--logfile" => parsed.has_logfile = true,
                "--color" => parsed.has_color = true,
                "--test-threads" => parsed.threads = value.and_then(|count| count.parse().ok()),
                "--shuffle" | "--shuffle-seed" => parsed.shuffles = true,
                "--skip" | "--ignored" | "--bench" | "--exclude-should-panic" => {
                    parsed.filters = true;
                }
                _ => parsed.filters |= !option.starts_with('-'),
            }
        }
        parsed
    }

    /// The schedule of a binary that this process starts with these arguments.
    pub(crate) fn schedule(&self) -> Schedule {
        let threads = (self.threads)
            .or_else(|| env::var("RUST_TEST_THREADS").ok()?.parse().ok())
            .unwrap_or_else(|| thread::available_parallelism().map_or(1, usize::from));
        let shuffled = self.shuffles
            || env::var("RUST_TEST_SHUFFLE").is_ok_and(|value| value != "0")
            || env::var_os("RUST_TEST_SHUFFLE_SEED").is_some();
        Schedule { threads, shuffled }
    }
}

/// Returns the arguments without those that choose how and where the harness prints, so that a
/// listing has one format and leaves the user's log alone.
pub(crate) fn without_output_options(args: &[OsString]) -> Vec<OsString> {
    let (mut args, mut kept) = (args.iter(), Vec::new());
    while let Some(arg) = args.next() {
        match &*arg.to_string_lossy() {
            "--" => kept.extend([arg].into_iter().chain(args.by_ref())),
            "--skip" => kept.extend([arg].into_iter().chain(args.next())),
            "--format" | "--logfile" => _ = args.next(),
            "-q" | "--quiet" => {}
            joined if joined.starts_with("--format=") || joined.starts_with("--logfile=") => {}
            _ => kept.push(arg),
        }
    }
    kept.into_iter().cloned().collect()
}

/// Returns the options that change how tests run, each joined to its value: all but those that select
/// tests or change what is printed.
pub(crate) fn run_options(args: &[OsString]) -> Vec<OsString> {
    const IGNORED: &str = "--color --exact --exclude-should-panic --format --ignored --include-ignored \
        --logfile --no-capture --nocapture --quiet --report-time --show-output --skip -Z -Zunstable-options -q";
    let (mut args, mut kept) = (args.iter().take_while(|arg| *arg != "--"), Vec::new());
    while let Some(arg) = args.next() {
        let text = arg.to_string_lossy();
        let value = if WITH_VALUE.contains(&&*text) { args.next() } else { None };
        let name = text.split('=').next().unwrap_or_default();
        if name.starts_with('-') && !IGNORED.split(' ').any(|it| it == name) {
            kept.push(value.map_or_else(|| arg.clone(), |it| [&**arg, it].join("=".as_ref())));
        }
    }
    kept
}

/// Returns libtest's arguments with these filters in place of those that they have. If `is_exact`,
/// each must be a test's whole name.
pub(crate) fn with_filters(args: &[OsString], filters: &[&str], is_exact: bool) -> Vec<OsString> {
    let (mut args, mut kept) = (args.iter().take_while(|arg| *arg != "--"), Vec::new());
    while let Some(arg) = args.next() {
        match &*arg.to_string_lossy() {
            "--exact" => {}
            option if WITH_VALUE.contains(&option) => {
                kept.extend([arg].into_iter().chain(args.next()))
            }
            option if option.starts_with('-') => kept.push(arg),
            _ => {}
        }
    }
    let added = is_exact.then_some("--exact").into_iter().chain(filters.iter().copied());
    kept.into_iter().cloned().chain(added.map(OsString::from)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_options_value_is_neither_a_filter_nor_an_option() {
        let parse = |line: &str| Arguments::parse(line.split(' '));
        let threads = Arguments { threads: Some(3), ..Arguments::default() };
        assert_eq!(parse("--format terse --test-threads 3 -q"), threads);
        assert_eq!(parse("--test-threads=3"), threads);
        for line in ["name", "a=b", "--skip --list", "-- --list", "--ignored", "--bench"] {
            assert_eq!(parse(line), Arguments { filters: true, ..Arguments::default() });
        }
    }

    #[test]
    fn new_filters_replace_the_old_and_keep_the_options() {
        let words = |line: &str| Vec::from_iter(line.split(' ').map(OsString::from));
        let given = words("old --exact --test-threads 2 --ignored -- -x");
        assert_eq!(
            with_filters(&given, &["a"], true),
            words("--test-threads 2 --ignored --exact a")
        );
    }

    #[test]
    fn only_options_that_change_how_tests_run_describe_a_start() {
        let words = |line: &str| Vec::from_iter(line.split(' ').map(OsString::from));
        let given = words("a --skip -b --nocapture --test-threads 2 --color=never --shuffle -- -x");
        assert_eq!(run_options(&given), words("--test-threads=2 --shuffle"));
    }

    #[test]
    fn a_listing_keeps_the_filters_and_drops_the_output_options() {
        let words = |line: &str| Vec::from_iter(line.split(' ').map(OsString::from));
        let given = words("-q a --format json --skip -q --logfile=x --exact -- --quiet");
        assert_eq!(without_output_options(&given), words("a --skip -q --exact -- --quiet"));
    }
}
