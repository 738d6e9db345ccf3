//! Finds the units whose files name the path at which they were built.

use std::{fs, path::Path};

use memchr::memmem::Finder;
use toki_cargo::Unit;
use toki_model::Result;
use walkdir::{DirEntry, WalkDir};

use crate::output::{BuildOutput, Products};

/// A search of units' files for an earlier path of their workspace.
pub(super) struct PathSearch {
    /// Finds the name of the slot, which is in the path however its separators are written.
    finder: Finder<'static>,
    products: Products,
}

impl PathSearch {
    pub(super) fn new(base: &Path, output: &BuildOutput) -> Result<Self> {
        let slot = base.parent().and_then(Path::file_name).unwrap_or_default();
        let finder = Finder::new(slot.as_encoded_bytes()).into_owned();
        Ok(Self { finder, products: Products::of(output)? })
    }

    /// Whether one of the unit's files has the path in it, or cannot be read.
    pub(super) fn is_named_by(&self, unit: &Unit) -> bool {
        let products = self.products.of_unit(unit).iter().map(|path| path.as_path());
        let own = unit.folders().into_iter().filter(|folder| folder.exists()).chain(products);
        let out_dir = unit.out_dir();
        own.flat_map(|path| WalkDir::new(path).follow_root_links(false)).any(|entry| {
            let Ok(entry) = entry else { return true };
            let is_generated = out_dir.as_ref().is_some_and(|it| entry.path().starts_with(it));
            self.is_in(&entry, is_generated).unwrap_or(true)
        })
    }

    fn is_in(&self, entry: &DirEntry, is_generated: bool) -> Option<bool> {
        let (path, kind) = (entry.path(), entry.file_type());
        let has_path = |bytes: &[u8]| self.finder.find(bytes).is_some();
        if kind.is_symlink() {
            return Some(has_path(fs::read_link(path).ok()?.as_os_str().as_encoded_bytes()));
        }
        // In this file Cargo notes a script's `OUT_DIR`, so as to notice that it has moved.
        if !kind.is_file() || !is_generated && path.ends_with("root-output") {
            return Some(false);
        }
        let bytes = fs::read(path).ok()?;
        // rustc's dep-info names its own outputs, and nothing reads it again.
        if !is_generated && path.extension().is_some_and(|extension| extension == "d") {
            let mut lines = bytes.split(|byte| *byte == b'\n');
            return Some(lines.any(|line| line.starts_with(b"# env-dep:") && has_path(line)));
        }
        Some(has_path(&bytes))
    }
}
