//! Searches the Rust and JavaScript of a snapshot for what it names.

use std::collections::BTreeSet;

use bstr::ByteSlice;
use toki_model::Result;

use super::{Snapshot, memo::Memo};
use crate::git::{self, Git};

/// The pathspecs of the files that are searched.
const CODE: [&str; 7] = ["*.rs", "*.js", "*.cjs", "*.mjs", "*.ts", "*.cts", "*.mts"];

impl Snapshot {
    /// Returns each of the variables `names` that the code names in quotes or after `env.`, with a
    /// file that does.
    pub fn variables_named(&self, names: &[String]) -> Result<Vec<(String, String)>> {
        let (possible, mut found) = (self.possible_variables()?, Vec::new());
        for name in names.iter().filter(|name| possible.contains(*name)) {
            let pattern = format!(r#"["']{name}["']|env\.{name}([^A-Za-z0-9_]|$)"#);
            let file = self.first_file(self.cache.git().call("grep -E"), &[pattern])?;
            found.extend(file.map(|file| (name.clone(), file)));
        }
        Ok(found)
    }

    /// Returns the first file of code that has any of these texts.
    pub fn file_with(&self, texts: &[impl AsRef<str>]) -> Result<Option<String>> {
        self.first_file(self.cache.git().call("grep -F"), texts)
    }

    /// Returns those of these names of files or folders that are a part of a path in a string of the code.
    pub fn paths_named<'a>(&self, names: &BTreeSet<&'a str>) -> Result<BTreeSet<&'a str>> {
        let grep = self.cache.git().call("grep -IhF -f -");
        let spellings = names.iter().filter(|name| !name.contains('\n'));
        let spellings =
            spellings.flat_map(|name| ['"', '\'', '/'].map(|it| format!("{it}{name}\n")));
        let patterns = String::from_iter(spellings);
        if patterns.is_empty() {
            return Ok(BTreeSet::new());
        }
        let lines = self.in_code(grep.input(patterns)).run_query()?.unwrap_or_default();
        let strings = lines.lines().flat_map(|line| line.split(|it| b"\"'".contains(it)).skip(1));
        let parts = strings.flat_map(|string| string.split_str("/"));
        Ok(parts.filter_map(|part| names.get(part.to_str().ok()?).copied()).collect())
    }

    fn first_file(&self, grep: Git, texts: &[impl AsRef<str>]) -> Result<Option<String>> {
        let grep = texts.iter().fold(grep.arg("-Ilz"), |git, it| git.arg("-e").arg(it.as_ref()));
        let listed = self.in_code(grep).run_query()?.unwrap_or_default();
        let first = git::records(&listed).next().and_then(|record| record.split_once_str(":"));
        Ok(first.map(|(_, path)| path.to_str_lossy().into_owned()))
    }

    /// Returns every name in capitals that the code has in quotes or after `env.`, and some that it
    /// once had. After the first time, only the lines that have changed are read.
    fn possible_variables(&self) -> Result<BTreeSet<String>> {
        let (memo, tree) = (Memo::of(self, "variables/v1"), self.source.tree.as_str());
        let (earlier, known) = memo.load().unwrap_or_default();
        if earlier == tree {
            return Ok(known.into_iter().collect());
        }
        let changes = self.cache.git().call("diff-tree -r -p -U0 --no-renames").arg(&earlier);
        let (text, known) = match (!earlier.is_empty()).then(|| self.in_code(changes).run()) {
            Some(Ok(changes)) => (changes, known),
            _ => {
                let grep =
                    self.cache.git().call("grep -IhoE").arg(r#"(["']|env\.)[A-Z][A-Z0-9_]+"#);
                (self.in_code(grep).run_query()?.unwrap_or_default(), Vec::new())
            }
        };
        let names = known.into_iter().chain(capitalised_names(&text)).collect();
        memo.save(tree, &names);
        Ok(names)
    }

    /// Completes a command with the snapshot's tree and the pathspecs of its code.
    fn in_code(&self, git: Git) -> Git {
        CODE.iter().fold(git.arg(self.source.tree.as_str()).arg("--"), Git::arg)
    }
}

/// Returns the words in capitals that follow a quote or a dot.
fn capitalised_names(text: &[u8]) -> impl Iterator<Item = String> {
    let is_in_name = |byte: &&u8| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_');
    let starts = text.split(|byte| b"\"'.".contains(byte)).skip(1);
    let names = starts.map(move |rest| {
        String::from_iter(rest.iter().take_while(is_in_name).map(|it| char::from(*it)))
    });
    names.filter(|name| name.len() > 1)
}
