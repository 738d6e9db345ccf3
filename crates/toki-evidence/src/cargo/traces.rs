//! Takes the hooks' traces out of stderr: libtest's warning about `--logfile`, and the hooks' own
//! paths in the command lines that Cargo prints.

use std::{borrow::Cow, path::Path};

use shell_escape::escape;

use super::runners::Runner;
use crate::{
    helper::{Driver, Hook, Plan},
    output::{Piece, Seeker},
};

pub(super) struct Traces {
    warning: Seeker,
    commands: Commands,
}

struct Commands {
    /// Finds the hooks' folder.
    folder: Seeker,
    /// The rest of a line, from where it names that folder.
    line: Vec<u8>,
    /// What Cargo prints and what it would have printed, in the order in which to replace them.
    replacements: Vec<(String, String)>,
    /// The path of the runner that stands in for none.
    default_runner: String,
}

impl Traces {
    pub(super) fn new(folder: &Path, config_file: &Path, plan: &Plan, runners: &[Runner]) -> Self {
        let text = |path: &Path| path.display().to_string();
        let quoted = |word: &str| escape(Cow::from(word)).into_owned();
        let mut replacements = Vec::new();
        // Backwards, because the first runner's name begins the tenth's.
        for (index, runner) in runners.iter().enumerate().rev() {
            let hook = text(&Hook::Runner(index).path(folder));
            let for_rustdoc = format!(" --test-runtool {}", quoted(&hook));
            let Some((program, args)) = runner.words.split_first() else {
                replacements.extend([for_rustdoc, hook + " "].map(|trace| (trace, String::new())));
                continue;
            };
            let args =
                |flag| args.iter().map(|arg| format!("{flag} {}", quoted(arg))).collect::<String>();
            let runtool =
                format!(" --test-runtool {}{}", quoted(program), args(" --test-runtool-arg"));
            replacements.extend([(for_rustdoc, runtool), (hook, format!("{program}{}", args("")))]);
            replacements.extend(runner.file.as_deref().map(|file| (text(config_file), text(file))));
        }
        replacements.push((text(&Hook::Rustdoc.path(folder)), text(&plan.rustdoc)));
        if let Driver::Cargo { messages } = plan.driver {
            replacements.extend(messages.error_format().map(|format| {
                (" --error-format json".to_owned(), format!(" --error-format {format}"))
            }));
        }
        let commands = Commands {
            folder: Seeker::new(text(folder)),
            line: Vec::new(),
            replacements,
            default_runner: text(&Hook::Runner(0).path(folder)),
        };
        Self { warning: Seeker::new(&*plan.log_warning), commands }
    }

    pub(super) fn remove(&mut self, bytes: &[u8], pass: &mut impl FnMut(&[u8])) {
        self.warning.strip(bytes, |bytes| self.commands.restore(bytes, pass));
    }

    /// Whether the text names the runner that stands where the user has none.
    pub(super) fn names_default_runner(&self, text: &str) -> bool {
        text.contains(&self.commands.default_runner)
    }

    pub(super) fn finish(mut self, pass: &mut impl FnMut(&[u8])) {
        self.commands.restore(&self.warning.release(), pass);
        pass(&self.commands.line);
        pass(&self.commands.folder.release());
    }
}

impl Commands {
    fn restore(&mut self, bytes: &[u8], pass: &mut impl FnMut(&[u8])) {
        let Self { folder, line, replacements, .. } = self;
        folder.push(bytes, |piece| match piece {
            Piece::Needle(bytes) => line.extend(bytes),
            Piece::Other(bytes) if line.is_empty() => pass(bytes),
            Piece::Other(bytes) => {
                let Some(end) = memchr::memchr(b'\n', bytes) else { return line.extend(bytes) };
                line.extend(&bytes[..end]);
                let replace = |text: String, (from, to): &(String, String)| text.replace(from, to);
                match String::from_utf8(std::mem::take(line)) {
                    Ok(text) => pass(replacements.iter().fold(text, replace).as_bytes()),
                    Err(other) => pass(other.as_bytes()),
                }
                pass(&bytes[end..]);
            }
        });
    }
}
