//! Shows the worker's workspace as the local checkout, in output that is cut anywhere.

use std::path::Path;

use memchr::{memmem, memrchr};

pub(crate) struct PathRewriter {
    /// Longest first.
    folders: Vec<Folder>,
    /// What every remote spelling starts with.
    stem: Vec<u8>,
    /// The end of the output so far, while it could still become a remote path.
    held: Vec<u8>,
    line: Line,
}

struct Folder {
    remote: Vec<u8>,
    local: Vec<u8>,
    local_in_json: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
enum Line {
    Empty,
    Json,
    Text,
}

impl PathRewriter {
    /// `above` folders over each root stand for each other too.
    pub(crate) fn new(remote: &str, local: &Path, above: u8) -> Self {
        let remotes = std::iter::successors(Some(remote), |path| {
            path.rsplit_once(['/', '\\']).map(|(parent, _)| parent)
        });
        let mut folders = Vec::new();
        for (remote, local) in remotes
            .zip(local.ancestors())
            .take(usize::from(above) + 1)
            .filter(|(remote, _)| !remote.is_empty())
        {
            let local = local.to_string_lossy();
            let local = local.trim_end_matches('/');
            for remote in [in_json(remote), remote.into()] {
                folders.push(Folder { remote, local: local.into(), local_in_json: in_json(local) });
            }
        }
        folders.sort_by_key(|folder| std::cmp::Reverse(folder.remote.len()));
        let mut stem = folders.last().map(|folder| folder.remote.clone()).unwrap_or_default();
        while !folders.iter().all(|folder| folder.remote.starts_with(&stem)) {
            stem.pop();
        }
        Self { folders, stem, held: Vec::new(), line: Line::Empty }
    }

    pub(crate) fn rewrite(&mut self, bytes: &[u8], last: bool) -> Vec<u8> {
        let input = [&std::mem::take(&mut self.held), bytes].concat();
        let (mut rest, mut output) = (&input[..], Vec::with_capacity(input.len()));
        while !rest.is_empty() {
            let start = memmem::find(rest, &self.stem).unwrap_or_else(|| {
                let ends = rest.len().saturating_sub(self.stem.len())..rest.len();
                ends.into_iter()
                    .find(|&at| self.stem.starts_with(&rest[at..]))
                    .unwrap_or(rest.len())
            });
            rest = self.pass(rest, start, &mut output);
            if !last && self.folders.iter().any(|folder| folder.remote.starts_with(rest)) {
                self.held = rest.to_vec();
                break;
            }
            rest = match self
                .folders
                .iter()
                .find_map(|folder| Some((folder, after_folder(rest, &folder.remote)?)))
            {
                Some((folder, after)) => {
                    output.extend(if self.line == Line::Json {
                        &folder.local_in_json
                    } else {
                        &folder.local
                    });
                    if self.line == Line::Empty {
                        self.line = Line::Text;
                    }
                    after
                }
                None => self.pass(rest, rest.len().min(1), &mut output),
            };
        }
        output
    }

    /// Moves `length` bytes to the output unchanged, and gives the rest.
    fn pass<'a>(&mut self, input: &'a [u8], length: usize, output: &mut Vec<u8>) -> &'a [u8] {
        let (passed, rest) = input.split_at(length);
        output.extend(passed);
        let line_start = memrchr(b'\n', passed).map(|newline| newline + 1);
        if line_start.is_some() || self.line == Line::Empty {
            self.line = match passed.get(line_start.unwrap_or(0)) {
                None => Line::Empty,
                Some(b'{') => Line::Json,
                Some(_) => Line::Text,
            };
        }
        rest
    }
}

/// What follows `folder`, if `text` starts with that and not with a longer name.
fn after_folder<'a>(text: &'a [u8], folder: &[u8]) -> Option<&'a [u8]> {
    let continues_name =
        |byte: &u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte) || !byte.is_ascii();
    text.strip_prefix(folder).filter(|after| !after.first().is_some_and(continues_name))
}

fn in_json(text: &str) -> Vec<u8> {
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
    fn a_whole_line_is_never_held_back() {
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
