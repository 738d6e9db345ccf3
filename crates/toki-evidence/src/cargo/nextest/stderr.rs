//! Removes from nextest's stderr what the hooks and the recording add to it.

use std::path::{Path, PathBuf};

use crate::{
    hook::NextestHooks,
    output::{Finder, Line, LineMatcher, Piece},
};

/// A filter of nextest's stderr.
pub(super) struct StderrFilter {
    /// Finds the advice to rerun the recorded run, unless the recording will outlast it.
    hint: Option<LineMatcher>,
    command: FailedCommand,
}

/// A filter of the Cargo command that nextest quotes when the build fails.
struct FailedCommand {
    folder: PathBuf,
    program: Finder,
    option: Finder,
}

impl StderrFilter {
    pub(super) fn new(folder: &Path, recording_is_temporary: bool) -> Self {
        let hooks = NextestHooks(folder);
        let quoted = |path: PathBuf| shell_words::quote(&path.to_string_lossy()).into_owned();
        Self {
            hint: recording_is_temporary
                .then(|| LineMatcher::new("(hint: cargo nextest run -R latest ")),
            command: FailedCommand {
                folder: folder.to_owned(),
                program: Finder::new(quoted(hooks.cargo())),
                option: Finder::new(format!(" --config {}", quoted(hooks.config_file()))),
            },
        }
    }

    pub(super) fn push(&mut self, bytes: &[u8], pass: &mut impl FnMut(&[u8])) {
        let Some(hint) = &mut self.hint else { return self.command.push(bytes, pass) };
        hint.push(bytes, |line| {
            if let Line::Other(bytes) = line {
                self.command.push(bytes, pass);
            }
        });
    }

    /// Passes on what was held back.
    pub(super) fn finish(mut self, pass: &mut impl FnMut(&[u8])) {
        if let Some(hint) = &mut self.hint {
            self.command.push(&hint.release(), pass);
        }
        pass(&self.command.program.release());
        pass(&self.command.option.release());
    }
}

impl FailedCommand {
    fn push(&mut self, bytes: &[u8], pass: &mut impl FnMut(&[u8])) {
        self.option.strip(bytes, |bytes| {
            self.program.push(bytes, |piece| match piece {
                Piece::Other(bytes) => pass(bytes),
                Piece::Needle(hook) => match NextestHooks(&self.folder).real_cargo() {
                    Some(cargo) => pass(shell_words::quote(&cargo).as_bytes()),
                    None => pass(hook),
                },
            });
        });
    }
}
