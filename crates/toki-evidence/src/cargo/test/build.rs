//! Learns from Cargo's JSON messages which test binaries it is going to run.

use std::{collections::BTreeSet, path::PathBuf};

use serde::Deserialize;

use crate::{
    hook::Messages,
    output::{Line, LineMatcher},
};

pub(super) struct Build {
    matcher: LineMatcher,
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
        let (matcher, shown) = (LineMatcher::new(r#"{"reason":""#), messages == Messages::Json);
        Self { matcher, shown, executables: BTreeSet::new(), success: None }
    }

    /// Takes stdout, and passes on all but the messages that only Toki asked for.
    pub(super) fn read(&mut self, mut bytes: &[u8], pass: &mut impl FnMut(&[u8])) {
        while self.success.is_none() && !bytes.is_empty() {
            let end = memchr::memchr(b'\n', bytes).map_or(bytes.len(), |at| at + 1);
            self.matcher.push(&bytes[..end], |passage| {
                let line = match passage {
                    Line::Other(bytes) => return pass(bytes),
                    Line::Matching(line) => line,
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
        pass(&self.matcher.release());
        (self.success == Some(true)).then_some(self.executables)
    }
}
