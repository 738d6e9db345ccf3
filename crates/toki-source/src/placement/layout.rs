//! Works out the path of each file of a source, and refuses a source that cannot be written safely.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
};

use bstr::{BString, ByteSlice};
use toki_model::{Code, Digest, Digester, GitSource, Mount, ObjectId, Problem, Result, SourceId};

use super::names::{FileSystem, unsupported};
use crate::{
    Entry, Kind, git,
    history::HistoryBlob,
    listing::{self, TreeItem, join, to_native},
    object_database::{Conversion, ObjectDatabase},
    pack,
};

/// The name of the repository's root, and of the folders above it, unless the source names them.
const FOLDER: &str = "checkout";

/// A source resolved into a list of paths, each with the tree and object that it comes from.
#[derive(Debug)]
pub(crate) struct Layout {
    pub(crate) source: GitSource,
    /// The repository's root, relative to the base.
    pub(super) root: PathBuf,
    /// The repository, then its mounts, and last the overlay.
    pub(super) layers: Vec<Layer>,
    pub(super) history: Option<HistoryBlob>,
    /// The entries to write, sorted by path.
    pub(super) entries: Vec<Entry>,
    /// For each path, the indexes of its layer and of its item in that layer.
    pub(super) origins: BTreeMap<BString, (usize, usize)>,
    /// What the last update changed, if the layout was updated and not resolved in full.
    pub(super) edits: Option<Edits>,
}

/// One Git tree of a source: the repository's, a mount's, or the overlay.
#[derive(Debug)]
pub(super) struct Layer {
    /// The layer's root, relative to the base.
    pub(super) folder: BString,
    pub(super) conversion: Conversion,
    /// Its items, sorted by path.
    pub(super) items: Vec<TreeItem>,
    pub(super) commit: Option<ObjectId>,
    /// Whether the tree differs from the commit's, or there is no commit.
    pub(super) dirty: bool,
}

/// The entries that changed when a layout was updated from the source `since`.
#[derive(Debug)]
pub(super) struct Edits {
    pub(super) since: SourceId,
    pub(super) entries: Vec<Entry>,
}

impl Layout {
    /// Lists every tree of `source`, and checks that the file system `fs` can hold the result.
    pub(crate) fn resolve(
        objects: &ObjectDatabase,
        source: &GitSource,
        fs: FileSystem,
    ) -> Result<Self> {
        if pack::objects(source).any(|object| object.format() != objects.format) {
            return Err(corrupt("the source mixes SHA-1 and SHA-256 objects"));
        }
        let found = pack::resolve(objects.git(), pack::roots(source)).map_err(incomplete)?;
        if let Some(name) = pack::roots(source).find(|name| !found.contains_key(name)) {
            return Err(corrupt(&format!("the worker did not get the source's object {name}")));
        }
        let layer = |folder, conversion, tree: &ObjectId, commit: &Option<ObjectId>| {
            let mut items = listing::items(objects.git(), tree).map_err(incomplete)?;
            items.sort_by(|a, b| a.path.cmp(&b.path));
            let dirty = commit.as_ref().is_none_or(|id| found[&pack::tree_of(id)] != *tree);
            Ok::<_, Problem>(Layer { folder, conversion, items, commit: commit.clone(), dirty })
        };

        let folders = root_folders(source)?;
        let root = BString::from(folders.join("/"));
        let mut layers =
            vec![layer(root.clone(), Conversion::Attributes, &source.tree, &source.commit)?];
        let mut mounts: Vec<_> = source.mounts.iter().collect();
        mounts.sort();
        for Mount { up, path, tree, commit } in mounts {
            let folder = join(folders[..folders.len() - usize::from(*up)].join("/"), path.as_str());
            let conversion = if *up == 0 { Conversion::Attributes } else { Conversion::None };
            layers.push(layer(folder, conversion, tree, commit)?);
        }
        let mut origins = assign_paths(&layers)?;
        if let Some(overlay) = &source.overlay {
            let overlay = layer(root.clone(), Conversion::None, overlay, &None)?;
            let paths = overlay.items.iter().map(|item| join(&root, &item.path));
            origins.extend(paths.enumerate().map(|(item, path)| (path, (layers.len(), item))));
            layers.push(overlay);
        }

        let history = source.history.as_ref().map(|blob| HistoryBlob::read(objects.git(), blob));
        let mut layout = Self {
            source: source.clone(),
            root: to_native(&root),
            layers,
            history: history.transpose().map_err(incomplete)?,
            entries: Vec::new(),
            origins,
            edits: None,
        };
        // A receipt repeats this claim, so it must be true.
        if !source.uncommitted && layout.repositories().any(|layer| layer.dirty) {
            return Err(corrupt("the source claims to be a commit's, but its files differ"));
        }
        layout.check(fs)?;
        layout.entries = layout.list();
        Ok(layout)
    }

    /// Returns the layers that get a `.git`: the outermost, then its submodules.
    pub(super) fn repositories(&self) -> impl Iterator<Item = &Layer> {
        self.layers.iter().filter(|layer| layer.conversion == Conversion::Attributes)
    }

    /// Returns the index of the layer that a path comes from, and its item there.
    pub(super) fn find(&self, path: &[u8]) -> Option<(usize, &TreeItem)> {
        let &(layer, item) = self.origins.get(path.as_bstr())?;
        Some((layer, &self.layers[layer].items[item]))
    }

    /// Refuses paths that conflict or that the file system cannot hold. It also drops the empty
    /// folder of a submodule into which another layer puts files.
    fn check(&mut self, file_system: FileSystem) -> Result<()> {
        let layers = &self.layers;
        let paths = self.origins.keys().chain(layers.iter().map(|layer| &layer.folder));
        let mut filled = Vec::new();
        for path in paths.clone() {
            for folder in listing::folders(path) {
                match self.find(folder) {
                    Some((_, item)) if item.kind == Kind::Folder => {
                        filled.push(BString::from(folder))
                    }
                    Some(_) => return Err(unsupported(path, "it leads through a file or a link")),
                    None => {}
                }
            }
        }
        // Git runs in each layer's folder, so that must be a real folder.
        if let Some(layer) = layers.iter().find(|layer| self.origins.contains_key(&layer.folder)) {
            return Err(unsupported(&layer.folder, "it is both a folder and something else"));
        }
        file_system.check(paths.filter(|path| !path.is_empty()))?;
        for folder in filled {
            self.origins.remove(&folder);
        }
        Ok(())
    }

    fn list(&self) -> Vec<Entry> {
        let attributes: Vec<_> = self.layers.iter().map(Layer::attributes).collect();
        let entry = |(path, &(layer, item)): (&BString, &(usize, usize))| {
            let item: &TreeItem = &self.layers[layer].items[item];
            Entry {
                path: to_native(path),
                kind: item.kind,
                content: content(item, &attributes[layer]),
                object: (item.kind != Kind::Folder).then(|| item.object.clone()),
            }
        };
        self.origins.iter().map(entry).collect()
    }
}

impl Layer {
    /// Returns the blobs of the `.gitattributes` files that apply to the layer, by their folders.
    pub(super) fn attributes(&self) -> HashMap<&[u8], &ObjectId> {
        let files = self.items.iter().filter(|item| is_attributes_file(item));
        let files = files.filter(|_| self.conversion == Conversion::Attributes);
        files.map(|file| (listing::split(&file.path).0, &file.object)).collect()
    }
}

/// Returns an entry's content digest, which covers its blob and every attributes file that could
/// apply to it.
pub(super) fn content(item: &TreeItem, attributes: &HashMap<&[u8], &ObjectId>) -> Digest {
    let mut digester = Digester::new("toki.source.content/v1");
    digester.field(if item.kind == Kind::Folder { "" } else { item.object.as_str() });
    for folder in [&b""[..]].into_iter().chain(listing::folders(&item.path)) {
        if let Some(file) = attributes.get(folder).filter(|_| item.kind.is_file()) {
            digester.field(folder).field(file.as_str());
        }
    }
    digester.finish()
}

pub(super) fn is_attributes_file(item: &TreeItem) -> bool {
    item.kind.is_file()
        && (item.path == ".gitattributes" || item.path.ends_with(b"/.gitattributes"))
}

/// Assigns each path to one layer. A submodule's files replace its parent's gitlink entry.
fn assign_paths(layers: &[Layer]) -> Result<BTreeMap<BString, (usize, usize)>> {
    let mut origins = BTreeMap::<BString, (usize, usize)>::new();
    for (number, layer) in layers.iter().enumerate() {
        if number > 0 && layer.conversion == Conversion::Attributes {
            let link =
                origins.remove(&layer.folder).map(|(layer, item)| &layers[layer].items[item]);
            if link.is_none_or(|link| link.kind != Kind::Folder) {
                return Err(unsupported(
                    &layer.folder,
                    "it was sent as a submodule, but is not one",
                ));
            }
        }
        for (index, item) in layer.items.iter().enumerate() {
            // An empty name would stand for the layer's own folder.
            let path =
                join(&layer.folder, if item.path.is_empty() { b"/" } else { &item.path[..] });
            if origins.insert(path.clone(), (number, index)).is_some() {
                return Err(unsupported(&path, "the source holds it twice"));
            }
        }
    }
    Ok(origins)
}

/// Returns the folders from the base down to the repository's root. There are enough of them for
/// the mount that lies furthest above the root.
fn root_folders(source: &GitSource) -> Result<Vec<String>> {
    let depth = source.mounts.iter().map(|mount| mount.up.into()).fold(1, usize::max);
    if source.place.is_root() {
        let taken = |name: &str| {
            let outside = source.mounts.iter().filter(|mount| mount.up > 0);
            let mut firsts = outside.filter_map(|mount| mount.path.as_str().split('/').next());
            firsts.any(|first| first.eq_ignore_ascii_case(name))
        };
        let mut name = FOLDER.to_owned();
        while taken(&name) {
            name.push('_');
        }
        return Ok(vec![name; depth]);
    }
    let folders: Vec<_> = source.place.as_str().split('/').map(str::to_owned).collect();
    if folders.len() < depth {
        return Err(unsupported(
            source.place.as_str().as_bytes(),
            "it has too few parent folders to hold an outside folder",
        ));
    }
    Ok(folders)
}

const RESEND: &str = "run the command again; if that fails too, report it as a bug in Toki";

fn corrupt(message: &str) -> Problem {
    Problem::new(Code::SourceCorrupt, message, RESEND)
}

/// Turns a Git failure to read objects into `source_corrupt`.
pub(super) fn incomplete(problem: Problem) -> Problem {
    let what = "the source's objects on the worker are damaged or incomplete";
    git::reclassify(Code::SourceCorrupt, what, RESEND)(problem)
}
