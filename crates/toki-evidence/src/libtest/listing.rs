//! Parses what a harness prints for `--list`.

use serde::{Deserialize, Serialize};

/// The tests that a harness is going to report.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Listing {
    /// Every selected test, in the order in which they start.
    pub(crate) names: Vec<String>,
    /// Those that are marked as ignored.
    pub(crate) ignored: Vec<String>,
}

/// Returns the names in the lines `NAME: test`, and passes over whatever else the program printed.
pub(crate) fn printed_names(stdout: &str) -> Vec<String> {
    let name_in = |line| {
        let (name, kind) = str::rsplit_once(line, ": ")?;
        ["test", "benchmark", "bench"].contains(&kind).then(|| name.to_owned())
    };
    stdout.lines().filter_map(name_in).collect()
}

/// Whether the output has the line `3 tests, 0 benchmarks`, with which libtest ends a listing.
pub(crate) fn has_listing_footer(stdout: &str) -> bool {
    stdout.lines().any(|line| match line.split(' ').collect::<Vec<_>>()[..] {
        [count, "test," | "tests,", _, "benchmark" | "benchmarks"] => {
            count.parse::<usize>().is_ok()
        }
        _ => false,
    })
}

/// Returns a name without the `[kind] ` that libtest-mimic puts in front of it in some places.
pub(super) fn without_kind(name: &str) -> &str {
    name.strip_prefix('[').and_then(|rest| rest.split_once("] ")).map_or(name, |(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_found_among_other_output() {
        let stdout = "scanning: cases\na::b: test\n[ui] c: d: bench\r\n\n1 test, 1 benchmark\n";
        assert_eq!(printed_names(stdout), ["a::b", "[ui] c: d"]);
        assert!(has_listing_footer(stdout));
        assert!(!has_listing_footer("a::b: test\n"));
    }
}
