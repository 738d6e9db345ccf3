//! Writes and opens packs. A pack carries a source's objects: a header line, then a Git packfile.

use std::{
    collections::HashMap,
    fs::File,
    io::{Read, Seek, SeekFrom, Write},
    path::Path,
};

use bstr::ByteSlice;
use tempfile::NamedTempFile;
use toki_model::{Code, GitSource, IoContext, ObjectFormat, ObjectId, Problem, Result};

use crate::{
    git::{self, Git},
    history::HistoryBlob,
    object_cache::ObjectCache,
    repository::Repository,
};

/// The objects of a source that a worker lacks, given that it has all those of the base.
#[derive(Debug)]
pub struct Pack {
    /// The index of the offered base that the pack builds on. It is absent if the pack is complete.
    pub base: Option<usize>,
    /// The pack's file, positioned at its start.
    pub file: NamedTempFile,
}

fn header(format: ObjectFormat) -> String {
    format!("toki-pack/v1 {format}\n")
}

/// Opens a pack, checks its header, and positions the file at the Git packfile.
pub(crate) fn open(path: &Path) -> Result<(ObjectFormat, File)> {
    let mut file = File::open(path).at("open", path)?;
    let mut start = Vec::new();
    (&file).take(64).read_to_end(&mut start).at("read", path)?;
    let fits = |format: &&ObjectFormat| start.starts_with(header(**format).as_bytes());
    let &format = ObjectFormat::ALL.iter().find(fits).ok_or_else(|| {
        Problem::new(
            Code::SourceCorrupt,
            "the source's pack is damaged, or from a newer Toki",
            "run the same release of Toki on the client and the worker",
        )
    })?;
    file.seek(SeekFrom::Start(header(format).len() as u64)).at("read", path)?;
    Ok((format, file))
}

/// Packs `source` against the first of `bases` whose commit or tree is available locally.
pub(crate) fn write(
    repository: &Repository,
    cache: &ObjectCache,
    source: &GitSource,
    bases: &[GitSource],
) -> Result<Pack> {
    let history = source.history.as_ref().map(|blob| HistoryBlob::read(cache.git(), blob));
    let history = history.transpose()?;
    let mut lines = Vec::new();
    // A commit is sent without its ancestors, unless history was requested.
    let shallow =
        commits(source).filter(|id| history.is_none() || source.commit.as_ref() != Some(id));
    lines.extend(shallow.map(|id| format!("--shallow {id}")));
    let tags = history.iter().flat_map(|history| &history.tags).map(|(id, _)| id);
    lines.extend(objects(source).chain(tags).map(ObjectId::to_string));

    let available = resolve(cache.git(), bases.iter().flat_map(roots))?;
    let base = bases.iter().position(|base| {
        let commit = base.commit.as_ref().map(tree_of);
        commit.into_iter().chain([base.tree.to_string()]).any(|name| available.contains_key(&name))
    });
    if let Some(base) = base.map(|index| &bases[index]) {
        lines
            .extend(roots(base).filter_map(|name| available.get(&name)).map(|id| format!("^{id}")));
        if let Some(ours) = &history {
            lines.extend(shared_history(cache, ours, base)?.iter().map(|id| format!("^{id}")));
        }
    }

    let mut file = cache.temporary_file()?;
    file.write_all(header(repository.format).as_bytes()).at("write", file.path())?;
    // This runs in the user's repository, since only there can a partial clone fetch what it lacks.
    (cache.user_git(repository))
        .call("pack-objects --revs --stdout --quiet --delta-base-offset --no-use-bitmap-index")
        // Existing deltas are reused. Searching for more costs far more time than it saves.
        .arg("--window=0")
        .input(lines.join("\n") + "\n")
        .stdout_to(file.as_file().try_clone().at("write", file.path())?)
        .run()
        .map_err(unavailable)?;
    file.rewind().at("read", file.path())?;
    Ok(Pack { base, file })
}

/// Turns a Git failure to read objects into `source_unavailable`.
pub(crate) fn unavailable(problem: Problem) -> Problem {
    let hint =
        "if this is a partial clone, check that its remote is reachable; otherwise try again";
    git::reclassify(Code::SourceUnavailable, "the source's objects cannot be read", hint)(problem)
}

/// Returns the commits and tags whose history the worker has from `base`, and the client has too.
fn shared_history(
    cache: &ObjectCache,
    ours: &HistoryBlob,
    base: &GitSource,
) -> Result<Vec<ObjectId>> {
    let Some(blob) = &base.history else { return Ok(Vec::new()) };
    // Another clone's history blob is missing here, and a shallower history may lack what ours has.
    let theirs = HistoryBlob::read(cache.git(), blob).ok();
    let Some(theirs) = theirs.filter(|it| it.shallow.iter().all(|id| ours.shallow.contains(id)))
    else {
        return Ok(Vec::new());
    };
    let tips = theirs.tags.iter().map(|(id, _)| id).chain(&base.commit);
    Ok(resolve(cache.git(), tips.map(ObjectId::to_string))?.into_values().collect())
}

/// Resolves Git revision names to object ids, leaving out those that are missing.
pub(crate) fn resolve(
    git: Git,
    names: impl Iterator<Item = String>,
) -> Result<HashMap<String, ObjectId>> {
    let names: Vec<_> = names.collect();
    if names.is_empty() {
        return Ok(HashMap::new());
    }
    let git = git.call("cat-file --batch-check=%(objectname)");
    let output = git.input(names.join("\n") + "\n").run()?;
    let found = |(name, line)| Some((name, git::object_id(line).ok()?));
    Ok(names.into_iter().zip(output.lines()).filter_map(found).collect())
}

/// Returns revision names for the top-level trees and blobs of a source. A worker that has the
/// source has everything reachable from them.
pub(crate) fn roots(source: &GitSource) -> impl Iterator<Item = String> {
    contents(source).map(ObjectId::to_string).chain(commits(source).map(tree_of))
}

/// Returns the revision name of a commit's tree. It does not resolve if `commit` is not a commit.
pub(crate) fn tree_of(commit: &ObjectId) -> String {
    format!("{commit}^{{commit}}^{{tree}}")
}

/// Returns every object id in the description of a source.
pub(crate) fn objects(source: &GitSource) -> impl Iterator<Item = &ObjectId> {
    contents(source).chain(commits(source))
}

/// Returns a source's trees and its history blob.
fn contents(source: &GitSource) -> impl Iterator<Item = &ObjectId> {
    let mounts = source.mounts.iter().map(|mount| &mount.tree);
    [&source.tree].into_iter().chain(mounts).chain(&source.overlay).chain(&source.history)
}

/// Returns the commits of a source and its submodules.
fn commits(source: &GitSource) -> impl Iterator<Item = &ObjectId> {
    source.commit.iter().chain(source.mounts.iter().filter_map(|mount| mount.commit.as_ref()))
}
