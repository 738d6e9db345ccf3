//! Parses diagnostics as rustc and Cargo render them for people, in the long and the short form.

use toki_model::{Diagnostic, Level};

/// Bytes of explanation to gather for an error that has no place in the source.
const MAX_DETAILS: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Rendered {
    current: Option<Diagnostic>,
    /// Nothing that follows adds to the current diagnostic.
    complete: bool,
    build_finished: bool,
}

impl Rendered {
    pub(super) fn first_in(text: &str) -> Option<Diagnostic> {
        let mut parser = Self::default();
        text.lines().find_map(|line| parser.read(line)).or_else(|| parser.finish())
    }

    /// Whether Cargo has said so. What follows comes from tests.
    pub(super) fn build_finished(&self) -> bool {
        self.build_finished
    }

    /// Takes a line without colours. Gives the previous diagnostic if this line begins another.
    pub(super) fn read(&mut self, line: &str) -> Option<Diagnostic> {
        if self.build_finished {
            return None;
        }
        if let Some(next) = heading(line).or_else(|| short_form(line)) {
            self.complete = next.file.is_some();
            let previous = self.current.take();
            self.current = Some(next).filter(|next| !is_summary(next));
            return previous;
        }
        if let Some(verb) = status(line) {
            self.build_finished = verb == "Finished";
            self.complete = true;
        }
        let current = self.current.as_mut().filter(|_| !self.complete)?;
        let text = line.trim();
        if current.file.is_some() {
            if let Some(label) = label(text) {
                if !label.is_empty() {
                    current.message.extend([": ", label]);
                }
                self.complete = true;
            }
        } else if let Some((file, line)) = text.strip_prefix("--> ").and_then(place) {
            (current.file, current.line) = (Some(file), Some(line));
        } else if current.level == Level::Warning || current.message.len() > MAX_DETAILS {
            self.complete = true;
        } else if !text.is_empty() && text != "|" {
            current.message.extend(["\n", text]);
        }
        None
    }

    pub(super) fn finish(self) -> Option<Diagnostic> {
        self.current
    }
}

/// `error[E0308]: mismatched types`
fn heading(line: &str) -> Option<Diagnostic> {
    let (kind, message) = line.split_once(": ")?;
    let level = kind.split_once('[').map_or(kind, |(level, _code)| level).parse().ok()?;
    Some(Diagnostic { level, file: None, line: None, message: message.to_owned() })
}

/// `src/lib.rs:3:9: error[E0308]: mismatched types`
fn short_form(text: &str) -> Option<Diagnostic> {
    let (location, rest) = text.split_once(": ").filter(|_| !text.starts_with(' '))?;
    let (file, line) = place(location).filter(|(file, _)| !file.contains(" | "))?;
    Some(Diagnostic { file: Some(file), line: Some(line), ..heading(rest)? })
}

/// `src/lib.rs:3:9`
fn place(text: &str) -> Option<(String, u32)> {
    let (file, line) = text.rsplit_once(':')?.0.rsplit_once(':')?;
    Some((file.to_owned(), line.parse().ok()?))
}

/// What the compiler wrote beside the carets that mark the main span.
fn label(text: &str) -> Option<&str> {
    let after_gutter = text.strip_prefix('|')?;
    let label = after_gutter.trim_start_matches([' ', '|', '_', '-', '^']);
    after_gutter[..after_gutter.len() - label.len()].contains('^').then_some(label)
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

    #[test]
    fn an_error_with_no_place_keeps_its_causes_and_no_status_line() {
        let text = "error: failed to run custom build command\n\nCaused by:\n  no libfoo\n   Compiling b\n";
        let error = Rendered::first_in(text).unwrap();
        assert_eq!(error.message, "failed to run custom build command\nCaused by:\nno libfoo");
        assert_eq!(error.file, None);
    }

    #[test]
    fn a_caret_in_the_source_is_no_label() {
        let text = "error: bad\n --> C:\\a b.rs:7:1\n  |\n7 | a ^ b\n  | - ^ no `^` here\n";
        let error = Rendered::first_in(text).unwrap();
        assert_eq!((error.file.as_deref(), error.line), (Some("C:\\a b.rs"), Some(7)));
        assert_eq!(error.message, "bad: no `^` here");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn text_without_a_heading_gives_nothing(text in "(( --> |é|:1|: |\\||\\^| {4}|Finished|\n){0,12})") {
            prop_assert_eq!(Rendered::first_in(&text), None);
            prop_assert!(Rendered::first_in(&["error: x\n", &text].concat()).is_some());
        }
    }
}
