//! Records a working tree and its submodules through copies of their indexes.

use std::{collections::BTreeSet, fs::File, path::Path, thread};

use bstr::{BString, ByteSlice};
use toki_model::{Code, GitSource, IoContext, Mount, ObjectId, Problem, RelativePath, Result};

use super::{
    build_output::BuildOutputFinder, builder::SnapshotBuilder, filters, include,
    index_copy::IndexCopy, large_files::LargeFiles, options::SnapshotOptions, outside,
};
use crate::{
    Kind, bare,
    file_metadata::{link_text, status_of},
    git::{self, Git, join_thread},
    jj,
    listing::{self, join, to_native},
    repository::Repository,
};

/// The paths found while recording a working tree, relative to the outermost repository's root.
#[derive(Default)]
struct RecordedPaths {
    /// The paths that Git recorded in a tree.
    recorded: BTreeSet<BString>,
    /// The paths to send byte for byte, in the overlay.
    raw: BTreeSet<BString>,
    /// The paths to send although Git would not record them, if they exist.
    forced: BTreeSet<BString>,
    /// The paths that are in an index but not on disk.
    absent: Vec<BString>,
    /// The folders of build output whose untracked files are left out.
    build_output: BTreeSet<BString>,
}

/// A scan of one repository's index and working tree. Its paths are relative to that repository.
#[derive(Default)]
struct WorkingTreeScan {
    /// Files and links on disk, and their sizes.
    present: Vec<(BString, u64)>,
    /// Entries of the index that are not on disk.
    absent: Vec<BString>,
    /// Whether there are untracked files to record.
    has_untracked: bool,
    large_files: LargeFiles,
    /// The folders of build output whose untracked files are left out.
    build_output: BTreeSet<BString>,
    /// Whether jj's own folder is there, and Git does not ignore it.
    has_jj_folder: bool,
    /// Entries whose `assume-unchanged` or `skip-worktree` flag would hide an edit.
    hidden: Vec<BString>,
    submodules: BTreeSet<BString>,
    /// Submodules whose folders hold files but no repository. Git ignores those files.
    copied: BTreeSet<BString>,
}

/// Records the working tree and its submodules. Filtered files, ignored lock files and the files
/// that `include` or `verbatim` matches go into the overlay.
pub(super) fn record(
    builder: &mut SnapshotBuilder,
    repository: &Repository,
    options: &SnapshotOptions,
) -> Result<GitSource> {
    let root = repository.folder();
    let mut paths = RecordedPaths::default();
    let source = record_outermost(builder, repository, &mut paths)
        .inspect_err(|problem| builder.cache.mark_if_damaged(problem))?;
    builder.note_build_output(root, &paths.build_output);

    paths.forced.extend(include::matches(root, &options.include)?);
    paths
        .raw
        .extend(include::matches(root, &options.verbatim)?.intersection(&paths.recorded).cloned());
    let manifests = paths.recorded.iter().map(|path| listing::split(path));
    let manifests = manifests.filter(|(_, name)| *name == b"Cargo.toml");
    paths.forced.extend(manifests.map(|(folder, _)| join(folder, "Cargo.lock")));
    for path in paths.forced.difference(&paths.recorded) {
        if let Some(status) = status_of(&root.join(to_native(path)))? {
            builder.size_limits.count_file(path, status.len())?;
            paths.raw.insert(path.clone());
        }
    }
    paths.recorded.retain(|path| !paths.raw.contains(path));
    builder.recorded = paths.recorded;
    builder.overlay = builder.store_raw_files(root, paths.raw)?;
    Ok(source)
}

/// Records the outermost repository. The stat cache is not used, because only on Unix does a file's
/// metadata show every change.
#[cfg(not(unix))]
fn record_outermost(
    builder: &mut SnapshotBuilder,
    repository: &Repository,
    paths: &mut RecordedPaths,
) -> Result<GitSource> {
    record_repository(builder, repository, b"", paths)
}

/// Records the outermost repository from the stat cache if possible. Otherwise it takes a full
/// snapshot, and rebuilds the cache.
#[cfg(unix)]
fn record_outermost(
    builder: &mut SnapshotBuilder,
    repository: &Repository,
    paths: &mut RecordedPaths,
) -> Result<GitSource> {
    use super::stat_cache::{self, StatCacheBuilder};

    let Some(index) = stat_cache::index_if_large_enough(repository) else {
        return record_repository(builder, repository, b"", paths);
    };
    let (cache_builder, head, found) = thread::scope(|scope| {
        let cache_builder = scope.spawn(|| StatCacheBuilder::new(repository, &index));
        let head = scope.spawn(|| repository.head());
        let found = stat_cache::look_up(&builder.cache, repository);
        (join_thread(cache_builder), join_thread(head), found)
    });
    if let Some(hit) =
        found.filter(|found| cache_builder.as_ref().is_some_and(|it| it.accepts(found)))
        && builder.size_limits.try_count_files(hit.paths.len() as u64, hit.bytes)
    {
        paths.recorded = hit.paths.into_iter().collect();
        paths.build_output = hit.build_output;
        let head = head?;
        let uncommitted = head.as_ref().is_none_or(|head| head.tree != hit.tree);
        return Ok(GitSource::new(hit.tree, head.map(|head| head.id), uncommitted));
    }
    let source = record_repository(builder, repository, b"", paths)?;
    // The stat cache does not support submodules or filters.
    let is_plain = builder.mounts.is_empty() && paths.raw.is_empty() && paths.forced.is_empty();
    if let Some(cache_builder) = cache_builder.filter(|_| is_plain) {
        cache_builder.build(&builder.cache, &source.tree, &paths.absent, &paths.build_output);
    }
    Ok(source)
}

/// Records the repository at `prefix` as `git add -A` would if its build output were ignored, and
/// then its submodules as mounts.
fn record_repository(
    builder: &mut SnapshotBuilder,
    repository: &Repository,
    prefix: &[u8],
    paths: &mut RecordedPaths,
) -> Result<GitSource> {
    builder.cache.add_alternate(repository);
    let folder = builder.cache.temporary_folder()?;
    let index = IndexCopy::new(repository, folder.path())?;
    let git = || index.apply_to(builder.cache.user_git(repository));

    let (head, scan) = thread::scope(|scope| {
        let head = scope.spawn(|| repository.head());
        let scan = WorkingTreeScan::run(git(), repository.folder(), &index);
        (join_thread(head), scan)
    });
    let (head, mut scan) = (head?, scan?);
    for (path, size) in &scan.present {
        let path = join(prefix, path);
        builder.size_limits.count_file(&path, *size)?;
        paths.recorded.insert(path);
    }
    paths.absent.extend(scan.absent.iter().map(|path| join(prefix, path)));
    paths.build_output.extend(scan.build_output.iter().map(|path| join(prefix, path)));
    scan.large_files.stage_known(&mut builder.raw_files, git)?;
    let (filtered, tree) = thread::scope(|scope| {
        let present = scan.present.iter().map(|(path, _)| path);
        let filtered = scope.spawn(|| filters::filtered(git().call("check-attr"), present));
        let tree = add_all(git, &scan);
        (join_thread(filtered), tree)
    });
    let tree = tree?;
    scan.large_files.remember(&mut builder.raw_files, builder.cache.git(), &tree)?;
    for (path, filter) in filtered? {
        let full_path = join(prefix, &path);
        filter.require_contents(&repository.folder().join(to_native(&path)), &full_path)?;
        paths.raw.insert(full_path);
    }

    for path in &scan.copied {
        let folder = repository.folder().join(to_native(path));
        outside::list(builder, &folder, &join(prefix, path), None, &mut paths.forced)?;
    }

    let mut uncommitted = head.as_ref().is_none_or(|head| head.tree != tree);
    for path in &scan.submodules {
        let folder = repository.folder().join(to_native(path));
        let inner = Repository::discover(&folder)?;
        if inner.folder() != folder {
            let message = format!("{} has a .git that is not a repository", folder.display());
            let hint = "repair it with `git submodule update --init`, or remove that .git";
            return Err(Problem::new(Code::SourceUnavailable, message, hint));
        }
        let path = join(prefix, path);
        let inner = record_repository(builder, &inner, &path, paths)?;
        uncommitted |= inner.uncommitted;
        let path = listing::to_relative(&path)?;
        builder.mounts.push(Mount { up: 0, path, tree: inner.tree, commit: inner.commit });
    }
    Ok(GitSource::new(tree, head.map(|head| head.id), uncommitted))
}

/// Stages every change in the index copy that `git` uses, and returns the resulting tree.
fn add_all(git: impl Fn() -> Git, scan: &WorkingTreeScan) -> Result<ObjectId> {
    let hidden = &scan.hidden;
    if !hidden.is_empty() {
        // Git applies only one of these options in each call.
        for flag in ["--no-assume-unchanged", "--no-skip-worktree"] {
            git().call("update-index -z").arg(flag).arg("--stdin").input_records(hidden).run()?;
        }
    }
    let what = "the working tree holds something that Git cannot record";
    let hint = "correct it, or list it in .gitignore";
    let run = |add: Git| add.run().map_err(git::reclassify(Code::SourceUnavailable, what, hint));
    // This saves a walk through every folder if nothing is untracked. It also stages the tracked
    // files among build output, which the pathspecs below exclude.
    if !scan.has_untracked || !scan.build_output.is_empty() {
        run(git().call("add --update"))?;
    }
    if scan.has_untracked {
        let exclude = |folder: &BString| [b":(exclude,literal)", folder.as_slice()].concat();
        let add = git().call("add --all --pathspec-from-file=- --pathspec-file-nul");
        let of_jj = scan.has_jj_folder.then(|| jj::FOLDER.into());
        run(add.input_records(scan.build_output.iter().chain(&of_jj).map(exclude)))?;
    }
    // From 2.54 on, `git add` passes over a submodule that has `ignore = all`.
    if !scan.submodules.is_empty() {
        run(git().call("update-index --add -z --stdin").input_records(&scan.submodules))?;
    }
    git().call("write-tree --missing-ok").object()
}

impl WorkingTreeScan {
    /// Lists the tracked and untracked files, and has `index` reread those that could hide an edit.
    fn run(git: Git, root: &Path, index: &IndexCopy) -> Result<Self> {
        let output = git.call("ls-files -z -v --stage --others --exclude-standard").run()?;
        let (mut scan, mut build_output) = (Self::default(), BuildOutputFinder::new(root));
        for record in git::records(&output) {
            let (path, nested, tag) = match record.strip_prefix(b"? ") {
                Some(path) => (path.strip_suffix(b"/").unwrap_or(path), path.ends_with(b"/"), b'?'),
                None => {
                    let ([_, mode, _, _], path) = listing::fields(record)?;
                    (path, Kind::from_mode(mode)? == Kind::Folder, record[0])
                }
            };
            if tag == b'?' && build_output.covers(path) {
                continue;
            }
            if tag == b'?' && listing::inside(jj::FOLDER.as_bytes(), path).is_some() {
                scan.has_jj_folder = true;
                continue;
            }
            scan.has_untracked |= tag == b'?';
            let file = root.join(to_native(path));
            let status = status_of(&file)?;
            // A sparse checkout's absent files are not deletions.
            let skipped = tag.eq_ignore_ascii_case(&b'S');
            if tag == b'h' || (skipped && status.is_some()) {
                scan.hidden.push(path.into());
            }
            match status {
                Some(status) => {
                    index.recheck_if_racy(&status)?;
                    if tag == b'?' {
                        scan.large_files.consider(path, &file, &status);
                    }
                    scan.present.push((path.into(), status.len()));
                }
                None if (nested || !skipped) && file.join(".git").exists() => {
                    scan.submodules.insert(path.into());
                }
                None if nested && file.read_dir().is_ok_and(|mut it| it.next().is_some()) => {
                    scan.copied.insert(path.into());
                }
                None => scan.absent.push(path.into()),
            }
        }
        // A path in conflict is listed once for each side.
        scan.present.dedup();
        scan.build_output = build_output.into_folders();
        Ok(scan)
    }
}

/// Returns the id of the blob that a snapshot would send for one file, without storing it.
pub(crate) fn object_of(outermost: &Repository, path: &RelativePath) -> Result<Option<ObjectId>> {
    let Some(file) = path.below(outermost.folder()) else { return Ok(None) };
    let Some(status) = status_of(&file)? else { return Ok(None) };
    let repository = Repository::discover(file.parent().unwrap_or(&file))?;
    let hash = || repository.git().call("hash-object --no-filters --stdin");
    if status.is_symlink() {
        return hash().input(link_text(&file)?).object().map(Some);
    }
    let file = dunce::canonicalize(&file).at("find", &file)?;
    let inside = file.strip_prefix(repository.folder()).map_err(Problem::internal)?;
    // The leading dot keeps a colon from being read as pathspec magic.
    let name = Path::new(".").join(inside);
    let filter = repository.git().call("check-attr");
    if repository.git().call("check-ignore -q").arg(&name).run_query()?.is_some()
        || !filters::filtered(filter, [&listing::from_native(inside)])?.is_empty()
    {
        return hash().stdin_from(File::open(&file).at("read", &file)?).object().map(Some);
    }
    // How line endings are stored depends on what the index holds already.
    let folder = bare::temporary_folder_in(&std::env::temp_dir())?;
    let index = IndexCopy::new(&repository, folder.path())?;
    index.recheck_if_racy(&status)?;
    let git = || index.apply_to(repository.git()).env("GIT_LITERAL_PATHSPECS", "1");
    for flag in ["--no-assume-unchanged", "--no-skip-worktree"] {
        // This fails for an untracked file, which has no flags to clear.
        _ = git().call("update-index").arg(flag).arg(&name).run();
    }
    git().call("update-index --add --replace --info-only").arg(&name).run()?;
    let listed = git().call("ls-files --stage").arg(&name).run()?;
    git::object_id(listed.split_str(" ").nth(1).unwrap_or_default()).map(Some)
}
