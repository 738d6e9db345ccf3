//! Makes a workspace's `.git` describe its source, without starting Git.

use std::{
    collections::{BTreeMap, HashSet},
    fs::{self, File},
    io,
    path::Path,
};

use bstr::BString;
use toki_model::{IoContext, Problem, Result};
use walkdir::WalkDir;

use super::{
    index::{self, IndexEntry},
    layout::{Layer, Layout},
};
use crate::{
    Kind, bare,
    git::CHECKOUT_SETTINGS,
    history::HistoryBlob,
    listing::{from_native, inside, join, to_native},
    object_database::ObjectDatabase,
};

/// The folders that a `.git` must have.
const FOLDERS: [&str; 6] =
    ["objects", "objects/info", "objects/pack", "refs", "refs/heads", "refs/tags"];

/// The name of a copy of the index as Toki wrote it. `git status` rewrites the real index, which is
/// then restored with this copy's bytes and time, so that a build script that watches it sees no
/// change.
const PRISTINE_INDEX: &str = "toki-index";

/// Writes or repairs the `.git` of one layer, and removes everything else from it.
pub(super) fn write(
    base: &Path,
    objects: &ObjectDatabase,
    layout: &Layout,
    layer: &Layer,
    written: &[BString],
) -> Result<()> {
    let folder = base.join(to_native(&layer.folder));
    let git_dir = folder.join(".git");
    let files = files(objects, layout, layer, index_of(&folder, objects, layout, layer, written));
    fs::create_dir_all(&folder).at("create", &folder)?;
    remove_others(&git_dir, |name| name == "index" || files.contains_key(name))?;
    for name in [""].into_iter().chain(FOLDERS) {
        let path = git_dir.join(name);
        if !path.is_dir() {
            fs::create_dir(&path).at("create", &path)?;
        }
    }
    for (name, bytes) in &files {
        let path = git_dir.join(name);
        write_if_different(&path, bytes).at("write", &path)?;
    }
    let index = git_dir.join("index");
    let restore = || {
        write_if_different(&index, &files[PRISTINE_INDEX])?;
        let modified = git_dir.join(PRISTINE_INDEX).metadata()?.modified()?;
        if index.metadata()?.modified()? != modified {
            File::options().write(true).open(&index)?.set_modified(modified)?;
        }
        io::Result::Ok(())
    };
    restore().at("write", &index)
}

/// Encodes a layer's index. It stats only the files that were `written` or that the last index
/// lacks.
fn index_of(
    folder: &Path,
    objects: &ObjectDatabase,
    layout: &Layout,
    layer: &Layer,
    written: &[BString],
) -> Vec<u8> {
    let written: HashSet<_> = written.iter().filter_map(|it| inside(&layer.folder, it)).collect();
    let pristine = folder.join(".git").join(PRISTINE_INDEX);
    let is_plain = pristine.symlink_metadata().is_ok_and(|file| file.is_file());
    let last = is_plain.then(|| fs::read(pristine).ok()).flatten().unwrap_or_default();
    let mut last = index::statuses(objects.format, &last).peekable();
    let has_overlay = layout.source.overlay.is_some();
    let records = layer.items.iter().map(|item| {
        let path = item.path.as_slice();
        while last.next_if(|(earlier, _)| *earlier < path).is_some() {}
        let known = last.next_if(|(same, _)| *same == path && !written.contains(path));
        let stat = || Some(folder.join(to_native(path)).symlink_metadata().ok()?.into());
        let status = known.map(|(_, status)| status).or_else(stat);
        let overlaid = has_overlay.then(|| layout.find(&join(&layer.folder, path))).flatten();
        IndexEntry {
            item,
            status: status.filter(|_| item.kind != Kind::Folder).unwrap_or_default(),
            // The worker has no filter that would turn an LFS file's contents back into its
            // pointer.
            assume_unchanged: overlaid.is_some_and(|(_, overlaid)| overlaid.object != item.object),
        }
    });
    index::encode(objects.format, records)
}

/// Returns the files of a layer's `.git`, by name, apart from the real index.
fn files(
    objects: &ObjectDatabase,
    layout: &Layout,
    layer: &Layer,
    index: Vec<u8>,
) -> BTreeMap<&'static str, Vec<u8>> {
    let settings: String =
        CHECKOUT_SETTINGS.iter().map(|(key, value)| format!("\t{key} = {value}\n")).collect();
    let config = format!(
        "{}\tbare = false\n{settings}[gc]\n\tauto = 0\n[submodule]\n\tactive = .\n",
        bare::config(objects.format)
    );
    let head = layer.commit.as_ref().map_or(bare::UNBORN_HEAD.to_owned(), |id| format!("{id}\n"));
    let mut files = BTreeMap::from([
        ("HEAD", head.into()),
        ("config", config.into()),
        ("objects/info/alternates", [&from_native(&objects.folder()), &b"\n"[..]].concat()),
        (PRISTINE_INDEX, index),
    ]);

    let commit_only =
        HistoryBlob { shallow: layer.commit.iter().cloned().collect(), tags: Vec::new() };
    let outermost = layer.folder == layout.layers[0].folder;
    let history = layout.history.as_ref().filter(|_| outermost).unwrap_or(&commit_only);
    // Build scripts watch `packed-refs`, and Cargo reruns one whose file is missing every time.
    files.insert("packed-refs", history.packed_refs());
    if !history.shallow.is_empty() {
        files.insert("shallow", history.shallow_file());
    }
    files
}

/// Removes everything from `git_dir` but the [`FOLDERS`] and the regular files that `is_ours`
/// accepts.
fn remove_others(git_dir: &Path, is_ours: impl Fn(&str) -> bool) -> Result<()> {
    if git_dir.symlink_metadata().is_err() {
        return Ok(());
    }
    let mut walk = WalkDir::new(git_dir).follow_root_links(false).into_iter();
    while let Some(entry) = walk.next() {
        let entry = entry.map_err(io::Error::from).at("read", git_dir)?;
        let (path, kind) = (entry.path(), entry.file_type());
        let name = from_native(path.strip_prefix(git_dir).map_err(Problem::internal)?).to_string();
        if !kind.is_dir() {
            if !(kind.is_file() && is_ours(&name)) {
                fs::remove_file(path).at("remove", path)?;
            }
        } else if !name.is_empty() && !FOLDERS.contains(&name.as_str()) {
            walk.skip_current_dir();
            fs::remove_dir_all(path).at("remove", path)?;
        }
    }
    Ok(())
}

/// Writes a file unless it already has these bytes. It removes the old file first, in case that is
/// read-only or hard-linked.
fn write_if_different(path: &Path, bytes: &[u8]) -> io::Result<()> {
    match fs::read(path) {
        Ok(found) if found == bytes => return Ok(()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        _ => fs::remove_file(path)?,
    }
    fs::write(path, bytes)
}
