//! Finds what failed tests printed, which libtest's log does not hold.
//!
//! This reads text that tests can forge, so it only ever adds output to a test that is known to
//! have failed.

use std::collections::{HashMap, HashSet, VecDeque};

use toki_model::{Stream, TestOutcome, TestRecord};

use super::listing::without_kind;
use crate::output::{Excerpt, Lines, Redactor, plain};

/// Bytes to keep of each stream.
const BUDGET: usize = 16 << 20;

/// Stdout has a section for each failure, unless capturing is off. Then stderr has its panic.
pub(crate) struct Failures {
    stdout: Lines,
    stderr: Lines,
    captured: Sections,
    panics: Sections,
    /// The previous line of stdout was `failures:`.
    after_heading: bool,
}

struct Sections {
    all: Vec<Section>,
    /// For each name, the sections that no test has taken.
    unclaimed: HashMap<String, VecDeque<usize>>,
    /// Lines go to the last section.
    open: bool,
    bytes: usize,
    redactor: Redactor,
}

struct Section {
    /// The test that its first line names.
    name: String,
    heading: Heading,
    excerpt: Excerpt,
}

/// What the line that begins a section is.
#[derive(Clone, Copy, PartialEq)]
enum Heading {
    /// The name of the test whose output follows.
    Name,
    /// Either that, or a line of the output before it.
    NameOrText,
    /// A name that only ends the output before it.
    End,
}

impl Failures {
    pub(crate) fn new(redactor: &Redactor) -> Self {
        let (stdout, stderr) = Default::default();
        let (captured, panics) = (Sections::new(redactor), Sections::new(redactor));
        Self { stdout, stderr, captured, panics, after_heading: false }
    }

    pub(crate) fn observe(&mut self, stream: Stream, bytes: &[u8]) {
        let Self { captured, panics, after_heading, .. } = self;
        match stream {
            Stream::Stdout => self.stdout.push(bytes, |line| {
                let listed = line.strip_prefix(b"    ").filter(|_| *after_heading);
                let header = line.strip_prefix(b"---- ").and_then(|l| l.strip_suffix(b" ----"));
                *after_heading = line == b"failures:";
                match (header, listed) {
                    _ if *after_heading => captured.open = true,
                    _ if line == b"successes:" => captured.open = false,
                    (Some(name), _) if captured.open => match name.strip_suffix(b" stdout") {
                        Some(name) => captured.begin(name, Heading::Name),
                        // This is how libtest-mimic heads a section, and how tests head their own text.
                        None => captured.begin(name, Heading::NameOrText),
                    },
                    // The closing list of failed tests ends the last one's output.
                    (_, Some(name)) => captured.begin(name, Heading::End),
                    _ => captured.add(line),
                }
            }),
            Stream::Stderr => self.stderr.push(bytes, |line| {
                if let Some(name) = panicking_thread(line) {
                    panics.open = true;
                    panics.begin(name.as_bytes(), Heading::Name);
                }
                panics.open &= !line.is_empty() && !line.starts_with(b"error: ");
                panics.add(line);
            }),
        }
    }

    /// Gives one binary's failed tests their output. Binaries must come in the order that they ran.
    pub(crate) fn attach(&mut self, tests: &mut [TestRecord]) {
        let has_failed = |test: &TestRecord| test.outcome == TestOutcome::Failed;
        let failed = tests.iter().filter(|test| has_failed(test));
        let failed: HashSet<_> = failed.map(|test| without_kind(&test.name).to_owned()).collect();
        for test in tests.iter_mut().filter(|test| has_failed(test)) {
            // Until a section names another failed test, it is this one that prints like libtest.
            let continues = |next: &str| !failed.contains(without_kind(next));
            let captured = [&test.name, without_kind(&test.name)]
                .into_iter()
                .find_map(|name| self.captured.claim(name, continues));
            let printed = captured.or_else(|| self.panics.claim(&test.name, |_| false));
            let text = printed.or(test.output.take());
            test.output = text.map(|text| Excerpt::of(&text, &self.captured.redactor));
        }
    }

    /// Returns the earliest panic of a main thread that has not been asked for yet.
    pub(crate) fn panic_of_main(&mut self) -> Option<String> {
        self.panics.claim("main", |_| false)
    }
}

/// The name in `thread 'NAME' (7) panicked at src/lib.rs:3:5:`.
fn panicking_thread(line: &[u8]) -> Option<&str> {
    let (name, rest) = str::from_utf8(line.strip_prefix(b"thread '")?).ok()?.split_once("' ")?;
    rest.contains("panicked at ").then_some(name)
}

impl Sections {
    fn new(redactor: &Redactor) -> Self {
        let (all, unclaimed) = Default::default();
        Self { all, unclaimed, open: false, bytes: 0, redactor: redactor.clone() }
    }

    fn begin(&mut self, name: &[u8], heading: Heading) {
        let room = (BUDGET / 2).saturating_sub(self.bytes);
        self.bytes += self.all.last_mut().map_or(0, |last| last.excerpt.fit(room));
        self.bytes += 2 * (name.len() + size_of::<Section>());
        if self.bytes <= BUDGET {
            let name = String::from_utf8_lossy(name).into_owned();
            if heading != Heading::End {
                self.unclaimed.entry(name.clone()).or_default().push_back(self.all.len());
            }
            self.all.push(Section { name, heading, excerpt: Excerpt::default() });
        }
    }

    fn add(&mut self, line: &[u8]) {
        if let Some(last) = self.all.last_mut().filter(|_| self.open && self.bytes <= BUDGET) {
            last.excerpt.push(&plain(line), &self.redactor);
        }
    }

    /// The first unclaimed section of this name, and those after it whose names `continues` takes.
    fn claim(&mut self, name: &str, continues: impl Fn(&str) -> bool) -> Option<String> {
        let first = self.unclaimed.get_mut(name)?.pop_front()?;
        let more = self.all[first + 1..].iter().take_while(|next| continues(&next.name)).count();
        let texts = self.all[first..=first + more].iter_mut().enumerate().map(|(at, section)| {
            let text = std::mem::take(&mut section.excerpt).finish();
            match section.heading {
                Heading::NameOrText if at > 0 => format!("---- {} ----\n{text}", section.name),
                _ => text,
            }
        });
        Some(texts.collect::<Vec<_>>().join("\n"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn namesakes_in_two_binaries_and_a_nested_report_each_stay_with_their_test() {
        let report = |name: &str, text: &str| {
            format!(
                "failures:\n\n---- {name} stdout ----\n{text}\n\nfailures:\n    {name}\n\ndone\n"
            )
        };
        let nested = format!("before\n{}after", report("inner", "nested"));
        let passed = "successes:\n\n---- a stdout ----\nfine\n";
        let mut failures = Failures::new(&Redactor::default());
        let stdout = [passed, &report("a", &nested), &report("a", "second")].concat();
        failures.observe(Stream::Stdout, stdout.as_bytes());
        for expected in ["before\nnested\ndone\nafter", "second"] {
            let mut tests = [TestRecord::new("a", TestOutcome::Failed)];
            failures.attach(&mut tests);
            assert_eq!(tests[0].output.as_deref(), Some(expected));
        }
    }

    #[test]
    fn a_heading_without_stdout_is_a_cases_name_only_if_that_case_failed() {
        let stdout = "failures:\n\n---- a ----\ndiffers\n---- expected ----\n1\n\n\
                      ---- b ----\nbad\n\nfailures:\n    a\n    b\n";
        let mut failures = Failures::new(&Redactor::default());
        failures.observe(Stream::Stdout, stdout.as_bytes());
        let mut tests = ["a", "[ui] b"].map(|name| TestRecord::new(name, TestOutcome::Failed));
        failures.attach(&mut tests);
        let outputs = tests.map(|test| test.output.unwrap());
        assert_eq!(outputs, ["differs\n---- expected ----\n1", "bad"]);
    }
}
