//! Makes output fit for a receipt: bounded, and free of secrets and of the worker's paths.

use std::{
    cmp::Reverse,
    ffi::OsString,
    path::{MAIN_SEPARATOR, Path},
    sync::Arc,
};

use toki_model::looks_secret;

/// Bytes that an excerpt keeps at each end.
const END: usize = 2048;
/// A shorter value, such as the `1` of a switch, is in every text by chance.
const SHORTEST_SECRET: usize = 4;

/// A remover of secrets and of the worker's paths from text.
#[derive(Clone, Default)]
pub(crate) struct Redactor {
    /// What to look for and what to put there, in order.
    replacements: Arc<[(String, &'static str)]>,
}

impl Redactor {
    pub(crate) fn new(
        root: &Path,
        environment: impl Iterator<Item = (OsString, OsString)>,
    ) -> Self {
        let mut replacements = Vec::new();
        for (name, value) in environment {
            // A shell's `PWD` is its folder, not a password.
            if name != "PWD" && looks_secret(&name.to_string_lossy()) {
                // Output is read by line, and assertions print values with escapes.
                for line in value.to_string_lossy().lines().map(str::trim) {
                    let escaped = format!("{line:?}");
                    let forms = [line, &escaped[1..escaped.len() - 1]].map(str::to_owned);
                    replacements.extend(forms.map(|form| (form, "[secret]")));
                }
            }
        }
        replacements.retain(|(secret, _)| secret.len() >= SHORTEST_SECRET);
        replacements.sort_by_key(|(secret, _)| Reverse(secret.len()));
        replacements.dedup();
        replacements.push((format!("{}{MAIN_SEPARATOR}", root.display()), ""));
        Self { replacements: replacements.into() }
    }

    pub(crate) fn redact(&self, text: &str) -> String {
        (self.replacements.iter()).fold(text.to_owned(), |text, (from, to)| text.replace(from, to))
    }
}

/// The start and end of what a test printed, without Rust's backtraces.
#[derive(Default)]
pub(crate) struct Excerpt {
    head: String,
    omitted: usize,
    tail: String,
    in_backtrace: bool,
}

impl Excerpt {
    pub(crate) fn of(text: &str, redactor: &Redactor) -> String {
        let mut excerpt = Self::default();
        text.lines().for_each(|line| excerpt.push(line, redactor));
        excerpt.finish()
    }

    pub(crate) fn push(&mut self, line: &str, redactor: &Redactor) {
        self.in_backtrace =
            line == "stack backtrace:" || self.in_backtrace && line.starts_with("  ");
        if self.in_backtrace || line.starts_with("note: ") && line.contains("`RUST_BACKTRACE=") {
            return;
        }
        let line = redactor.redact(line) + "\n";
        let room = if self.tail.is_empty() { END - self.head.len() } else { 0 };
        let (head, tail) = line.split_at(line.floor_char_boundary(room));
        self.head += head;
        self.tail += tail;
        let excess = self.tail.ceil_char_boundary(self.tail.len().saturating_sub(END));
        if excess > 0 {
            self.tail = self.tail[excess..].to_owned();
            self.omitted += excess;
        }
    }

    /// How many bytes it holds.
    pub(crate) fn size(&self) -> usize {
        self.head.len() + self.tail.len()
    }

    pub(crate) fn finish(self) -> String {
        let Self { head, omitted, tail, .. } = self;
        let cut = if omitted > 0 { format!("[… {omitted} bytes …]") } else { String::new() };
        [head, cut, tail].concat().trim().to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_text_keeps_its_ends() {
        let text = format!("first\n{}last", "é\n".repeat(10_000));
        let excerpt = Excerpt::of(&text, &Redactor::default());
        assert!(excerpt.starts_with("first\n") && excerpt.ends_with("\nlast"));
        assert!(excerpt.contains(" bytes …]") && excerpt.len() < 2 * END + 30);
    }

    #[test]
    fn secrets_backtraces_and_the_workers_root_are_left_out() {
        let environment = [("SSH_KEY", "line one\nline \"two\""), ("NAME", "plain"), ("AUTH", "1")];
        let environment = environment.into_iter().map(|(name, value)| (name.into(), value.into()));
        let redactor = Redactor::new(Path::new("root"), environment);
        let text = format!(
            "root{MAIN_SEPARATOR}a.rs:1 plain line one\\nline \\\"two\\\"\n\
             stack backtrace:\n   0: main\nnote: run with `RUST_BACKTRACE=full`\nend"
        );
        assert_eq!(Excerpt::of(&text, &redactor), "a.rs:1 plain [secret]\\n[secret]\nend");
    }
}
