//! Keeps a Cargo command's code inside its source.
//!
//! On a worker that shares the client's disk a path that leaves the source would work, and the
//! receipt would then name a source that was not the one tested.

use std::path::{Path, PathBuf};

use toki_model::{Code, Problem, RelativePath, Result};

use super::{Invocation, cargo::base_of};
use crate::{
    outside::{Reach, outside_paths},
    paths::{normalize, physical},
};

impl Invocation {
    /// Returns the folders to send with the repository at `root`, as [`outside_paths`] does, but for
    /// this command's manifest and configuration. It refuses a path that sending cannot bring along.
    pub fn outside_paths(&self, root: &Path) -> Result<Vec<PathBuf>> {
        let Some(cargo) = self.cargo() else { return outside_paths(root, self.start()) };
        let outside = Vec::from_iter(Reach::of(cargo, root)?.outside);
        let sent = outside.iter().map(PathBuf::as_path).chain([root]);
        self.check_arguments(&Vec::from_iter(sent.filter_map(physical)))?;
        Ok(outside)
    }

    /// Refuses a Cargo command that would take code from outside `source`, the folder on a worker
    /// that holds the repository and all that was sent with it.
    pub fn check_confined_to(&self, source: &Path) -> Result<()> {
        let Some(cargo) = self.cargo() else { return Ok(()) };
        // Admission saw the arguments before their aliases were expanded.
        self.command().check_inputs(&RelativePath::root())?;
        let real_source = Vec::from_iter(physical(source));
        self.check_arguments(&real_source)?;
        let Reach { outside, unresolved } = Reach::of(cargo, source)?;
        let mut paths = outside.iter().chain(&unresolved).filter_map(|it| physical(it));
        match paths.find(|path| !is_within(path, &real_source)) {
            Some(path) => Err(Problem::new(
                Code::SourceUnavailable,
                format!("Cargo would read {}, which is not part of the source", path.display()),
                "make the path that leads there relative, and send what it names too",
            )),
            None => Ok(()),
        }
    }

    /// Refuses an option whose path leads to none of the physical folders in `source`.
    fn check_arguments(&self, source: &[PathBuf]) -> Result<()> {
        let Some(cargo) = self.cargo() else { return Ok(()) };
        for option in cargo.args().options() {
            let Some(value) = option.possible_input_path() else { continue };
            let path = base_of(option, self.start(), cargo.directory()).join(value);
            // Cargo removes `..` from some paths before it follows links, and from others after.
            let readings = [normalize(&path), path];
            let leaves = readings.iter().any(|path| {
                // A missing input is Cargo's to report, but an unknown option may name an output.
                let depth = if option.spec.is_some() { 1 } else { usize::MAX };
                let existing = path.ancestors().take(depth).find_map(physical);
                existing.is_some_and(|path| !is_within(&path, source))
            });
            if leaves {
                return Err(Problem::new(
                    Code::SourceUnavailable,
                    format!(
                        "{} names {value:?}, which is outside the source",
                        option.spelling.escape_debug()
                    ),
                    "give a relative path that stays inside the repository",
                ));
            }
        }
        Ok(())
    }
}

fn is_within(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}
