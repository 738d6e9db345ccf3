//! Records what a commit needs besides its tree: submodules, and the contents of filtered files.

use std::{collections::HashMap, ffi::OsString, process::Stdio};

use bstr::{BString, ByteSlice};
use toki_model::{Code, Mount, ObjectId, Problem, Result};

use super::{
    builder::SnapshotBuilder,
    filters::{self, Filter, LfsPointer, MAX_POINTER},
};
use crate::{
    Kind,
    git::{self, Git},
    listing::{self, TreeItem, join, to_native},
    pack,
    repository::{Commit, Repository},
};

/// A submodule as a commit records it.
pub(crate) struct Submodule<'a> {
    /// Its path from the root of the repository that contains it.
    pub(crate) path: &'a BString,
    pub(crate) commit: &'a ObjectId,
    /// Its name in `.gitmodules`, if it is listed there.
    pub(crate) name: Option<BString>,
    /// Its URL in `.gitmodules`. It is also absent for `update = none`, which a recursive clone
    /// skips.
    pub(crate) url: Option<String>,
}

/// A way to find what a commit refers to but its repository does not hold: submodules and LFS
/// files.
pub(crate) trait SubmoduleFinder {
    /// Returns the repository that should have a submodule's commit. `None` leaves its folder
    /// empty.
    fn find(&self, parent: &Repository, submodule: &Submodule<'_>) -> Result<Option<Repository>>;

    /// Downloads a commit's LFS files, if it can. It is called when some are missing.
    fn download_lfs(&self, _: &Repository, _commit: &ObjectId) -> Result<()> {
        Ok(())
    }
}

/// Finds only the submodules that the user has already cloned.
pub(crate) struct ClonedSubmodules;

impl SubmoduleFinder for ClonedSubmodules {
    fn find(&self, parent: &Repository, submodule: &Submodule<'_>) -> Result<Option<Repository>> {
        let folder = parent.work_tree.as_ref().map(|root| root.join(to_native(submodule.path)));
        match folder {
            Some(folder) if folder.join(".git").exists() => Repository::discover(&folder).map(Some),
            // An empty folder is a submodule that the user chose not to check out.
            Some(folder) if folder.read_dir().is_ok_and(|mut it| it.next().is_none()) => Ok(None),
            _ => {
                let name =
                    submodule.name.as_ref().filter(|name| listing::to_relative(name).is_ok());
                let kept = name.map(|name| parent.git_dir.join(to_native(&join("modules", name))));
                kept.filter(|kept| kept.is_dir()).map(|kept| Repository::at(&kept)).transpose()
            }
        }
    }
}

/// Records the submodules and filtered files of a commit whose root is at `prefix`, recursively.
pub(super) fn record(
    builder: &mut SnapshotBuilder,
    repository: &Repository,
    commit: &Commit,
    prefix: &[u8],
    submodules: &dyn SubmoduleFinder,
) -> Result<()> {
    builder.cache.add_alternate(repository);
    if repository.is_partial() {
        // Packing makes Git fetch what is missing at once, and not object by object.
        let pack = builder.cache.user_git(repository).set("pack.compression", "0");
        (pack.call("pack-objects --revs --stdout --quiet --window=0"))
            .input(format!("{}\n", commit.tree))
            .stdout_to(Stdio::null())
            .run()
            .map_err(pack::unavailable)?;
    }
    let items = listing::items(builder.cache.user_git(repository), &commit.tree)?;
    let (links, files): (Vec<_>, Vec<_>) =
        items.into_iter().partition(|it| it.kind == Kind::Folder);
    record_files(builder, repository, commit, prefix, &files, submodules)?;

    let settings = match files.iter().find(|file| file.path == ".gitmodules") {
        Some(file) if !links.is_empty() => gitmodules(builder.cache.git(), &file.object)?,
        _ => Vec::new(),
    };
    for link in &links {
        let path = join(prefix, &link.path);
        let Some(inner) = submodules.find(repository, &describe(link, &settings))? else {
            continue;
        };
        let commit = inner.commit(link.object.as_str())?.ok_or_else(|| {
            Problem::new(
                Code::SourceUnavailable,
                format!("the submodule {path} lacks the commit {}", link.object),
                "run `git fetch` in the submodule",
            )
        })?;
        record(builder, &inner, &commit, &path, submodules)?;
        let path = listing::to_relative(&path)?;
        builder.mounts.push(Mount { up: 0, path, tree: commit.tree, commit: Some(commit.id) });
    }
    Ok(())
}

/// Counts the files against the limits, and adds the filtered ones to the overlay.
fn record_files(
    builder: &mut SnapshotBuilder,
    repository: &Repository,
    commit: &Commit,
    prefix: &[u8],
    files: &[TreeItem],
    submodules: &dyn SubmoduleFinder,
) -> Result<()> {
    let sizes = sizes(builder.cache.user_git(repository), files)?;
    let filters = filters_of(builder, commit, files)?;
    let is_lfs = |file: &TreeItem| filters.get(&file.path) == Some(&Filter::Lfs);
    let small = files.iter().zip(&sizes).filter(|(it, size)| is_lfs(it) && **size < MAX_POINTER);
    let pointers = pointers(builder.cache.git(), small.map(|(file, _)| file).collect())?;
    for (file, size) in files.iter().zip(sizes) {
        let size = pointers.get(&file.path).map_or(size, |pointer| pointer.size);
        builder.size_limits.count_file(&join(prefix, &file.path), size)?;
    }
    if filters.is_empty() {
        return Ok(());
    }

    let storage = filters::lfs_storage(repository)?;
    if pointers.values().any(|pointer| pointer.find(&storage).is_none()) {
        submodules.download_lfs(repository, &commit.id)?;
    }
    let (mut stored, mut kinds) = (Vec::new(), HashMap::new());
    for file in files.iter().filter(|file| filters.contains_key(&file.path)) {
        let path = join(prefix, &file.path);
        if let Some(pointer) = pointers.get(&file.path) {
            let hint = format!("run `git lfs fetch origin {}`", commit.id);
            let contents = pointer.find(&storage);
            stored.push((
                contents.ok_or_else(|| filters::not_downloaded(&path, &hint))?,
                path.clone(),
            ));
            kinds.insert(path, file.kind);
        } else if is_lfs(file) || !file.kind.is_file() {
            builder.overlay.push(TreeItem { path, ..file.clone() });
        } else {
            let mut option = OsString::from("--path=");
            option.push(file.path.to_os_str_lossy());
            let smudge = builder.cache.user_git(repository).call("cat-file --filters").arg(option);
            let object = builder.cache.store_blob(smudge.arg(file.object.as_str()).run()?)?;
            builder.overlay.push(TreeItem { path, kind: file.kind, object });
        }
    }
    let stored = builder.raw_files.files(&builder.cache, stored.into_iter())?;
    builder
        .overlay
        .extend(stored.into_iter().map(|item| TreeItem { kind: kinds[&item.path], ..item }));
    Ok(())
}

/// Returns the items' object ids, one to a line, as input for `git cat-file`.
fn names<'a>(items: impl IntoIterator<Item = &'a TreeItem>) -> String {
    items.into_iter().map(|item| format!("{}\n", item.object)).collect()
}

fn sizes(git: Git, files: &[TreeItem]) -> Result<Vec<u64>> {
    let output =
        git.call("cat-file --buffer --batch-check=%(objectsize)").input(names(files)).run()?;
    let size = |(file, line): (&TreeItem, &[u8])| {
        line.to_str_lossy().parse().map_err(|_| {
            let message = format!("the repository lacks the contents of {}", file.path);
            Problem::new(Code::SourceUnavailable, message, "check it with `git fsck`")
        })
    };
    files.iter().zip(output.lines()).map(size).collect()
}

/// Returns the files to which the commit's own attributes apply a filter, with that filter.
fn filters_of(
    builder: &SnapshotBuilder,
    commit: &Commit,
    files: &[TreeItem],
) -> Result<HashMap<BString, Filter>> {
    if !files.iter().any(|file| listing::split(&file.path).1 == b".gitattributes") {
        return Ok(HashMap::new());
    }
    let folder = builder.cache.temporary_folder()?;
    let git = || builder.cache.git().work_tree(folder.path()).index(&folder.path().join("index"));
    let (what, hint) = ("the commit holds a path that Git refuses", "remove it in a new commit");
    let read = git().call("read-tree").arg(commit.tree.as_str()).run();
    read.map_err(git::reclassify(Code::PathUnsupported, what, hint))?;
    let paths = files.iter().map(|file| &file.path);
    Ok(filters::filtered(git().call("check-attr --cached"), paths)?.into_iter().collect())
}

/// Reads these blobs, and returns those that are LFS pointers, by path.
fn pointers(git: Git, files: Vec<&TreeItem>) -> Result<HashMap<BString, LfsPointer>> {
    let mut pointers = HashMap::new();
    if files.is_empty() {
        return Ok(pointers);
    }
    let output = git.call("cat-file --batch=%(objectsize)").input(names(files.clone())).run()?;
    let mut rest = &output[..];
    for file in files {
        let parts = rest.split_once_str("\n").and_then(|(size, rest)| {
            let (blob, rest) = rest.split_at_checked(size.to_str().ok()?.parse().ok()?)?;
            Some((blob, rest.get(1..)?))
        });
        let (blob, after) = parts.ok_or_else(|| git::unexpected(rest))?;
        pointers.extend(LfsPointer::parse(blob).map(|pointer| (file.path.clone(), pointer)));
        rest = after;
    }
    Ok(pointers)
}

/// Returns the keys and values of a `.gitmodules` blob.
fn gitmodules(git: Git, blob: &ObjectId) -> Result<Vec<(BString, BString)>> {
    let output = git.call("config -z --no-includes --list --blob").arg(blob.as_str()).run()?;
    let settings = git::records(&output).filter_map(|record| record.split_once_str("\n"));
    Ok(settings.map(|(key, value)| (key.into(), value.into())).collect())
}

/// Combines a gitlink entry with its `settings` from `.gitmodules`.
fn describe<'a>(link: &'a TreeItem, settings: &[(BString, BString)]) -> Submodule<'a> {
    let name = (settings.iter().filter(|(_, value)| *value == link.path))
        .find_map(|(key, _)| key.strip_prefix(b"submodule.")?.strip_suffix(b".path"));
    let setting = |key: &[u8]| {
        let key = [b"submodule.", name?, b".", key].concat();
        settings.iter().find(|(found, _)| *found == key).map(|(_, value)| value.to_string())
    };
    let url = setting(b"url").filter(|_| setting(b"update").as_deref() != Some("none"));
    Submodule { path: &link.path, commit: &link.object, name: name.map(BString::from), url }
}
