//! Finds the folders outside a repository from which its build takes code.

use std::{
    collections::BTreeSet,
    path::{Component, Path, PathBuf},
};

use toki_cargo_args::CargoArgs;
use toki_model::{Code, Environment, Problem, Result};
use toml::Value;

use crate::{
    CargoInvocation, CargoWorkspace, Config, Manifest, Origin, Setting, StartingPoint,
    config::Include,
    document::{items, values},
    paths::normalize,
};

/// Returns the folders outside the repository at `root` that Cargo reads when it starts in `cwd`
/// with no options: path dependencies, `[patch]` and `paths` entries, vendored sources, and the
/// workspaces that those belong to. The list holds `root` itself if some path depends on the names
/// of the folders that lead to it.
///
/// What Cargo cannot read either is skipped, so that Cargo is the one to report it.
pub fn outside_paths(root: &Path, cwd: &Path) -> Result<Vec<PathBuf>> {
    let none = &Environment::default();
    let start = StartingPoint { directory: cwd, environment: none, declared: none };
    let cargo = CargoInvocation::resolve(CargoArgs::parse([]), start, None);
    Ok(Vec::from_iter(Reach::of(&cargo, root)?.outside))
}

/// The local folders and files from which a Cargo command takes code.
#[derive(Default)]
pub(crate) struct Reach {
    /// Those outside the root, as [`outside_paths`] describes them.
    pub(crate) outside: BTreeSet<PathBuf>,
    /// Paths that may lead outside the root although they are written inside it: the folders behind a
    /// symbolic link, and the single files that manifests and configuration name.
    pub(crate) unresolved: BTreeSet<PathBuf>,
}

impl Reach {
    /// Follows every path in the manifests and in the configuration that travels with `root`. It
    /// refuses an absolute one.
    pub(crate) fn of(cargo: &CargoInvocation, root: &Path) -> Result<Self> {
        let others = cargo.other_possible_workspaces();
        let workspaces: Vec<_> = cargo.workspace().into_iter().chain(&others).collect();
        let mut search =
            Search { root, reach: Self::default(), seen: BTreeSet::new(), pending: Vec::new() };
        for workspace in &workspaces {
            search.add_workspace(workspace)?;
        }
        if let Some(config) = cargo.config().ok().filter(|_| !workspaces.is_empty()) {
            search.follow_config(config)?;
        }
        while let Some(manifest) = search.pending.pop() {
            search.visit(&manifest)?;
        }
        Ok(search.reach)
    }
}

/// A walk over path dependencies.
struct Search<'a> {
    root: &'a Path,
    reach: Reach,
    /// The folder of every package found so far.
    seen: BTreeSet<PathBuf>,
    /// The packages outside the workspace whose dependencies are still to be followed.
    pending: Vec<Manifest>,
}

impl Search<'_> {
    fn record_if_outside(&mut self, folder: &Path) {
        if !folder.starts_with(self.root) {
            self.reach.outside.insert(folder.to_owned());
        }
    }

    /// Records a package's folder, and returns whether it is new.
    fn record_package(&mut self, folder: &Path) -> bool {
        self.record_if_outside(folder);
        self.seen.insert(folder.to_owned())
    }

    fn add_workspace(&mut self, workspace: &CargoWorkspace) -> Result<()> {
        self.record_if_outside(workspace.root().folder());
        let mut members = workspace.members().unwrap_or_default();
        members.retain(|member| self.record_package(member.folder()));
        for member in &members {
            self.follow_link(member.folder())?;
            self.follow_package(member)?;
        }
        self.follow_all(workspace.root(), workspace.root().shared_paths())
    }

    fn visit(&mut self, manifest: &Manifest) -> Result<()> {
        self.follow_package(manifest)?;
        // The root of its own workspace may have to be sent too, and may name further paths.
        if (!manifest.folder().starts_with(self.root) || manifest.inherits_dependencies())
            && let Ok(workspace) = CargoWorkspace::of_package(manifest.clone())
        {
            let shared = workspace.root();
            self.record_if_outside(shared.folder());
            self.follow_all(shared, manifest.inherited_path_dependencies(shared))?;
        }
        Ok(())
    }

    /// Follows the paths in the configuration that travels with the root.
    fn follow_config(&mut self, config: &Config) -> Result<()> {
        let root = self.root;
        let definitions =
            |key| config.definitions(&[key]).into_iter().filter(|it| it.origin.travels_with(root));
        for key in ["patch", "paths", "source"] {
            for Setting { value, base, origin } in definitions(key) {
                for path in folders_named_by(key, &value) {
                    self.follow(&base, Path::new(path), &describe(&origin))?;
                }
            }
        }
        for Include { base, path, origin } in config.includes() {
            if origin.travels_with(root) {
                self.record_file(base, path, &describe(origin))?;
            }
        }
        Ok(())
    }

    /// Follows a package's path dependencies, and records the files that it names.
    fn follow_package(&mut self, manifest: &Manifest) -> Result<()> {
        for path in manifest.declared_files() {
            self.record_file(manifest.folder(), path, &file_of(manifest))?;
        }
        self.follow_all(manifest, manifest.path_dependencies())
    }

    /// Follows paths that `manifest` gives.
    fn follow_all(&mut self, manifest: &Manifest, paths: Vec<&Path>) -> Result<()> {
        let named_by = file_of(manifest);
        paths.into_iter().try_for_each(|path| self.follow(manifest.folder(), path, &named_by))
    }

    /// Records a file whose path starts from the folder `from`. `named_by` says where it is written.
    fn record_file(&mut self, from: &Path, path: &Path, named_by: &str) -> Result<()> {
        if path.has_root() && path.is_file() {
            return Err(absolute_path_problem(path, named_by));
        }
        self.reach.unresolved.insert(from.join(path));
        Ok(())
    }

    /// Follows the first symbolic link on the way from the root to `folder`, if there is one. It is
    /// sent as a link, so what it leads to must be sent too.
    fn follow_link(&mut self, folder: &Path) -> Result<()> {
        let inside = folder.ancestors().take_while(|above| above.starts_with(self.root));
        if let Some((link, target)) =
            inside.filter_map(|it| Some((it, it.read_link().ok()?))).last()
            && let (Some(parent), Ok(rest)) = (link.parent(), folder.strip_prefix(link))
        {
            self.reach.unresolved.insert(folder.to_owned());
            self.follow(parent, &target.join(rest), &link.display().to_string())?;
        }
        Ok(())
    }

    /// Follows a path that starts from the folder `from`. `named_by` says where it is written.
    fn follow(&mut self, from: &Path, path: &Path, named_by: &str) -> Result<()> {
        let folder = normalize(&from.join(path));
        if !folder.is_dir() {
            return Ok(());
        }
        if path.has_root() {
            return Err(absolute_path_problem(path, named_by));
        }
        let mut step = from.to_owned();
        for part in normalize(path).components() {
            step = normalize(&step.join(part));
            if part != Component::ParentDir && self.root.starts_with(&step) {
                self.reach.outside.insert(self.root.to_owned());
            }
        }
        self.follow_link(&folder)?;
        if self.record_package(&folder) {
            self.pending.extend(Manifest::read(&folder));
        }
        Ok(())
    }
}

/// Returns the folders that the configuration's top-level `key` names, given its value.
fn folders_named_by<'a>(key: &str, value: &'a Value) -> Vec<&'a str> {
    let entries = values(Some(value));
    let paths: Vec<_> = match key {
        "patch" => {
            entries.flat_map(|it| values(Some(it))).filter_map(|it| it.get("path")).collect()
        }
        "source" => {
            entries.filter_map(|it| it.get("directory").or(it.get("local-registry"))).collect()
        }
        _ => items(Some(value)).collect(),
    };
    paths.into_iter().filter_map(Value::as_str).collect()
}

/// Says, for an error message, where a setting is written.
fn describe(origin: &Origin) -> String {
    match origin {
        Origin::Folder(folder) => folder.join(".cargo").display().to_string(),
        _ => "a `--config` argument".to_owned(),
    }
}

fn file_of(manifest: &Manifest) -> String {
    manifest.folder().join(Manifest::FILE_NAME).display().to_string()
}

fn absolute_path_problem(path: &Path, named_by: &str) -> Problem {
    Problem::new(
        Code::SourceUnavailable,
        format!(
            "{named_by} names the absolute path {}, which a worker would look for on its own disk",
            path.display()
        ),
        if path.is_dir() {
            "make the path relative, and Toki sends that folder too"
        } else {
            "move the file into the repository, and make the path relative"
        },
    )
}
