//! Parses diagnostics as rustc and Cargo render them for people, in the long and the short form.

use toki_model::{Diagnostic, FullDiagnostic, Level};

use super::{advice::Advice, label::Label};
use crate::output::{Excerpt, Redactor};

/// A parser of rendered diagnostics. All their text but the file's path is redacted.
pub(super) struct Rendered {
    current: Option<Draft>,
    build_finished: bool,
    redactor: Redactor,
}

/// A diagnostic whose lines are still being read.
struct Draft {
    /// What its heading and its place say.
    heading: FullDiagnostic,
    /// The lines between the heading and the place, or all of them if it has no place.
    causes: Excerpt,
    label: Label,
    advice: Advice,
    text: Excerpt,
    /// Nothing that follows adds to it.
    complete: bool,
}

impl Rendered {
    pub(super) fn new(redactor: &Redactor) -> Self {
        Self { current: None, build_finished: false, redactor: redactor.clone() }
    }

    pub(super) fn first_in(text: &str, redactor: &Redactor) -> Option<FullDiagnostic> {
        let mut parser = Self::new(redactor);
        text.lines().find_map(|line| parser.read(line)).or_else(|| parser.finish())
    }

    /// Whether Cargo has said so. What follows comes from tests.
    pub(super) fn build_finished(&self) -> bool {
        self.build_finished
    }

    /// Takes a line without colours. Gives the previous diagnostic if this line begins another.
    pub(super) fn read(&mut self, line: &str) -> Option<FullDiagnostic> {
        if self.build_finished {
            return None;
        }
        if let Some(next) = heading(line).or_else(|| short_form(line)) {
            let previous = self.finish();
            self.current = (!is_summary(&next)).then(|| Draft::new(next, line, &self.redactor));
            return previous;
        }
        if let Some(verb) = status(line) {
            self.build_finished = verb == "Finished";
            return self.finish();
        }
        self.current.as_mut().filter(|draft| !draft.complete)?.read(line, &self.redactor);
        None
    }

    /// Gives the diagnostic that was being read.
    pub(super) fn finish(&mut self) -> Option<FullDiagnostic> {
        Some(self.current.take()?.finish(&self.redactor))
    }
}

impl Draft {
    /// Starts with the `heading` that was read from `line`.
    fn new(mut heading: FullDiagnostic, line: &str, redactor: &Redactor) -> Self {
        let (causes, mut advice, mut text): (_, Advice, Excerpt) = Default::default();
        text.push(line, redactor);
        // The short form is one line.
        let complete = heading.file.is_some();
        if let Some((message, help)) = heading.message.split_once(": help: ").filter(|_| complete) {
            advice.add(help, redactor);
            heading.message = message.to_owned();
        }
        Self { heading, causes, label: Label::default(), advice, text, complete }
    }

    fn read(&mut self, line: &str, redactor: &Redactor) {
        let text = line.trim();
        if self.heading.file.is_some() {
            self.complete = line.is_empty();
            self.advice.read(line, redactor);
            self.label.read(line);
        } else if let Some(place) = text.strip_prefix("--> ").and_then(Place::parse) {
            place.set_on(&mut self.heading);
        } else if self.heading.level == Level::Warning {
            self.complete = true;
        } else if !text.is_empty() && text != "|" {
            // The two values of an assertion are recognised by their indentation.
            let is_value = text.starts_with("left: ") || text.starts_with("right: ");
            let cause = if is_value { line.strip_prefix("  ").unwrap_or(line) } else { text };
            self.causes.push(cause, redactor);
        }
        self.text.push(line, redactor);
    }

    fn finish(self, redactor: &Redactor) -> FullDiagnostic {
        let FullDiagnostic { mut base, mut details } = self.heading;
        base.message = redactor.redact(&base.message);
        let label = self.label.finish();
        for (separator, part) in [("\n", self.causes.finish()), (": ", redactor.redact(&label))] {
            if !part.is_empty() {
                base.message.extend([separator, &part]);
            }
        }
        let lint;
        (details.suggestion, lint) = self.advice.finish();
        details.code = details.code.take().or(lint).map(|code| redactor.redact(&code));
        details.rendered = (base.level == Level::Error).then(|| self.text.finish());
        FullDiagnostic { base, details }
    }
}

/// `error[E0308]: mismatched types`
fn heading(line: &str) -> Option<FullDiagnostic> {
    let (kind, message) = line.split_once(": ")?;
    let (level, code) = kind.split_once('[').unwrap_or((kind, ""));
    let (level, message) = (level.parse().ok()?, message.to_owned());
    let mut heading = FullDiagnostic::from(Diagnostic { level, file: None, line: None, message });
    heading.details.code = code.strip_suffix(']').map(str::to_owned);
    Some(heading)
}

/// `src/lib.rs:3:9: error[E0308]: mismatched types`
fn short_form(text: &str) -> Option<FullDiagnostic> {
    let (location, rest) = text.split_once(": ").filter(|_| !text.starts_with(' '))?;
    let place = Place::parse(location).filter(|place| !place.file.contains(" | "))?;
    let mut diagnostic = heading(rest)?;
    place.set_on(&mut diagnostic);
    Some(diagnostic)
}

/// `src/lib.rs:3:9`
struct Place<'a> {
    file: &'a str,
    line: u32,
    column: u32,
}

impl<'a> Place<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (rest, column) = text.rsplit_once(':')?;
        let (file, line) = rest.rsplit_once(':')?;
        Some(Self { file, line: line.parse().ok()?, column: column.parse().ok()? })
    }

    fn set_on(self, FullDiagnostic { base, details }: &mut FullDiagnostic) {
        (base.file, base.line) = (Some(self.file.to_owned()), Some(self.line));
        details.column = Some(self.column);
    }
}

/// The verb of one of Cargo's status lines, which ends in the twelfth column.
fn status(line: &str) -> Option<&str> {
    let (verb, rest) = line.split_at_checked(12)?;
    let verb = verb.trim_start();
    let is_verb = verb.starts_with(char::is_uppercase) && verb.chars().all(char::is_alphabetic);
    (is_verb && rest.starts_with(' ')).then_some(verb)
}

/// Whether it only counts, or follows from, other diagnostics.
fn is_summary(diagnostic: &Diagnostic) -> bool {
    let message = &diagnostic.message;
    ["could not compile `", "could not document `", "aborting due to ", "build failed, waiting"]
        .iter()
        .any(|start| message.starts_with(start))
        || message.starts_with('`') && message.contains(") generated ")
        || message.starts_with("command `") && message.contains("` exited with code ")
        || message.ends_with(" warning emitted")
        || message.ends_with(" warnings emitted")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn first_in(text: &str) -> Option<FullDiagnostic> {
        Rendered::first_in(text, &Redactor::default())
    }

    #[test]
    fn an_error_with_no_place_keeps_its_causes_and_no_status_line() {
        let text = "error: failed to run custom build command\n\nCaused by:\n  no libfoo\n   Compiling b\n";
        let error = first_in(text).unwrap();
        assert_eq!(error.message, "failed to run custom build command\nCaused by:\nno libfoo");
        assert_eq!(error.file, None);
    }

    #[test]
    fn a_caret_in_the_source_is_no_label() {
        let text = "error: bad\n --> C:\\a b.rs:7:1\n  |\n7 | a ^ b\n  | - ^ no `^` here\n";
        let error = first_in(text).unwrap();
        assert_eq!((error.file.as_deref(), error.line), (Some("C:\\a b.rs"), Some(7)));
        assert_eq!(error.message, "bad: no `^` here");
    }

    #[test]
    fn help_is_gathered_from_every_place_but_not_from_the_source_or_a_note() {
        let lines = [
            "error[E0001]: bad",
            " --> a.rs:7:12",
            "  |",
            "7 | f(a) // help: no",
            "  | - ^ wrong",
            "  | |",
            "  | help: beside: `g`",
            "  = help: these types:",
            "            u8",
            "note: defined here",
            "2 | fn f() {}",
            "help: borrow",
            "  |",
            "7 | f(&a)",
            "  |   +",
            "",
            "For more information, try `rustc --explain E0001`.",
        ];
        let FullDiagnostic { base, details } = first_in(&lines.join("\n")).unwrap();
        assert_eq!((&*base.message, details.column), ("bad: wrong", Some(12)));
        assert_eq!(details.code.unwrap(), "E0001");
        assert_eq!(details.suggestion.unwrap(), "beside: `g`\nthese types:\nu8\nborrow\n7 | f(&a)");
        assert_eq!(details.rendered.unwrap(), lines[..15].join("\n"));
    }

    #[test]
    fn a_lint_is_named_however_it_was_switched_on() {
        let defined = "note: the lint level is defined here\n --> a.rs:1:9\n  |\n1 | #![deny(unsafe_code)]\n  |         ^^^^^^^^^^^";
        let implied = format!("{defined}\n  = note: `#[deny(dead_code)]` implied by `#[deny(x)]`");
        for (notes, lint) in [
            (
                "  = note: `#[warn(dead_code)]` (part of `#[warn(unused)]`) on by default",
                "dead_code",
            ),
            ("  = note: `-D dead-code` implied by `-D warnings`", "dead_code"),
            ("  = note: requested on the command line with `-W missing-docs`", "missing_docs"),
            (
                "  = help: for further information visit https://h/rust-clippy/v/index.html#a_b",
                "clippy::a_b",
            ),
            ("  = help: to override `-D warnings` add `#[allow(a)]`\n  = note: a `(b)`", ""),
            (defined, "unsafe_code"),
            (&implied, "dead_code"),
        ] {
            let details = first_in(&format!("warning: w\n --> a.rs:1:1\n{notes}")).unwrap().details;
            assert_eq!((&*details.code.unwrap_or_default(), details.suggestion), (lint, None));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn text_without_a_heading_gives_nothing(text in "(( --> |é|:1|: |\\||\\^| {4}|Finished|help: |= note: `|\n){0,12})") {
            prop_assert_eq!(first_in(&text), None);
            prop_assert!(first_in(&["error: x\n", &text].concat()).is_some());
        }
    }
}
