//! Reads the arguments of a test binary.

use std::{env, thread};

use serde::{Deserialize, Serialize};

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Arguments {
    /// It only lists tests or prints help.
    pub(crate) runs_nothing: bool,
    pub(crate) has_logfile: bool,
    pub(crate) filters_by_name: bool,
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
        const WITH_VALUE: [&str; 7] = [
            "--logfile",
            "--test-threads",
            "--skip",
            "--color",
            "--format",
            "--shuffle-seed",
            "-Z",
        ];
        let mut parsed = Self::default();
        let mut args = args.into_iter().map(|arg| arg.as_ref().to_owned());
        while let Some(arg) = args.next() {
            let (option, value) = match arg.split_once('=') {
                Some((option, value)) => (option, Some(value.to_owned())),
                None => (&*arg, if WITH_VALUE.contains(&&*arg) { args.next() } else { None }),
            };
            match option {
                "--" => parsed.filters_by_name |= args.by_ref().count() > 0,
                "--list" | "--help" | "-h" => parsed.runs_nothing = true,
                "--logfile" => parsed.has_logfile = true,
                "--test-threads" => parsed.threads = value.and_then(|count| count.parse().ok()),
                "--shuffle" | "--shuffle-seed" => parsed.shuffles = true,
                _ => parsed.filters_by_name |= option == "--skip" || !option.starts_with('-'),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_options_value_is_neither_a_filter_nor_an_option() {
        let parse = |line: &str| Arguments::parse(line.split(' '));
        let threads = Arguments { threads: Some(3), ..Arguments::default() };
        assert_eq!(parse("--color never --test-threads 3 -q"), threads);
        assert_eq!(parse("--test-threads=3"), threads);
        for line in ["name", "a=b", "--skip --list", "-- --list"] {
            assert_eq!(parse(line), Arguments { filters_by_name: true, ..Arguments::default() });
        }
    }
}
