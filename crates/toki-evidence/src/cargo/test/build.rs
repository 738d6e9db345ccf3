//! Learns from Cargo's JSON messages which test binaries it is going to run.

use std::{collections::BTreeSet, path::PathBuf};

use serde::Deserialize;

use crate::{
    helper::Messages,
    output::{Gate, Passage},
};

pub(super) struct Build {
    gate: Gate,
    /// The user asked for the messages too.
    shown: bool,
    executables: BTreeSet<PathBuf>,
    /// Whether it succeeded, once it has finished. Anything later on stdout is from tests.
    success: Option<bool>,
}

#[derive(Deserialize)]
#[serde(tag = "reason", rename_all = "kebab-case")]
enum Message {
    CompilerArtifact {
        profile: Profile,
        executable: Option<PathBuf>,
    },
    BuildFinished {
        success: bool,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Profile {
    test: bool,
}

impl Build {
    pub(super) fn new(messages: Messages) -> Self {
        let (gate, shown) = (Gate::new(r#"{"reason":""#), messages == Messages::Json);
        Self { gate, shown, executables: BTreeSet::new(), success: None }
    }

    /// Takes stdout, and passes on all but the messages that only Toki asked for.
    pub(super) fn read(&mut self, mut bytes: &[u8], pass: &mut impl FnMut(&[u8])) {
        while self.success.is_none() && !bytes.is_empty() {
            let end = memchr::memchr(b'\n', bytes).map_or(bytes.len(), |at| at + 1);
            self.gate.push(&bytes[..end], |passage| {
                let line = match passage {
                    Passage::Flowing(bytes) => return pass(bytes),
                    Passage::Stopped(line) => line,
                };
                let message = serde_json::from_slice(line);
                if self.shown || message.is_err() {
                    pass(line);
                }
                match message {
                    Ok(Message::CompilerArtifact { profile, executable }) if profile.test => {
                        self.executables.extend(executable);
                    }
                    Ok(Message::BuildFinished { success }) => self.success = Some(success),
                    _ => {}
                }
            });
            bytes = &bytes[end..];
        }
        pass(bytes);
    }

    /// The test binaries; none unless the build succeeded.
    pub(super) fn finish(mut self, pass: &mut impl FnMut(&[u8])) -> Option<BTreeSet<PathBuf>> {
        pass(&self.gate.release());
        (self.success == Some(true)).then_some(self.executables)
    }
}
