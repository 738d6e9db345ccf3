//! Finds which of the files that a run left on the worker its output names, since the user will look
//! for those in the checkout.

use std::path::Path;

use toki_model::{RelativePath, RequestId, Stream, awaits_review};

/// The least number of bytes that are kept of the end of each stream.
const TAIL_BYTES: usize = 1 << 20;
/// The most paths that one run reports.
const MAX_NAMED: usize = 100;

/// The end of a command's stdout and of its stderr.
#[derive(Default)]
pub(super) struct OutputTail([Vec<u8>; 2]);

impl OutputTail {
    pub(super) fn push(&mut self, stream: Stream, bytes: &[u8]) {
        let tail = &mut self.0[usize::from(stream == Stream::Stderr)];
        tail.extend_from_slice(bytes);
        if tail.len() > 4 * TAIL_BYTES {
            tail.drain(..tail.len() - TAIL_BYTES);
        }
    }

    /// Returns both streams without colour, and with `/` for `\`.
    pub(super) fn text(&self) -> String {
        let plain = anstream::adapter::strip_bytes(&self.0.join(&b'\n')).into_vec();
        String::from_utf8_lossy(&plain).replace('\\', "/")
    }

    /// Returns those of the `left` paths that the output names, or that are for the user anyway. It saw the repository at `root`.
    pub(super) fn named(&self, mut left: Vec<RelativePath>, root: &str) -> Vec<RelativePath> {
        // Stack traces name it, and nobody wants it back.
        left.retain(|path| !path.as_str().ends_with("node_modules"));
        if !left.is_empty() {
            let (text, root) = (self.text(), root.replace('\\', "/") + "/");
            let is_for_review =
                |path: &str| awaits_review(path) || path.ends_with("proptest-regressions");
            left.retain(|path| is_for_review(path.as_str()) || names(&text, path.as_str(), &root));
        }
        left.sort();
        left.truncate(MAX_NAMED);
        left
    }
}

/// Returns the note that tells how to get the `named` paths, if there are any.
pub(super) fn note(named: &[RelativePath], request: &RequestId, is_warm: bool) -> Option<String> {
    let paths = match named {
        [] => return None,
        [only] => format!("{:?}", only.as_str()),
        [first, others @ ..] => format!("{:?} and {} more", first.as_str(), others.len()),
    };
    Some(match is_warm {
        true => {
            format!(
                "the run left {paths} on the worker; without --apply, `toki fetch {request}` brings that here"
            )
        }
        false => format!(
            "the run left {paths} in a fresh workspace, which is gone; --artifact PATH keeps a file"
        ),
    })
}

/// Whether `text` has `path` or something in it: in full below `root`, or from a folder above it.
fn names(text: &str, path: &str, root: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let is_in_name = |c: char| c.is_alphanumeric() || "-_".contains(c);
    text.match_indices(name).any(|(at, _)| {
        let (written, after) = text.split_at(at + name.len());
        if after.strip_prefix('.').unwrap_or(after).starts_with(is_in_name) {
            return false;
        }
        let folders = text[..at].trim_end_matches(|c| is_in_name(c) || "./".contains(c));
        let relative = &written[folders.len()..];
        let is_plain_word = !relative.contains(['/', '.']) && !after.starts_with('/');
        written.strip_suffix(path).is_some_and(|before| before.ends_with(root))
            || !is_plain_word && Path::new(path).ends_with(relative.trim_start_matches("./"))
    })
}

#[test]
fn a_path_is_named_in_full_or_from_a_folder_above_it() {
    let names = |text, path| names(text, path, "/toki-1/w/");
    for text in ["Generated /toki-1/w/target/doc/a/index.html", "see target/doc.", "`./doc/a`"] {
        assert!(names(text, "target/doc"), "{text}");
    }
    for text in ["the doc tests", "/usr/share/doc/a", "target/docs", "src/doc.rs", "a/doc/b"] {
        assert!(!names(text, "target/doc"), "{text}");
    }
    assert!(names("NOTE: writing `wip/a.stderr`.", "crates/shop/wip/a.stderr"));
    assert!(names("wrote dump.bin", "dump.bin") && !names("wrote old-dump.bin", "dump.bin"));
}
