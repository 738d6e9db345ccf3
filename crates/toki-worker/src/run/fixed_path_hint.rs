//! Detects, in a command's output, failures that the fixed path's namespace may have caused.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use memchr::memmem;
use toki_cargo::Invocation;
use toki_contain::Mount;
use toki_model::{Evidence, Level, Stream};

/// What the namespace can break, each with the texts that such a failure prints. A name in quotes
/// is how Rust code, or a failed assertion, shows a `Command`.
const CAUSES: [(&str, &[&str]); 5] = [
    (
        "sudo and other set-user-id programs may gain no privileges there",
        &[
            "must be owned by uid 0",
            "is owned by uid 65534",
            "effective uid is not 0",
            "cannot set groups",
            "must be superuser",
            "\"sudo\"",
        ],
    ),
    ("ssh may not see who owns its configuration there", &["Bad owner or permissions on"]),
    (
        "a container daemon cannot see that path",
        &["bind source path does not exist", "Error response from daemon", "\"docker\""],
    ),
    ("sccache's daemon cannot see that path", &["sccache: error", "sccache: encountered"]),
    (
        "a file cannot be renamed or linked from one top-level folder to another there",
        &["Invalid cross-device link"],
    ),
];

/// What follows a path that a program could not find, in the C library's words and in Go's.
const NOT_FOUND: [&str; 2] = [": No such file or directory", ": no such file or directory"];

/// How many bytes are carried over between chunks: enough for a path and what follows it.
const OVERLAP: usize = 512;

/// What precedes the place of a panic.
const PANICKED: &str = "panicked at ";

/// How many paths of each kind are checked.
const MAX_PATHS: usize = 32;

/// A streaming search of the output of a command that has a mount.
pub(super) struct FixedPathDetector {
    mount: Mount,
    /// The end of the earlier stdout and stderr, since a text may be split between chunks.
    recent: [Vec<u8>; 2],
    /// The first of [`CAUSES`] that the output showed.
    cause: Option<&'static str>,
    /// The paths in the mount that some program could not find.
    missing: BTreeSet<PathBuf>,
    /// The source files in which something panicked. A test often hides what its programs print.
    panicked: BTreeSet<PathBuf>,
}

impl FixedPathDetector {
    pub(super) fn new(mount: Mount) -> Self {
        let (recent, missing, panicked) = Default::default();
        Self { mount, recent, cause: None, missing, panicked }
    }

    /// Searches the next chunk of output.
    pub(super) fn observe(&mut self, stream: Stream, bytes: &[u8]) {
        if self.cause.is_some() {
            return;
        }
        let recent = &mut self.recent[usize::from(stream == Stream::Stderr)];
        recent.extend(bytes);
        self.cause = cause_in(recent);

        let fixed_path = self.mount.path.as_os_str().as_encoded_bytes();
        for end in NOT_FOUND.iter().flat_map(|text| memmem::find_iter(recent, text)) {
            let before = &recent[end.saturating_sub(OVERLAP)..end];
            if let Some(start) = memmem::rfind(before, fixed_path)
                && let Ok(path) = str::from_utf8(&before[start..])
                && self.missing.len() < MAX_PATHS
            {
                self.missing.insert(path.trim_end_matches(['\'', '"', '`', '’']).into());
            }
        }
        for start in memmem::find_iter(recent, PANICKED) {
            let after = &recent[start + PANICKED.len()..];
            if let Some(end) = memmem::find(after, b".rs:")
                && let Ok(path) = str::from_utf8(&after[..end + ".rs".len()])
                && self.panicked.len() < MAX_PATHS
            {
                self.panicked.insert(path.into());
            }
        }
        recent.drain(..recent.len().saturating_sub(OVERLAP));
    }

    /// Returns what to tell the user of a command that failed, if the namespace may be to blame.
    /// Call it while the workspace is as the command left it.
    pub(super) fn hint(&self, invocation: &Invocation, evidence: &Evidence) -> Option<String> {
        // A compiler error quotes source code, which may hold any text.
        if evidence.diagnostics.iter().any(|it| it.level == Level::Error && it.file.is_some()) {
            return None;
        }
        self.hint_from(invocation.diagnostics_base())
    }

    /// `base` is the real folder from which the compiler's relative paths start.
    fn hint_from(&self, base: &Path) -> Option<String> {
        let files = self.panicked.iter().map(|seen| base.join(self.mount.outside(seen)));
        let mut sources =
            files.filter(|file| file.is_file()).filter_map(|file| fs::read(file).ok());
        let path = self.mount.path.display();
        let cause = if let Some(cause) =
            self.cause.or_else(|| sources.find_map(|source| cause_in(&source)))
        {
            cause.to_owned()
        } else if self.missing.iter().any(|seen| self.mount.outside(seen).exists()) {
            "a file that exists there was not found, as happens to a daemon outside it".to_owned()
        } else if self.mount.path.exists() {
            // Docker creates the source of a volume if it is missing. A fetched test binary may write
            // there too.
            format!("a program outside it, such as Docker's daemon, has made a {path} of its own")
        } else {
            return None;
        };
        Some(format!(
            "the command ran at {path} in a private mount namespace, and {cause}; if that is why \
             it failed, put `fixed-path = false` in toki.toml, or pass --no-fixed-path"
        ))
    }
}

/// Returns the first of [`CAUSES`] that has one of its texts in `bytes`.
fn cause_in(bytes: &[u8]) -> Option<&'static str> {
    let is_present = |text: &&str| memmem::find(bytes, text.as_bytes()).is_some();
    CAUSES.iter().find(|(_, texts)| texts.iter().any(is_present)).map(|(cause, _)| *cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the hint for `output`, from a workspace that holds this crate.
    fn hint(output: &str, chunk_size: usize) -> Option<String> {
        let mount =
            Mount { folder: env!("CARGO_MANIFEST_DIR").into(), path: "/toki-00c0ffee".into() };
        let mut detector = FixedPathDetector::new(mount);
        for chunk in output.as_bytes().chunks(chunk_size) {
            detector.observe(Stream::Stderr, chunk);
            detector.observe(Stream::Stdout, b"test other ... ok\n");
        }
        detector.hint_from(env!("CARGO_MANIFEST_DIR").as_ref())
    }

    #[test]
    fn each_cause_is_named_wherever_the_output_is_split() {
        for (output, cause) in [
            ("sudo: /usr/bin/sudo must be owned by uid 0 and have the setuid bit set", "sudo"),
            ("assertion failed: Command::new(\"sudo\").output()?.status.success()", "sudo"),
            // This very file names sudo.
            ("thread 't' panicked at src/run/fixed_path_hint.rs:1:1:\nfailed", "sudo"),
            ("Bad owner or permissions on /etc/ssh/ssh_config.d/50-redhat.conf", "ssh"),
            ("bind source path does not exist: /toki-00c0ffee/w/fixtures", "container"),
            ("sccache: error: failed to execute compile", "sccache"),
            (
                "Os { code: 18, kind: CrossesDevices, message: \"Invalid cross-device link\" }",
                "renamed",
            ),
            ("could not open \"/toki-00c0ffee/Cargo.toml\": No such file or directory", "daemon"),
            ("statfs /toki-00c0ffee/src: no such file or directory", "daemon"),
        ] {
            for chunk_size in [1, 7, 1000] {
                let hint = hint(output, chunk_size).expect(output);
                assert!(hint.contains(cause) && hint.contains("`fixed-path = false`"), "{hint}");
            }
        }
    }

    #[test]
    fn an_ordinary_failure_gets_no_hint() {
        for output in [
            "test docker::starts ... ok\ntest sudo::parses ... FAILED\n",
            "panicked at /toki-00c0ffee/src/lib.rs:3:5:\nPermission denied (os error 13)",
            "cannot read /toki-00c0ffee/absent.txt: No such file or directory",
            "Compiling shop (/toki-00c0ffee/src)\nabsent.txt: No such file or directory",
        ] {
            assert_eq!(hint(output, 5), None, "{output}");
        }
    }
}
