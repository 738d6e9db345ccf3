//! Replaces the contents of some files in a Git tree, rewriting only the trees on their paths.

use std::{collections::BTreeMap, fs, iter, thread};

use bstr::{BString, ByteSlice};
use toki_model::ObjectId;

use crate::{
    git::{self, join_thread},
    listing::{self, to_native},
    object_cache::ObjectCache,
    repository::Repository,
};

/// The largest edited file that is patched in. A larger one takes a full snapshot.
const MAX_FILE_BYTES: u64 = 8 << 20;

/// Returns `tree` with the `edited` files as they are in the working tree.
pub(super) fn apply(
    object_cache: &ObjectCache,
    repository: &Repository,
    tree: ObjectId,
    edited: &[BString],
) -> Option<ObjectId> {
    if edited.is_empty() {
        return Some(tree);
    }
    let (blobs, trees) = thread::scope(|scope| {
        let trees = scope.spawn(|| read_trees(object_cache, &tree, edited));
        (store_files(object_cache, repository, edited), join_thread(trees))
    });
    let mut trees = trees?;
    for (path, blob) in edited.iter().zip(blobs?) {
        let (folder, name) = listing::split(path);
        set_entry_object(trees.get_mut(folder)?, name, &blob)?;
    }

    // A folder sorts after its parent, so popping from the end reaches the root last.
    let (mut root, mut missing) = (tree, Vec::new());
    while let Some((path, bytes)) = trees.pop_last() {
        let header = format!("tree {}\0", bytes.len());
        let object = git::hash(repository.format, &[header.as_bytes(), &bytes].concat());
        let (folder, name) = listing::split(path);
        if !path.is_empty() {
            set_entry_object(trees.get_mut(folder)?, name, &object)?;
        }
        root = hex::encode(object).parse().ok()?;
        if !object_cache.has_loose(&root) {
            missing.push(bytes);
        }
    }
    // Nothing is missing if the last snapshot had the same edits.
    if !missing.is_empty() {
        store_trees(object_cache, &missing)?;
    }
    Some(root)
}

/// Stores raw tree objects.
fn store_trees(object_cache: &ObjectCache, trees: &[Vec<u8>]) -> Option<()> {
    let (temporaries, mut names) = (object_cache.temporary_folder().ok()?, String::new());
    for (number, bytes) in trees.iter().enumerate() {
        let temporary = temporaries.path().join(number.to_string());
        fs::write(&temporary, bytes).ok()?;
        names += &(git::quoted(&temporary) + "\n");
    }
    let store = object_cache.git().call("hash-object -w -t tree --no-filters --stdin-paths");
    store.input(names).run().ok().map(drop)
}

/// Stores the files as `git add` would, and returns their binary object ids. Returns `None` if one
/// is too large or has a carriage return.
fn store_files(
    object_cache: &ObjectCache,
    repository: &Repository,
    paths: &[BString],
) -> Option<Vec<Vec<u8>>> {
    let mut names = String::new();
    for path in paths.iter().map(|path| to_native(path)) {
        let file = repository.folder().join(&path);
        // How carriage returns are stored depends on what the index holds already.
        if file.metadata().ok()?.len() > MAX_FILE_BYTES || fs::read(file).ok()?.contains(&b'\r') {
            return None;
        }
        names += &(git::quoted(&path) + "\n");
    }
    let git = object_cache.user_git(repository).set("core.safecrlf", "false");
    let output = git.call("hash-object -w --stdin-paths").input(names).run().ok()?;
    let blobs: Vec<_> = output.lines().flat_map(hex::decode).collect();
    (blobs.len() == paths.len()).then_some(blobs)
}

/// Reads the raw tree object of each folder that leads to one of these files.
fn read_trees<'a>(
    object_cache: &ObjectCache,
    tree: &ObjectId,
    files: &'a [BString],
) -> Option<BTreeMap<&'a [u8], Vec<u8>>> {
    let folders = files.iter().flat_map(|path| iter::once(&b""[..]).chain(listing::folders(path)));
    let mut trees: BTreeMap<_, _> = folders.map(|folder| (folder, Vec::new())).collect();
    if trees.keys().any(|folder| folder.find_byteset(b"\r\n").is_some()) {
        return None;
    }
    let line = |folder: &&[u8]| [tree.as_str().as_bytes(), b":", folder, b"\n"].concat();
    let names: Vec<_> = trees.keys().flat_map(line).collect();
    let output =
        object_cache.git().call("cat-file --batch=%(objectsize)").input(names).run().ok()?;
    let mut rest = output.as_slice();
    for bytes in trees.values_mut() {
        let (size, after) = rest.split_once_str("\n")?;
        let (object, after) = after.split_at_checked(size.to_str().ok()?.parse().ok()?)?;
        (*bytes, rest) = (object.to_vec(), after.strip_prefix(b"\n")?);
    }
    Some(trees)
}

/// Sets the object id of one entry of a raw tree. An entry is `MODE NAME`, a zero byte and an id.
fn set_entry_object(mut tree: &mut [u8], name: &[u8], object: &[u8]) -> Option<()> {
    loop {
        let (label, rest) = tree.split_at_mut(tree.find_byte(0)?);
        let (slot, rest) = rest[1..].split_at_mut_checked(object.len())?;
        if label.split_once_str(" ")?.1 == name {
            slot.copy_from_slice(object);
            return Some(());
        }
        tree = rest;
    }
}
