//! Runs suites both plainly and under a collector, and compares the results.
//!
//! The exit statuses are always equal, and the verdict is never better than the plain status.

mod cargo;
mod nextest;
mod node;

use toki_model::Verdict;

use crate::fixture::{Project, Ran};

/// A test runner's own counts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct RunnerCounts {
    passed: usize,
    failed: usize,
    /// None if the runner's figure includes tests that Toki does not count as selected.
    skipped: Option<usize>,
}

/// A project, with a function that reads its runner's counts from a plain run's output.
struct Comparison {
    project: Project,
    counts: fn(&str) -> RunnerCounts,
}

impl Comparison {
    /// Checks that the verdict is what the plain status means, and that the counts are the runner's.
    #[track_caller]
    fn agrees(&self, line: &str) -> Ran {
        let (plain, ran) = self.run_both(line);
        let theirs = (self.counts)(&printed(&plain));
        let findings = ran.evidence.findings();
        let tests = findings.tests.unwrap();
        let skipped = theirs.skipped.map(|_| tests.skipped);
        let ours = RunnerCounts { passed: tests.passed, failed: tests.failed, skipped };
        let verdict = match (plain.exit.is_success(), theirs.passed) {
            (false, _) => Verdict::Failed,
            (true, 0) => Verdict::NoTests,
            (true, _) => Verdict::Passed,
        };
        let context = describe(line, &plain, &ran);
        assert_eq!((findings.verdict, ours), (Some(verdict), theirs), "{context}");
        ran
    }

    /// Checks a documented difference: the verdict is `verdict`, which is no pass, and Toki counts
    /// no more passes than the runner.
    #[track_caller]
    fn is_stricter(&self, line: &str, verdict: Verdict) -> Ran {
        let (plain, ran) = self.run_both(line);
        let (findings, context) = (ran.evidence.findings(), describe(line, &plain, &ran));
        assert_ne!(verdict, Verdict::Passed);
        assert_eq!(findings.verdict, Some(verdict), "{context}");
        let theirs = (self.counts)(&printed(&plain));
        assert!(findings.tests.unwrap().passed <= theirs.passed, "{context}");
        ran
    }

    #[track_caller]
    fn run_both(&self, line: &str) -> (Ran, Ran) {
        let (plain, ran) = (self.project.run_plain(line), self.project.run(line));
        assert_eq!(ran.exit, plain.exit, "{}", describe(line, &plain, &ran));
        (plain, ran)
    }
}

/// Returns a run's stdout, followed by its stderr.
fn printed(ran: &Ran) -> String {
    String::from_utf8_lossy(&[&ran.stdout[..], &ran.stderr].concat()).into_owned()
}

fn describe(line: &str, plain: &Ran, ran: &Ran) -> String {
    let (findings, plain, hooked) = (ran.evidence.findings(), printed(plain), printed(ran));
    format!("{line}\n{findings:#?}\n--- plain\n{plain}\n--- with a collector\n{hooked}")
}
