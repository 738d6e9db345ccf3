//! The file that carries a source's objects: one line that names the format, then a Git pack.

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
    history::History,
    repository::Repository,
    snapshot::Scratch,
};

/// Everything that a worker lacks of a source, if it has everything of the base.
#[derive(Debug)]
pub struct Pack {
    /// Which of the offered bases it builds on; none if it is complete in itself.
    pub base: Option<usize>,
    pub file: NamedTempFile,
}

fn header(format: ObjectFormat) -> String {
    format!("toki-pack/v1 {format}\n")
}

/// Opens a pack's file at the place where Git's part starts.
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

pub(crate) fn write(
    repository: &Repository,
    scratch: &Scratch,
    source: &GitSource,
    bases: &[GitSource],
) -> Result<Pack> {
    let history = source.history.as_ref().map(|blob| History::read(scratch.git(), blob));
    let history = history.transpose()?;
    let mut lines = Vec::new();
    // A commit travels without its ancestors, unless history was asked for.
    let alone =
        commits(source).filter(|id| history.is_none() || source.commit.as_ref() != Some(id));
    lines.extend(alone.map(|id| format!("--shallow {id}")));
    let tags = history.iter().flat_map(|history| &history.tags).map(|(id, _)| id);
    lines.extend(objects(source).chain(tags).map(ObjectId::to_string));

    let held = resolve(scratch.git(), bases.iter().flat_map(roots))?;
    let base = bases.iter().position(|base| {
        let commit = base.commit.as_ref().map(tree_of);
        commit.into_iter().chain([base.tree.to_string()]).any(|name| held.contains_key(&name))
    });
    if let Some(base) = base.map(|index| &bases[index]) {
        lines.extend(roots(base).filter_map(|name| held.get(&name)).map(|id| format!("^{id}")));
        if let Some(ours) = &history {
            lines.extend(shared_history(scratch, ours, base)?.iter().map(|id| format!("^{id}")));
        }
    }

    let mut file = scratch.file()?;
    file.write_all(header(repository.format).as_bytes()).at("write", file.path())?;
    // In the user's repository, since only there can a partial clone get what it lacks.
    (scratch.user_git(repository))
        .call("pack-objects --revs --stdout --quiet --delta-base-offset --no-use-bitmap-index")
        // It reuses the deltas that there are. Looking for more costs far more than they save.
        .arg("--window=0")
        .input(lines.join("\n") + "\n")
        .writing(file.as_file().try_clone().at("write", file.path())?)
        .run()
        .map_err(unavailable)?;
    file.rewind().at("read", file.path())?;
    Ok(Pack { base, file })
}

pub(crate) fn unavailable(problem: Problem) -> Problem {
    let hint = "if this is a partial clone, check that its remote answers; otherwise try again";
    git::meaning(Code::SourceUnavailable, "the source's objects cannot be read", hint)(problem)
}

/// The tips of the history that a worker has through `base`, as far as we have them too.
fn shared_history(scratch: &Scratch, ours: &History, base: &GitSource) -> Result<Vec<ObjectId>> {
    let Some(blob) = &base.history else { return Ok(Vec::new()) };
    // Another clone's list is not here, and a history that ends elsewhere may lack what ours has.
    let theirs = History::read(scratch.git(), blob).ok();
    let Some(theirs) = theirs.filter(|it| it.shallow.iter().all(|id| ours.shallow.contains(id)))
    else {
        return Ok(Vec::new());
    };
    let tips = theirs.tags.iter().map(|(id, _)| id).chain(&base.commit);
    Ok(resolve(scratch.git(), tips.map(ObjectId::to_string))?.into_values().collect())
}

/// The objects that these names stand for, without those that are missing.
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

/// Names for every tree and blob of which a worker that has this source has everything.
pub(crate) fn roots(source: &GitSource) -> impl Iterator<Item = String> {
    contents(source).map(ObjectId::to_string).chain(commits(source).map(tree_of))
}

pub(crate) fn tree_of(commit: &ObjectId) -> String {
    format!("{commit}^{{commit}}^{{tree}}")
}

/// Every object that a source names.
pub(crate) fn objects(source: &GitSource) -> impl Iterator<Item = &ObjectId> {
    contents(source).chain(commits(source))
}

fn contents(source: &GitSource) -> impl Iterator<Item = &ObjectId> {
    let mounts = source.mounts.iter().map(|mount| &mount.tree);
    [&source.tree].into_iter().chain(mounts).chain(&source.overlay).chain(&source.history)
}

fn commits(source: &GitSource) -> impl Iterator<Item = &ObjectId> {
    source.commit.iter().chain(source.mounts.iter().filter_map(|mount| mount.commit.as_ref()))
}
