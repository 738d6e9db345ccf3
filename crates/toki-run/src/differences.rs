//! Finds what the user has and the worker lacks, where that may change a run's result.
//!
//! This is advice: a search that fails finds nothing.

mod programs;
mod tools;

use std::{
    collections::BTreeSet,
    fmt,
    path::{Path, PathBuf},
};

use toki_model::{Command, RelativePath, Result, Summary};
use toki_source::{LeftOut, Snapshot};

use self::tools::Tools;
use crate::source::LocalSource;

/// The most paths that one run is warned of.
const MAX_PATHS: usize = 3;
/// The most names of paths that the code is searched for.
const MAX_SEARCHED: usize = 256;
/// The extensions of files that compilers and Cargo read alike with either line ending.
const ANY_LINE_ENDING: [&str; 8] = ["rs", "toml", "lock", "md", "js", "ts", "yaml", "yml"];
/// What a failure's output has if a program could not be started.
const SIGNS_OF_NO_PROGRAM: [&str; 5] =
    ["No such file", "NotFound", "not found", "not find", "ENOENT"];
/// What a failure's output has if Git may be its cause.
const SIGNS_OF_GIT: [&str; 4] = ["fatal: ", "git ", "HEAD", "custom build command"];
/// What code has that needs Git's tags or ancestors.
const NEEDS_HISTORY: [&str; 4] = ["\"describe\"", "git describe", "\"rev-list\"", "git rev-list"];
/// What code has that needs a branch.
const NEEDS_BRANCH: [&str; 5] =
    ["refs/heads", "\"ref: ", "symbolic-ref", "--abbrev-ref", "--show-current"];

/// A way in which the worker's source or environment differs from the user's. `Display` names it,
/// and says how to remove it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Difference {
    /// A variable that is set here was not sent.
    Variable {
        /// Its name.
        name: String,
        /// The file or tool that names it.
        reader: String,
    },
    /// These files have CRLF here and LF on the worker. There is at least one.
    LineEndings(Vec<String>),
    /// This ignored path was not sent.
    Ignored(String),
    /// This empty folder was not sent.
    EmptyFolder(String),
    /// This program is on the user's `PATH`, and not on the background worker's.
    Program(String),
    /// This file or tool asks Git for tags or ancestors, which were not sent.
    History(String),
    /// This file asks Git for the branch, and the worker has none.
    Branch(String),
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Variable { name, reader } => write!(
                f,
                "{name} is set here and {reader} names it, but it was not sent; add `env = [{name:?}]` \
                 to toki.toml, or `local-env = [{name:?}]` to leave it behind"
            ),
            Self::LineEndings(files) => {
                let first = files.first().map_or("", String::as_str);
                let others = if files.len() > 1 {
                    format!(" and {} more", files.len() - 1)
                } else {
                    String::new()
                };
                write!(
                    f,
                    "the line endings of {first:?}{others} are CRLF here, but Git stores LF, which the \
                     worker got; add `verbatim = [{first:?}]`, or a wider pattern, to toki.toml"
                )
            }
            Self::Ignored(path) => write!(
                f,
                "{path:?} was not sent, since Git ignores it; if the command needs it, add \
                 `include = [{path:?}]` to toki.toml"
            ),
            Self::EmptyFolder(path) => write!(
                f,
                "{path:?} was not sent, since Git records no empty folder; if the command needs it, \
                 put a file such as .gitkeep in it"
            ),
            Self::Program(name) => write!(
                f,
                "{name:?} is on this shell's PATH but not on the background worker's; after \
                 `toki down`, the worker starts again with this shell's"
            ),
            Self::History(reader) => write!(
                f,
                "{reader} may ask Git for tags or earlier commits, which were not sent; add \
                 `history = true` to toki.toml"
            ),
            Self::Branch(file) => write!(
                f,
                "{file} may ask Git for the branch, but the worker's HEAD is detached; let it accept \
                 that, or give it the name with --env"
            ),
        }
    }
}

/// The search for one run's differences.
pub(crate) struct Search<'a> {
    pub(crate) source: &'a LocalSource,
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) command: &'a Command,
    /// For the background worker: the file that has its `PATH`, and the user's own `PATH`.
    pub(crate) search_paths: Option<&'a (PathBuf, String)>,
}

impl Search<'_> {
    /// Returns the differences that can turn a failure into a pass. `unsent` names the variables
    /// that were left behind.
    pub(crate) fn of_any_run(&self, unsent: &[String]) -> Vec<Difference> {
        self.named_variables(unsent).into_iter().chain(self.converted_data()).collect()
    }

    /// Returns the further differences that may be why a run of the working tree has failed. Its
    /// builds looked for the `absent` paths.
    pub(crate) fn of_failure(
        &self,
        summary: &Summary,
        absent: &[RelativePath],
    ) -> Result<Vec<Difference>> {
        let findings = &summary.result.findings;
        let failures = findings.failures.iter().map(|failure| failure.output.as_str());
        let messages = findings.diagnostics.iter().map(|diagnostic| diagnostic.message.as_str());
        let output = Vec::from_iter(failures.chain(messages)).join("\n");

        let mut found = self.lacking_paths(&output, absent)?;
        found.extend(self.lacking_programs(&output)?);
        let is_suspect = |reader: &String| {
            output.contains(reader) || SIGNS_OF_GIT.iter().any(|sign| output.contains(sign))
        };
        if !self.source.config.history && self.snapshot.source().commit.is_some() {
            let reader = self.snapshot.file_with(&NEEDS_HISTORY)?;
            let reader = reader.or_else(|| self.tools().reader_of_history().map(str::to_owned));
            found.extend(reader.filter(is_suspect).map(Difference::History));
        }
        if self.source.checkout.branch().is_some() {
            let reader = self.snapshot.file_with(&NEEDS_BRANCH)?;
            found.extend(reader.filter(is_suspect).map(Difference::Branch));
        }
        // Cargo checks a vendored file's bytes, whatever its kind.
        if output.contains("checksum") {
            let mut files = self.snapshot.converted_files()?;
            files.retain(|path| output.contains(file_name(path)));
            found.extend((!files.is_empty()).then_some(Difference::LineEndings(files)));
        }
        Ok(found)
    }

    /// Returns those of the `unsent` variables that the code or a tool names.
    fn named_variables(&self, unsent: &[String]) -> Vec<Difference> {
        if unsent.is_empty() {
            return Vec::new();
        }
        let (tools, named) =
            (self.tools(), self.snapshot.variables_named(unsent).unwrap_or_default());
        let variable = |name: &String| {
            let file = named.iter().find(|(named, _)| named == name).map(|(_, file)| file.as_str());
            let reader = file.or_else(|| tools.reader_of(name))?.to_owned();
            Some(Difference::Variable { name: name.clone(), reader })
        };
        unsent.iter().filter_map(variable).collect()
    }

    /// Returns the ignored paths and empty folders that a build looked for, or that the output, a
    /// tool or the code names.
    fn lacking_paths(&self, output: &str, absent: &[RelativePath]) -> Result<Vec<Difference>> {
        let LeftOut { mut ignored, empty_folders } = self.snapshot.left_out()?;
        ignored.retain(|path| !is_output(path));
        let names = empty_folders.iter().chain(&ignored).map(|path| file_name(path));
        let in_code = self.snapshot.paths_named(&names.take(MAX_SEARCHED).collect())?;

        let tools = self.tools();
        let root = self.source.checkout.root();
        let only_here = absent.iter().map(|it| Path::new(it.as_str()));
        let only_here = Vec::from_iter(only_here.filter(|path| root.join(path).exists()));
        let is_evident = |path: &str| {
            only_here.iter().any(|sought| sought.starts_with(path))
                || has_path(output, file_name(path))
                || tools.reads(file_name(path))
        };
        let empty = empty_folders.iter().map(|it| (it, Difference::EmptyFolder(it.clone())));
        let all = empty.chain(ignored.iter().map(|it| (it, Difference::Ignored(it.clone()))));
        let (evident, others): (Vec<_>, Vec<_>) = all.partition(|it| is_evident(it.0));
        let others = others.into_iter().filter(|it| in_code.contains(file_name(it.0)));
        Ok(evident.into_iter().chain(others).take(MAX_PATHS).map(|it| it.1).collect())
    }

    /// Returns the programs that only the user has, and that the command, the output or the code starts.
    fn lacking_programs(&self, output: &str) -> Result<Vec<Difference>> {
        let Some((file, own)) = self.search_paths else { return Ok(Vec::new()) };
        let lacking = std::fs::read_to_string(file).map(|workers| programs::only_on(own, &workers));
        let lacking = lacking.unwrap_or_default();
        let is_not_found = SIGNS_OF_NO_PROGRAM.iter().any(|sign| output.contains(sign));
        let searched = lacking.iter().map(String::as_str).filter(|_| is_not_found);
        let in_code = self.snapshot.paths_named(&searched.take(MAX_SEARCHED).collect())?;
        let subcommand = self.command.name().replace(' ', "-");
        let is_needed = |name: &&String| {
            **name == subcommand
                || is_not_found && (in_code.contains(name.as_str()) || has_path(output, name))
        };
        Ok(lacking
            .iter()
            .filter(is_needed)
            .take(MAX_PATHS)
            .cloned()
            .map(Difference::Program)
            .collect())
    }

    /// Returns the converted files that are not code, and that the code names, or whose folder it does.
    fn converted_data(&self) -> Option<Difference> {
        let is_code = |path: &String| {
            let extension = Path::new(path).extension().unwrap_or_default();
            file_name(path).starts_with(".git") || ANY_LINE_ENDING.iter().any(|it| extension == *it)
        };
        let mut files = self.snapshot.converted_files().ok()?;
        files.retain(|path| !is_code(path));
        // Folders come first, since there are fewer.
        let folders = BTreeSet::from_iter(files.iter().filter_map(|it| it.rsplit('/').nth(1)));
        let names = folders.into_iter().chain(files.iter().map(|path| file_name(path)));
        let named = self.snapshot.paths_named(&names.take(MAX_SEARCHED).collect()).ok()?;
        let is_named = |path: &&String| path.rsplit('/').take(2).any(|name| named.contains(name));
        let files = Vec::from_iter(files.iter().filter(is_named).cloned());
        (!files.is_empty()).then_some(Difference::LineEndings(files))
    }

    fn tools(&self) -> Tools {
        let checkout = &self.source.checkout;
        Tools::of(self.command.toolchain_program().as_str(), checkout.root(), checkout.directory())
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Whether an ignored path is one that builds and tests write, and do not read.
fn is_output(path: &str) -> bool {
    ["target", "wip"].contains(&file_name(path)) || path.ends_with(".new")
}

/// Whether output has this name as part of a path, or in quotes.
fn has_path(output: &str, name: &str) -> bool {
    let is_in_name = |c: char| c.is_alphanumeric() || "_-".contains(c);
    output.match_indices(name).any(|(at, _)| {
        let (before, after) = (&output[..at], &output[at + name.len()..]);
        let is_marked = before.ends_with(['/', '\\', '"', '\'', '`'])
            || name.contains('.') && !before.ends_with(is_in_name);
        is_marked && !after.starts_with(is_in_name)
    })
}

#[test]
fn output_names_a_path_only_as_a_whole_name_that_is_no_plain_word() {
    for output in ["cannot read /w/data: gone", "no `data` here", "\"data/a.bin\""] {
        assert!(has_path(output, "data"), "{output}");
    }
    for output in ["the data is wrong", "/w/database", "/w/metadata"] {
        assert!(!has_path(output, "data"), "{output}");
    }
    assert!(has_path("failed to load .env", ".env") && !has_path("process.env", ".env"));
}
