//! Reads Cargo's JSON messages, which the user's `--message-format` asked for.

use serde::Deserialize;
use toki_model::FullDiagnostic;

use super::rendered::Rendered;
use crate::output::{Redactor, plain};

#[derive(Deserialize)]
#[serde(tag = "reason", rename_all = "kebab-case")]
pub(super) enum Message {
    CompilerMessage { message: CompilerMessage },
    BuildFinished {},
}

#[derive(Deserialize)]
pub(super) struct CompilerMessage {
    rendered: String,
    code: Option<Code>,
    #[serde(default)]
    children: Vec<Child>,
}

#[derive(Deserialize)]
struct Code {
    code: String,
}

#[derive(Deserialize)]
struct Child {
    message: String,
    spans: Vec<Span>,
}

#[derive(Deserialize)]
struct Span {
    suggested_replacement: Option<String>,
}

impl CompilerMessage {
    /// Returns what the rendered text says, so that every format gives the same diagnostic. The
    /// other fields add what it leaves out: a repeated lint's name, and a hidden replacement.
    pub(super) fn diagnostic(self, redactor: &Redactor) -> Option<FullDiagnostic> {
        let mut diagnostic = Rendered::first_in(&plain(self.rendered.as_bytes()), redactor)?;
        let details = &mut diagnostic.details;
        details.code = self.code.map(|code| code.code).or(details.code.take());
        if details.suggestion.is_none() {
            let suggestion = self.children.iter().find_map(Child::suggestion);
            details.suggestion = suggestion.map(|text| redactor.redact(&text));
        }
        Some(diagnostic)
    }
}

impl Child {
    /// Returns the help as the compiler writes it beside a span, if it proposes a replacement.
    fn suggestion(&self) -> Option<String> {
        let mut replacements = self.spans.iter().flat_map(|span| &span.suggested_replacement);
        Some(match (replacements.next()?.trim(), replacements.next()) {
            (only, None) if !only.is_empty() => format!("{}: `{only}`", self.message),
            _ => self.message.clone(),
        })
    }
}
