//! Finds the compiler's help, and the name of the lint, in the lines of one rendered diagnostic.

use crate::output::{Excerpt, Redactor};

/// The starts of the help that says only how to read about a lint, or to switch it off.
const ABOUT_THE_LINT: [&str; 2] = ["for further information visit ", "to override `-"];

/// The help and the lint's name that have been found so far.
#[derive(Default)]
pub(super) struct Advice {
    help: Excerpt,
    lint: Option<String>,
    section: Section,
}

/// The part of a diagnostic that a line belongs to.
#[derive(Default)]
enum Section {
    #[default]
    Other,
    /// `help: …`, which the proposed code follows.
    Replacement,
    /// `= help: …`, which may go on for several lines.
    Help,
    /// `note: the lint level is defined here`, with its latest line.
    LintLevel(String),
}

impl Advice {
    /// Takes the next line after the diagnostic's heading.
    pub(super) fn read(&mut self, line: &str, redactor: &Redactor) {
        let text = line.trim();
        if let Some(help) = line.strip_prefix("help: ") {
            self.section = Section::Replacement;
            self.add(help, redactor);
        } else if line == "note: the lint level is defined here" {
            self.section = Section::LintLevel(String::new());
        } else if line.starts_with("note: ") || text.starts_with("= ") {
            self.section = Section::Other;
            self.lint = lint_in(text).or(self.lint.take());
            if let Some(help) = text.strip_prefix("= help: ")
                && !ABOUT_THE_LINT.iter().any(|start| help.starts_with(start))
            {
                self.section = Section::Help;
                self.add(help, redactor);
            }
        } else if let Some(marks) = text.strip_prefix('|') {
            if let Some((_, help)) = marks.split_once(" help: ") {
                self.add(help, redactor);
            } else if let Section::LintLevel(source) = &self.section {
                self.lint = self.lint.take().or_else(|| underlined(source, line));
            }
        } else {
            match &mut self.section {
                Section::Replacement | Section::Help => self.add(text, redactor),
                Section::LintLevel(source) => line.clone_into(source),
                Section::Other => {}
            }
        }
    }

    /// Adds a line of help.
    pub(super) fn add(&mut self, help: &str, redactor: &Redactor) {
        self.help.push(help, redactor);
    }

    /// Returns the help and the lint's name.
    pub(super) fn finish(self) -> (Option<String>, Option<String>) {
        (Some(self.help.finish()).filter(|help| !help.is_empty()), self.lint)
    }
}

/// Returns the lint in a note that says why it is on, or in the link to Clippy's page about it.
fn lint_in(note: &str) -> Option<String> {
    if let Some((_, link)) = note.split_once("/rust-clippy/") {
        return Some(format!("clippy::{}", link.split_once('#')?.1));
    }
    let says_why = [" on by default", " implied by `", "requested on the command line with `"];
    let (_, rest) = note.split_once('`').filter(|_| says_why.iter().any(|it| note.contains(it)))?;
    // `#[warn(dead_code)]` or `-D dead-code`
    let setting = rest.split_once('`')?.0.trim_end_matches(")]");
    Some(setting.rsplit_once(['(', ' '])?.1.replace('-', "_"))
}

/// Returns the part of `source` that has carets below it in `marks`.
fn underlined(source: &str, marks: &str) -> Option<String> {
    let marked = source.chars().zip(marks.chars()).filter(|(_, mark)| *mark == '^');
    Some(marked.map(|(character, _)| character).collect::<String>()).filter(|it| !it.is_empty())
}
