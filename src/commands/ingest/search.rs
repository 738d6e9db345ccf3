//! Finds the JUnit reports in a folder.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use toki_model::{Code, IoContext, Problem, Result};

/// The `*.xml` files at any depth of a folder, sorted by name.
#[derive(Default)]
pub(super) struct FoundFiles {
    /// The reports, whole or not, and the errors of the search.
    pub(super) reports: Vec<Result<PathBuf>>,
    /// The XML files of other kinds, each with the name of its root element.
    pub(super) others: Vec<(PathBuf, String)>,
}

impl FoundFiles {
    /// Searches a folder. It is an error if that has no report.
    pub(super) fn below(folder: &Path) -> Self {
        let mut found = Self::default();
        found.search(folder);
        if found.reports.is_empty() {
            let message = format!("{} contains no JUnit report named *.xml", folder.display());
            let hint = "check where the runner writes its reports";
            found.reports.push(Err(Problem::new(Code::NotFound, message, hint)));
        }
        found
    }

    fn search(&mut self, folder: &Path) {
        let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let mut entries = match entries.at("read", folder) {
            Ok(entries) => entries,
            Err(problem) => return self.reports.push(Err(problem)),
        };
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries {
            let path = entry.path();
            // Symbolic links to folders are not followed, because they can form a cycle.
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                self.search(&path);
            } else if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("xml")) {
                match other_root(&path) {
                    Some(root) => self.others.push((path, root)),
                    None => self.reports.push(Ok(path)),
                }
            }
        }
    }
}

/// Returns the root element of a file that is XML of another kind.
fn other_root(path: &Path) -> Option<String> {
    // A pipe can be read only once.
    if !path.is_file() {
        return None;
    }
    toki_junit::other_root(fs::File::open(path).ok()?)
}
