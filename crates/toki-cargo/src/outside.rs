//! Finds the folders outside a repository that its build reaches.

use std::{
    collections::BTreeSet,
    fs,
    path::{Component, Path, PathBuf},
};

use toki_model::{Code, Environment, Problem, Result};

use crate::{
    CargoWorkspace, Config, Manifest,
    document::{items, normalize, values},
};

/// The folders outside the repository at `root` that Cargo reads when it starts in `cwd`: path
/// dependencies, `[patch]` and `paths` entries, and the workspaces that those belong to. The list
/// holds `root` itself if some path depends on the names of the folders that lead to it.
///
/// What Cargo cannot read either is passed over, so that Cargo is the one to report it.
pub fn outside_paths(root: &Path, cwd: &Path) -> Result<Vec<PathBuf>> {
    outside_paths_of_command(root, cwd, &[])
}

/// As [`outside_paths`], heeding `--manifest-path` and `--config` among Cargo's arguments.
pub fn outside_paths_of_command(root: &Path, cwd: &Path, args: &[String]) -> Result<Vec<PathBuf>> {
    let Ok(Some(workspace)) = CargoWorkspace::of_command(cwd, args) else { return Ok(Vec::new()) };
    let mut search = Search { root, outside: BTreeSet::new(), pending: Vec::new() };
    let top = workspace.root().folder();
    search.note(top);
    let members = workspace.members().unwrap_or_default();
    search.pending.extend(members.iter().map(|member| member.folder().to_owned()));
    for path in as_written(top).iter().flat_map(Manifest::shared_paths) {
        search.follow(top, &path, &top.join(Manifest::FILE_NAME))?;
    }
    if let Ok(config) = Config::load(cwd, &Environment::default(), args) {
        search.follow_config(&config)?;
    }
    let mut seen = BTreeSet::new();
    while let Some(folder) = search.pending.pop() {
        if seen.insert(folder.clone()) {
            search.visit(&folder)?;
        }
    }
    Ok(search.outside.into_iter().collect())
}

struct Search<'a> {
    root: &'a Path,
    outside: BTreeSet<PathBuf>,
    /// Packages whose dependencies are still to be followed.
    pending: Vec<PathBuf>,
}

impl Search<'_> {
    fn note(&mut self, folder: &Path) {
        if !folder.starts_with(self.root) {
            self.outside.insert(folder.to_owned());
        }
    }

    fn visit(&mut self, folder: &Path) -> Result<()> {
        self.note(folder);
        let Some(manifest) = as_written(folder) else { return Ok(()) };
        let file = folder.join(Manifest::FILE_NAME);
        for path in manifest.path_dependencies() {
            self.follow(folder, &path, &file)?;
        }
        // Only outside can a package inherit from a workspace that is not sent already.
        if !folder.starts_with(self.root)
            && let Ok(workspace) = Manifest::read(folder).and_then(CargoWorkspace::of_package)
            && let top = workspace.root().folder()
            && let Some(shared) = as_written(top)
        {
            self.note(top);
            for path in manifest.inherited_path_dependencies(&shared) {
                self.follow(top, &path, &top.join(Manifest::FILE_NAME))?;
            }
        }
        Ok(())
    }

    /// Configuration above the repository belongs to this machine, and does not travel.
    fn follow_config(&mut self, config: &Config) -> Result<()> {
        for key in ["patch", "paths"] {
            for setting in config.definitions(&[key]) {
                if !setting.base.starts_with(self.root) {
                    continue;
                }
                let patches = values(Some(&setting.value)).flat_map(|source| values(Some(source)));
                let paths = patches.filter_map(|patch| patch.get("path"));
                let paths = paths.chain(items(Some(&setting.value))).filter_map(|it| it.as_str());
                for path in paths {
                    let origin = setting.base.join(".cargo");
                    self.follow(&setting.base, Path::new(path), &origin)?;
                }
            }
        }
        Ok(())
    }

    /// Follows a path that `origin` gives from the folder `from`.
    fn follow(&mut self, from: &Path, path: &Path, origin: &Path) -> Result<()> {
        let folder = normalize(&from.join(path));
        if !folder.is_dir() {
            return Ok(());
        }
        if path.has_root() {
            return Err(absolute(path, origin));
        }
        let mut step = from.to_owned();
        for part in normalize(path).components() {
            step = normalize(&step.join(part));
            if part != Component::ParentDir && self.root.starts_with(&step) {
                self.outside.insert(self.root.to_owned());
            }
        }
        // A link in the repository is sent as a link, so what it leads to must be sent too.
        let inside = folder.ancestors().take_while(|above| above.starts_with(self.root));
        if let Some((link, target)) =
            inside.filter_map(|it| Some((it, it.read_link().ok()?))).last()
            && let (Some(parent), Ok(rest)) = (link.parent(), folder.strip_prefix(link))
        {
            self.follow(parent, &target.join(rest), link)?;
        }
        self.pending.push(folder);
        Ok(())
    }
}

/// The manifest in `folder`, with its paths left relative or absolute as it gives them.
fn as_written(folder: &Path) -> Option<Manifest> {
    Manifest::parse(Path::new(""), &fs::read_to_string(folder.join(Manifest::FILE_NAME)).ok()?).ok()
}

fn absolute(path: &Path, origin: &Path) -> Problem {
    Problem::new(
        Code::SourceUnavailable,
        format!(
            "{} names the absolute path {}, which a worker would look for on its own disk",
            origin.display(),
            path.display()
        ),
        "make the path relative, and Toki sends that folder too",
    )
}
