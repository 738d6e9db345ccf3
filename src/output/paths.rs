//! Replaces the path of the worker's workspace with that of the local checkout in streamed output.

use std::path::Path;

use memchr::{memmem, memrchr};

/// A streaming replacer of the worker's paths. Its input may be cut anywhere, even inside a path.
pub(crate) struct PathRewriter {
    /// Sorted with the longest remote path first.
    mappings: Vec<Mapping>,
    /// The prefix that all remote paths share, which is what the input is searched for.
    common_prefix: Vec<u8>,
    /// The end of the input so far, held back because it may be the start of a remote path.
    held: Vec<u8>,
    /// The kind of the current line.
    line: LineKind,
}

/// A folder on the worker, and the local folder that replaces it.
struct Mapping {
    remote: Vec<u8>,
    local: Vec<u8>,
    local_in_json: Vec<u8>,
}

/// What a line starts with. In one that starts with `{`, a path is escaped for JSON.
#[derive(Clone, Copy, PartialEq)]
enum LineKind {
    Empty,
    Json,
    Text,
}

impl PathRewriter {
    /// Maps the root `remote` to `local`, and also `above` of their ancestors, pair by pair.
    pub(crate) fn new(remote: &str, local: &Path, above: u8) -> Self {
        let remotes = std::iter::successors(Some(remote), |path| {
            path.rsplit_once(['/', '\\']).map(|(parent, _)| parent)
        });
        let mut mappings = Vec::new();
        for (remote, local) in remotes
            .zip(local.ancestors())
            .take(usize::from(above) + 1)
            .filter(|(remote, _)| !remote.is_empty())
        {
            let local = local.to_string_lossy();
            let local = local.trim_end_matches('/');
            for remote in [json_escaped(remote), remote.into()] {
                mappings.push(Mapping {
                    remote,
                    local: local.into(),
                    local_in_json: json_escaped(local),
                });
            }
        }
        mappings.sort_by_key(|mapping| std::cmp::Reverse(mapping.remote.len()));
        let mut common_prefix =
            mappings.last().map(|mapping| mapping.remote.clone()).unwrap_or_default();
        while !mappings.iter().all(|mapping| mapping.remote.starts_with(&common_prefix)) {
            common_prefix.pop();
        }
        Self { mappings, common_prefix, held: Vec::new(), line: LineKind::Empty }
    }

    /// Returns the output for the next bytes of input. With `is_last`, nothing is held back.
    pub(crate) fn rewrite(&mut self, bytes: &[u8], is_last: bool) -> Vec<u8> {
        let input = [&std::mem::take(&mut self.held), bytes].concat();
        let (mut rest, mut output) = (&input[..], Vec::with_capacity(input.len()));
        while !rest.is_empty() {
            let start = memmem::find(rest, &self.common_prefix).unwrap_or_else(|| {
                let ends = rest.len().saturating_sub(self.common_prefix.len())..rest.len();
                ends.into_iter()
                    .find(|&at| self.common_prefix.starts_with(&rest[at..]))
                    .unwrap_or(rest.len())
            });
            rest = self.copy(rest, start, &mut output);
            if !is_last && self.mappings.iter().any(|mapping| mapping.remote.starts_with(rest)) {
                self.held = rest.to_vec();
                break;
            }
            rest = match self
                .mappings
                .iter()
                .find_map(|mapping| Some((mapping, after_folder(rest, &mapping.remote)?)))
            {
                Some((mapping, after)) => {
                    output.extend(if self.line == LineKind::Json {
                        &mapping.local_in_json
                    } else {
                        &mapping.local
                    });
                    if self.line == LineKind::Empty {
                        self.line = LineKind::Text;
                    }
                    after
                }
                None => self.copy(rest, rest.len().min(1), &mut output),
            };
        }
        output
    }

    /// Copies `length` bytes to the output unchanged, and returns the rest of the input.
    fn copy<'a>(&mut self, input: &'a [u8], length: usize, output: &mut Vec<u8>) -> &'a [u8] {
        let (passed, rest) = input.split_at(length);
        output.extend(passed);
        let line_start = memrchr(b'\n', passed).map(|newline| newline + 1);
        if line_start.is_some() || self.line == LineKind::Empty {
            self.line = match passed.get(line_start.unwrap_or(0)) {
                None => LineKind::Empty,
                Some(b'{') => LineKind::Json,
                Some(_) => LineKind::Text,
            };
        }
        rest
    }
}

/// Returns the text after `folder`, if `text` starts with that and not with a longer name.
fn after_folder<'a>(text: &'a [u8], folder: &[u8]) -> Option<&'a [u8]> {
    let continues_name =
        |byte: &u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte) || !byte.is_ascii();
    text.strip_prefix(folder).filter(|after| !after.first().is_some_and(continues_name))
}

/// Returns `text` as it appears between the quotes of a JSON string.
fn json_escaped(text: &str) -> Vec<u8> {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].into()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn rewrite(text: &str, piece: usize) -> String {
        let mut rewriter = PathRewriter::new("/w/1/repo", Path::new("/home/a\"b/shop"), 1);
        let mut output: Vec<u8> = text
            .as_bytes()
            .chunks(piece)
            .flat_map(|piece| rewriter.rewrite(piece, false))
            .collect();
        output.extend(rewriter.rewrite(&[], true));
        String::from_utf8(output).unwrap()
    }

    #[test]
    fn folders_are_matched_whole_and_json_stays_json() {
        assert_eq!(
            rewrite("(/w/1/repo) /w/1/repo-dep/x /w/12\n{\"a\":\"/w/1/repo/src\"}\n/w/1/repo", 100),
            "(/home/a\"b/shop) /home/a\"b/repo-dep/x /w/12\n{\"a\":\"/home/a\\\"b/shop/src\"}\n/home/a\"b/shop"
        );
    }

    #[test]
    fn a_complete_line_is_never_held_back() {
        let mut rewriter = PathRewriter::new("/w/1/repo", Path::new("/shop"), 0);
        assert_eq!(rewriter.rewrite(b"see /w/1\n", false), b"see /w/1\n");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn where_the_output_is_cut_makes_no_difference(text in "(/w/1|/repo|/w|/|\\{|\n|x| ){0,12}", piece in 1..9_usize) {
            prop_assert_eq!(rewrite(&text, piece), rewrite(&text, 1000));
        }
    }
}
