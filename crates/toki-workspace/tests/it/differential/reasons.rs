//! Which packages have a reason to be compiled.
//!
//! A reason is a change to something that Cargo, rustc or the package's own build looks at, a
//! build that did not finish, or spoilt output. Whatever uses such a package has a reason too.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{expectation::Expectation, project::PACKAGES, reader::Lookup};

/// For each package, the state of all that its build looks at.
pub(super) type Inputs = BTreeMap<&'static str, Vec<String>>;

/// `commit` stands for the state of `.git`.
pub(super) fn inputs(expectation: &Expectation, root: &Path, commit: &str) -> Inputs {
    let states = PACKAGES.iter().map(|package| {
        let manifest = fs::read_to_string(root.join(package.folder).join("Cargo.toml")).unwrap();
        let meaning = manifest.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        let states = expectation.lookups[package.name].iter().map(|lookup| match lookup {
            Lookup::Path(path) => state(root, path),
            Lookup::Listing(path) => {
                format!("{} {:?}", state(root, path), listing(&root.join(path)))
            }
            Lookup::Commit => commit.to_owned(),
        });
        // A new version may replace any unit, and `base` has a side output that must go with its own.
        let versions = PACKAGES.iter().filter(|_| package.name == "base").map(|other| {
            let manifest = fs::read_to_string(root.join(other.folder).join("Cargo.toml")).unwrap();
            manifest.lines().filter(|line| line.starts_with("version")).collect()
        });
        (package.name, meaning.map(str::to_owned).chain(states).chain(versions).collect())
    });
    states.collect()
}

/// Describes every folder and link on the way to a path, and what is at its end.
fn state(root: &Path, path: &str) -> String {
    let mut rest: VecDeque<_> = Path::new(path).iter().map(ToOwned::to_owned).collect();
    let (mut here, mut state) = (root.to_owned(), String::new());
    while let Some(name) = rest.pop_front() {
        here.push(&name);
        let Ok(metadata) = here.symlink_metadata() else { break };
        state += &format!("/{}", name.display());
        if metadata.is_symlink() {
            let target = fs::read_link(&here).unwrap();
            state += &format!(" -> {target:?}");
            rest = target.iter().map(ToOwned::to_owned).chain(rest).collect();
            here.pop();
        } else if metadata.is_file() {
            let text = fs::read_to_string(&here).unwrap();
            return format!("{state} {:o} {text}", metadata.mode() & 0o100);
        }
    }
    state
}

fn listing(folder: &Path) -> BTreeSet<(String, bool, bool)> {
    let entries = fs::read_dir(folder).into_iter().flatten().map(|entry| {
        let entry = entry.unwrap();
        let kind = entry.file_type().unwrap();
        (entry.file_name().into_string().unwrap(), kind.is_dir(), kind.is_symlink())
    });
    entries.collect()
}

/// The reasons that one workspace has gathered since its last successful build.
#[derive(Default)]
pub(super) struct Reasons {
    inputs: Inputs,
    /// The path at which builds saw the workspace.
    path: PathBuf,
    packages: BTreeSet<&'static str>,
}

impl Reasons {
    /// Notes that the workspace has, or had for a while, these inputs.
    pub(super) fn see(&mut self, inputs: &Inputs) {
        let changed = inputs.iter().filter(|(name, now)| self.inputs.get(*name) != Some(now));
        self.packages.extend(changed.map(|(name, _)| name));
        self.inputs.clone_from(inputs);
    }

    /// Notes the path at which the next build sees the workspace.
    pub(super) fn see_path(&mut self, path: &Path) {
        if self.path != path {
            self.packages.extend(PACKAGES.iter().map(|package| package.name));
            self.path = path.into();
        }
    }

    pub(super) fn add(&mut self, packages: &[&'static str]) {
        self.packages.extend(packages);
    }

    pub(super) fn clear(&mut self) {
        self.packages.clear();
    }

    /// The packages that may be compiled. Unless builds are observed, only plain ones need a reason.
    pub(super) fn allowed(&self, is_observed: bool) -> BTreeSet<&'static str> {
        let mut allowed = self.packages.clone();
        for package in &PACKAGES {
            let is_suspect = !is_observed && !package.is_plain;
            if is_suspect || package.uses.iter().any(|used| allowed.contains(used)) {
                allowed.insert(package.name);
            }
        }
        allowed
    }
}
