//! Removes what the hooks add to stderr: libtest's warning about `--logfile`, and the hooks' own
//! paths in the command lines that Cargo prints.

use std::{mem, path::Path};

use super::runners::Runner;
use crate::{
    hook::{Hook, Messages, Settings},
    output::{Finder, Piece},
};

pub(super) struct StderrFilter {
    warning: Finder,
    commands: Commands,
}

struct Commands {
    /// Finds the hooks' folder.
    folder: Finder,
    /// The rest of a line, from where it names that folder.
    line: Vec<u8>,
    replacements: Vec<Replacement>,
}

/// What is printed, and what would have been.
type Replacement = (String, String);

impl StderrFilter {
    pub(super) fn new(folder: &Path, settings: &Settings, runners: &[Runner]) -> Self {
        let path = |hook: Hook| hook.path(folder).display().to_string();
        let mut replacements = Vec::new();
        // Backwards, because the first runner's name begins the tenth's.
        for (index, runner) in runners.iter().enumerate().rev() {
            let hook = path(Hook::Runner(index));
            replacements.extend(in_cargos_words(hook, &runner.words));
        }
        replacements.push((path(Hook::Rustdoc), settings.rustdoc.display().to_string()));
        let option = |messages: Messages| format!(" --error-format {}", messages.error_format());
        replacements.push((option(Messages::Json), option(settings.messages)));
        let folder = Finder::new(folder.display().to_string());
        Self {
            warning: Finder::new(settings.log_warning.as_deref().unwrap_or_default()),
            commands: Commands { folder, line: Vec::new(), replacements },
        }
    }

    pub(super) fn remove(&mut self, bytes: &[u8], pass: &mut impl FnMut(&[u8])) {
        self.warning.strip(bytes, |bytes| self.commands.restore(bytes, pass));
    }

    /// Passes on what was held back.
    pub(super) fn finish(&mut self, pass: &mut impl FnMut(&[u8])) {
        self.commands.restore(&self.warning.release(), pass);
        pass(&self.commands.line);
        pass(&self.commands.folder.release());
    }
}

/// For a runner among rustdoc's arguments, and in front of a test binary.
fn in_cargos_words(hook: String, users: &[String]) -> [Replacement; 2] {
    let quoted = |word: &str| shell_escape::escape(word.into()).into_owned();
    let runtool = |program: &str| format!(" --test-runtool {}", quoted(program));
    let Some((program, args)) = users.split_first() else {
        return [runtool(&hook), hook + " "].map(|trace| (trace, String::new()));
    };
    let args = |flag| args.iter().map(|arg| format!("{flag} {}", quoted(arg))).collect::<String>();
    [
        (runtool(&hook), runtool(program) + &args(" --test-runtool-arg")),
        (hook, program.clone() + &args("")),
    ]
}

impl Commands {
    fn restore(&mut self, bytes: &[u8], pass: &mut impl FnMut(&[u8])) {
        let Self { folder, line, replacements } = self;
        folder.push(bytes, |piece| match piece {
            Piece::Needle(bytes) => line.extend(bytes),
            Piece::Other(bytes) if line.is_empty() => pass(bytes),
            Piece::Other(bytes) => {
                let Some(end) = memchr::memchr(b'\n', bytes) else { return line.extend(bytes) };
                line.extend(&bytes[..end]);
                let replace = |text: String, (from, to): &Replacement| text.replace(from, to);
                match String::from_utf8(mem::take(line)) {
                    Ok(text) => pass(replacements.iter().fold(text, replace).as_bytes()),
                    Err(other) => pass(other.as_bytes()),
                }
                pass(&bytes[end..]);
            }
        });
    }
}
