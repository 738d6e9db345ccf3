//! Writes a Git source into a workspace, with the fixed settings of `git-checkout/v1`.

mod index;
mod layout;
mod metadata;
mod names;
mod update;

use std::{
    collections::{BTreeMap, HashSet},
    ffi::OsString,
    fs,
    io::Write,
    path::{self, Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use toki_model::{
    CHECKOUT_CONFIGURATION, Code, Digest, Digester, IoContext, ObjectId, PlacedSource, Problem,
    Result, SourceId,
};

use self::layout::Layer;
pub(crate) use self::{layout::Layout, names::FileSystem};
use crate::{
    Entry, Kind, Tree, git,
    listing::{self, TreeItem, from_native, to_native},
    object_database::ObjectDatabase,
};

/// A [`Tree`] whose files are Git objects in the worker's store.
pub(crate) struct GitTree {
    objects: ObjectDatabase,
    layout: Arc<Layout>,
    /// When the tree was opened. While this is held, the store does not evict the tree's packs.
    _opened: Arc<SystemTime>,
}

impl GitTree {
    pub(crate) fn new(
        objects: ObjectDatabase,
        layout: Arc<Layout>,
        opened: Arc<SystemTime>,
    ) -> Self {
        Self { objects, layout, _opened: opened }
    }

    /// Has Git write the `wanted` items of a layer, from an index of only those and the attributes
    /// files.
    fn check_out(&self, base: &Path, layer: &Layer, wanted: &[&TreeItem]) -> Result<()> {
        let folder = self.objects.temporary()?;
        let (index, empty) = (folder.path().join("index"), folder.path().join("empty"));
        let attributes = layer.items.iter().filter(|item| layout::is_attributes_file(item));
        let items: BTreeMap<_, _> =
            wanted.iter().copied().chain(attributes).map(|item| (&item.path, item)).collect();
        let records = items.into_values().map(index::IndexEntry::unwritten);
        fs::write(&index, index::encode(self.objects.format, records)).at("write", &index)?;
        // With an empty working tree, Git reads attributes from the index and not from a stale
        // file.
        fs::create_dir(&empty).at("create", &empty)?;
        let mut prefix = OsString::from("--prefix=");
        prefix.push(path::absolute(base).at("find", base)?.join(to_native(&layer.folder)));
        prefix.push("/");
        (self.objects.git_with(layer.conversion).work_tree(&empty).index(&index))
            .call("checkout-index -z --stdin")
            .arg(prefix)
            .input_records(wanted.iter().map(|item| &item.path))
            .run()
            .map(drop)
            .map_err(|problem| classify_failure(problem, base))
            .inspect_err(|problem| self.objects.remove_packs_if_corrupt(problem))
    }
}

/// Gives a failure of `git checkout-index` the code for its cause, which it finds from the message.
fn classify_failure(problem: Problem, base: &Path) -> Problem {
    let mentions = |texts: &[&str]| texts.iter().any(|text| problem.message.contains(text));
    if mentions(&["File name too long", "Filename too long", "unable to create symlink"]) {
        let what = "the worker's file system cannot hold one of the source's paths";
        git::reclassify(Code::PathUnsupported, what, "rename it, or use another worker")(problem)
    } else if mentions(&["unable to read", "corrupt", "inflate"]) {
        layout::incomplete(problem)
    } else if mentions(&["unable to write file"]) {
        // Git does not say why, so a test write finds the cause, such as a full disk.
        let tried = tempfile::tempfile_in(base).and_then(|mut file| file.write_all(&[1; 1 << 20]));
        tried.at("write below", base).err().unwrap_or(problem)
    } else {
        problem
    }
}

impl Tree for GitTree {
    fn placed(&self) -> PlacedSource {
        let source = &self.layout.source;
        PlacedSource {
            identity: source.identity(),
            commit: source.commit.clone(),
            uncommitted: source.uncommitted,
            checkout: CHECKOUT_CONFIGURATION.to_owned(),
        }
    }

    fn root(&self) -> &Path {
        &self.layout.root
    }

    fn entries(&self) -> Result<Vec<Entry>> {
        Ok(self.layout.entries.clone())
    }

    fn edits_since(&self, earlier: SourceId) -> Option<&[Entry]> {
        let edits = self.layout.edits.as_ref().filter(|edits| edits.since == earlier)?;
        Some(&edits.entries)
    }

    fn write(&self, base: &Path, entries: &[&Entry]) -> Result<()> {
        let mut wanted = vec![Vec::new(); self.layout.layers.len()];
        for entry in entries {
            let (layer, item) = self.layout.find(&from_native(&entry.path)).ok_or_else(|| {
                Problem::internal(format!("{} is not in the source", entry.path.display()))
            })?;
            if item.kind == Kind::Folder {
                let folder = base.join(&entry.path);
                fs::create_dir(&folder).at("create", &folder)?;
            } else {
                wanted[layer].push(item);
            }
        }
        for (layer, wanted) in self.layout.layers.iter().zip(wanted) {
            if !wanted.is_empty() {
                self.check_out(base, layer, &wanted)?;
            }
        }
        Ok(())
    }

    fn metadata_paths(&self) -> Vec<PathBuf> {
        self.layout.repositories().map(|layer| to_native(&layer.folder).join(".git")).collect()
    }

    fn metadata_key(&self) -> Digest {
        let mut digester = Digester::new("toki.source.metadata/v1");
        digester.field(self.layout.source.history.as_ref().map_or("", ObjectId::as_str));
        for layer in self.layout.repositories() {
            digester.field(&layer.folder).field([u8::from(layer.dirty)]);
            digester.field(layer.commit.as_ref().map_or("", ObjectId::as_str));
        }
        digester.field([u8::from(self.layout.source.uncommitted)]).finish()
    }

    fn write_metadata(&self, base: &Path, written: &[PathBuf]) -> Result<()> {
        let written: Vec<_> = written.iter().map(|path| from_native(path)).collect();
        for layer in self.layout.repositories() {
            metadata::write(base, &self.objects, &self.layout, layer, &written)?;
        }
        Ok(())
    }

    fn ignored(&self, base: &Path, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let names: Vec<_> = paths.iter().map(|path| from_native(path)).collect();
        // A path is subject to the ignore rules of the innermost layer that contains it.
        let mut by_layer = BTreeMap::<_, Vec<_>>::new();
        for name in &names {
            let holders = (self.layout.layers.iter())
                .filter_map(|layer| Some((&layer.folder, listing::inside(&layer.folder, name)?)));
            if let Some((folder, rest)) = holders.max_by_key(|(folder, _)| folder.len()) {
                // The leading dot keeps a colon from being read as pathspec magic.
                by_layer.entry(folder).or_default().push(listing::join(".", rest));
            }
        }
        let base = path::absolute(base).at("find", base)?;
        let mut ignored = HashSet::new();
        for (folder, rests) in by_layer {
            let git = self.objects.git().work_tree(&base.join(to_native(folder)));
            let output =
                git.call("check-ignore --no-index -z --stdin").input_records(rests).run_query()?;
            let output = output.unwrap_or_default();
            let rests = git::records(&output).filter_map(|path| path.strip_prefix(b"./"));
            ignored.extend(rests.map(|rest| listing::join(folder, rest)));
        }
        let covered = paths.iter().zip(names).filter(|(_, name)| ignored.contains(name));
        Ok(covered.map(|(path, _)| path.clone()).collect())
    }
}
