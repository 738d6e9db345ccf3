//! Reads the compiler's and Cargo's errors and warnings from the output that the user sees, so that
//! gathering them needs no change to the command.

mod rendered;

use std::path::{Path, PathBuf};

use serde::Deserialize;
use toki_cargo::normalize;
use toki_model::{Diagnostic, Evidence, Level, Operation, Stream, abridge};

use self::rendered::Rendered;
use crate::{
    Run,
    output::{Lines, Redactor, plain},
};

/// How many errors, and how many warnings, a receipt keeps.
const KEPT: usize = 100;
const MAX_MESSAGE: usize = 2000;

pub(crate) struct Diagnostics {
    stderr: Lines,
    rendered: Rendered,
    /// None unless the user asked for JSON and the build is still going.
    stdout: Option<Lines>,
    found: Found,
}

struct Found {
    root: PathBuf,
    /// The folder that the compiler's relative paths start from.
    base: PathBuf,
    redactor: Redactor,
    errors: Vec<Diagnostic>,
    warnings: Vec<Diagnostic>,
    omitted: usize,
}

#[derive(Deserialize)]
#[serde(tag = "reason", rename_all = "kebab-case")]
enum Message {
    CompilerMessage { message: Compiler },
    BuildFinished {},
}

#[derive(Deserialize)]
struct Compiler {
    rendered: String,
}

impl Diagnostics {
    /// None if the command compiles nothing.
    pub(crate) fn of(run: &Run<'_>, operation: Operation, redactor: &Redactor) -> Option<Self> {
        use Operation::{CargoFmt, CargoVersion, NodeTest, NodeVersion};

        if matches!(operation, CargoFmt | CargoVersion | NodeTest | NodeVersion) {
            return None;
        }
        let cargo = run.invocation.cargo();
        let json = cargo.map(|cargo| cargo.args()).is_some_and(|args| {
            (args.values("--message-format").chain(args.values("--cargo-message-format")))
                .any(|format| format.contains("json"))
        });
        let found = Found {
            root: run.seen(run.root),
            base: run.seen(run.invocation.diagnostics_base()),
            redactor: redactor.clone(),
            errors: Vec::new(),
            warnings: Vec::new(),
            omitted: 0,
        };
        let (stderr, rendered) = Default::default();
        Some(Self { stderr, rendered, stdout: json.then(Lines::default), found })
    }

    pub(crate) fn observe(&mut self, stream: Stream, bytes: &[u8]) {
        match (stream, &mut self.stdout) {
            (Stream::Stderr, _) if !self.rendered.build_finished() => {
                self.stderr.push(bytes, |line| self.found.add(self.rendered.read(&plain(line))));
            }
            (Stream::Stdout, Some(lines)) => {
                let mut finished = false;
                lines.push(bytes, |line| match serde_json::from_slice(line) {
                    Ok(Message::CompilerMessage { message }) if !finished => {
                        self.found.add(Rendered::first_in(&plain(message.rendered.as_bytes())));
                    }
                    Ok(Message::BuildFinished {}) => finished = true,
                    _ => {}
                });
                self.stdout.take_if(|_| finished);
            }
            _ => {}
        }
    }

    /// Evidence that holds the diagnostics and nothing else.
    pub(crate) fn finish(mut self) -> Evidence {
        self.stderr.finish(|line| self.found.add(self.rendered.read(&plain(line))));
        self.found.add(self.rendered.finish());
        let Found { errors, warnings, omitted, .. } = self.found;
        let diagnostics = [errors, warnings].concat();
        Evidence { diagnostics, diagnostics_omitted: omitted, ..Evidence::default() }
    }
}

impl Found {
    fn add(&mut self, diagnostic: Option<Diagnostic>) {
        let Some(diagnostic) = diagnostic else { return };
        let diagnostic = Diagnostic {
            file: diagnostic.file.map(|file| in_repository(&self.root, &self.base.join(file))),
            message: abridge(&self.redactor.redact(&diagnostic.message), MAX_MESSAGE),
            ..diagnostic
        };
        let kept = match diagnostic.level {
            Level::Error => &mut self.errors,
            Level::Warning => &mut self.warnings,
        };
        // A library is compiled twice for its tests, and says the same both times.
        if kept.contains(&diagnostic) {
            return;
        }
        if kept.len() < KEPT {
            kept.push(diagnostic);
        } else {
            self.omitted += 1;
        }
    }
}

/// A file's path from the repository's root, with `/` on every system; its whole path if it is
/// outside.
pub(crate) fn in_repository(root: &Path, file: &Path) -> String {
    let file = normalize(file);
    let path = file.strip_prefix(root).unwrap_or(&file).to_string_lossy();
    path.replace(std::path::MAIN_SEPARATOR, "/")
}
