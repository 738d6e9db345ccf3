//! Reads the compiler's and Cargo's errors and warnings from the output that the user sees, so that
//! gathering them needs no change to the command.

mod advice;
mod json;
mod label;
mod rendered;

use std::path::{MAIN_SEPARATOR, Path, PathBuf};

use toki_cargo::normalize;
use toki_model::{Evidence, FullDiagnostic, Level, Operation, RunDetails, Stream, abridge_output};

use self::{json::Message, rendered::Rendered};
use crate::{
    Run,
    output::{Lines, Redactor, plain},
};

/// How many errors and how many warnings a receipt keeps.
const MAX_ERRORS: usize = 1000;
const MAX_WARNINGS: usize = 100;
/// The most bytes of one message or suggestion.
const MAX_TEXT: usize = 2000;
/// The bytes of rendered errors after which each further one is cut to [`MAX_TEXT`].
const RENDERED_BUDGET: usize = 2 << 20;

pub(crate) struct Diagnostics {
    stderr: Lines,
    rendered: Rendered,
    /// None unless the user asked for JSON and the build is still going.
    stdout: Option<Lines>,
    found: Found,
}

struct Found {
    /// The folder that the compiler's relative paths start from.
    base: PathBuf,
    redactor: Redactor,
    errors: Vec<FullDiagnostic>,
    warnings: Vec<FullDiagnostic>,
    omitted: usize,
    rendered_bytes: usize,
}

impl Diagnostics {
    /// None if the command compiles nothing.
    pub(crate) fn of(
        run: &Run<'_>,
        operation: Option<Operation>,
        redactor: &Redactor,
    ) -> Option<Self> {
        use Operation::{CargoFmt, CargoVersion, NodeTest, NodeVersion};

        if matches!(operation, Some(CargoFmt | CargoVersion | NodeTest | NodeVersion)) {
            return None;
        }
        let cargo = run.invocation.cargo();
        let json = cargo.map(|cargo| cargo.args()).is_some_and(|args| {
            (args.values("--message-format").chain(args.values("--cargo-message-format")))
                .any(|format| format.contains("json"))
        });
        let found = Found {
            base: run.seen(run.invocation.diagnostics_base()),
            redactor: redactor.clone(),
            errors: Vec::new(),
            warnings: Vec::new(),
            omitted: 0,
            rendered_bytes: 0,
        };
        let (stderr, rendered) = (Lines::default(), Rendered::new(redactor));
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
                        self.found.add(message.diagnostic(&self.found.redactor));
                    }
                    Ok(Message::BuildFinished {}) => finished = true,
                    _ => {}
                });
                self.stdout.take_if(|_| finished);
            }
            _ => {}
        }
    }

    /// Returns evidence that holds only the diagnostics, and puts their later fields in `details`.
    ///
    /// If the tests were `built`, errors are left out: they came from tests, or from their runner.
    pub(crate) fn finish(mut self, built: bool, details: &mut RunDetails) -> Evidence {
        self.stderr.finish(|line| self.found.add(self.rendered.read(&plain(line))));
        self.found.add(self.rendered.finish());
        let Found { errors, warnings, omitted, .. } = self.found;
        let kept = errors.into_iter().filter(|_| !built).chain(warnings);
        let diagnostics;
        (diagnostics, details.evidence.diagnostics) = kept.map(|it| (it.base, it.details)).unzip();
        Evidence { diagnostics, diagnostics_omitted: omitted, ..Evidence::default() }
    }
}

impl Found {
    fn add(&mut self, diagnostic: Option<FullDiagnostic>) {
        let Some(FullDiagnostic { mut base, mut details }) = diagnostic else { return };
        base.file = base.file.map(|file| {
            let file = normalize(&self.base.join(file));
            self.redactor.relative_paths(&file.to_string_lossy()).replace(MAIN_SEPARATOR, "/")
        });
        base.message = abridge_output(&base.message, MAX_TEXT);
        let (kept, most) = match base.level {
            Level::Error => (&mut self.errors, MAX_ERRORS),
            Level::Warning => (&mut self.warnings, MAX_WARNINGS),
        };
        // A library is compiled twice for its tests, and says the same both times.
        if kept.iter().any(|it| it.base == base && it.details.column == details.column) {
            return;
        }
        if kept.len() == most {
            self.omitted += 1;
            return;
        }
        self.rendered_bytes += details.rendered.as_ref().map_or(0, String::len);
        let rendered = details.rendered.as_mut().filter(|_| self.rendered_bytes > RENDERED_BUDGET);
        for text in details.suggestion.iter_mut().chain(rendered) {
            *text = abridge_output(text, MAX_TEXT);
        }
        kept.push(FullDiagnostic { base, details });
    }
}

/// A file's path from the repository's root, with `/` on every system; its whole path if it is
/// outside.
pub(crate) fn in_repository(root: &Path, file: &Path) -> String {
    let file = normalize(file);
    let path = file.strip_prefix(root).unwrap_or(&file).to_string_lossy();
    path.replace(MAIN_SEPARATOR, "/")
}
