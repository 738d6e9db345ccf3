//! Lists the packages of this repository and their dependencies.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use toml::{Table, Value};

/// A package of this repository, as its manifest describes it.
pub(crate) struct Package {
    pub(crate) name: String,
    pub(crate) folder: PathBuf,
    pub(crate) is_published: bool,
    /// Its direct dependencies on every platform, without those of tests.
    pub(crate) dependencies: BTreeSet<String>,
    /// Its `lib.rs`, or its `main.rs` if it has no library.
    pub(crate) root_file: PathBuf,
}

/// Returns the folder of the root manifest.
pub(crate) fn repository_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate is in `crates`")
}

impl Package {
    /// Reads the root package and every package in `crates`.
    pub(crate) fn all() -> Vec<Self> {
        let root = repository_root();
        let members = fs::read_dir(root.join("crates")).unwrap().map(|entry| entry.unwrap().path());
        let folders = members.filter(|folder| folder.join("Cargo.toml").exists());
        folders.chain([root.to_owned()]).map(|folder| Self::read(&folder)).collect()
    }

    fn read(folder: &Path) -> Self {
        let manifest: Table =
            fs::read_to_string(folder.join("Cargo.toml")).unwrap().parse().unwrap();
        let platforms = manifest.get("target").and_then(Value::as_table).into_iter().flatten();
        let dependencies = (platforms.map(|(_, platform)| platform.get("dependencies")))
            .chain([manifest.get("dependencies")])
            .filter_map(|table| table?.as_table())
            .flat_map(|table| table.keys().cloned())
            .collect();
        let library = folder.join("src/lib.rs");
        Self {
            name: manifest["package"]["name"].as_str().unwrap().to_owned(),
            folder: folder.to_owned(),
            is_published: manifest["package"].get("publish") != Some(&Value::Boolean(false)),
            dependencies,
            root_file: if library.exists() { library } else { folder.join("src/main.rs") },
        }
    }
}
