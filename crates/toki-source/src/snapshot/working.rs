//! Records a working tree and its submodules through copies of their indexes.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io,
    path::Path,
    thread,
};

use bstr::{BString, ByteSlice};
use toki_model::{Code, GitSource, IoContext, Mount, ObjectId, Problem, RelativePath, Result};

use super::{
    Draft, filters, include, outside,
    verbatim::{link_text, status_of},
};
use crate::{
    Kind, bare,
    git::{self, Git, joined},
    listing::{self, join, to_native},
    repository::Repository,
};

/// Paths from the root of the outermost repository.
#[derive(Default)]
struct Paths {
    recorded: BTreeSet<BString>,
    /// Those to send as they are on disk.
    verbatim: BTreeSet<BString>,
    /// Those to send although Git would not record them, if they exist.
    extras: BTreeSet<BString>,
}

/// What an index and its working tree hold, by their own paths.
#[derive(Default)]
struct Survey {
    /// Files and links on disk, and their sizes.
    present: Vec<(BString, u64)>,
    /// Entries whose flags would hide an edit.
    hidden: Vec<BString>,
    submodules: BTreeSet<BString>,
    /// Submodules whose folders hold files but no repository, which Git overlooks.
    copied: BTreeSet<BString>,
}

pub(super) fn record(
    draft: &mut Draft,
    repository: &Repository,
    include: &[String],
) -> Result<GitSource> {
    let root = repository.folder();
    let mut paths = Paths::default();
    let source = record_one(draft, repository, b"", &mut paths)
        .inspect_err(|problem| draft.scratch.suspect(problem))?;

    paths.extras.extend(include::matches(root, include)?);
    let manifests = paths.recorded.iter().map(|path| listing::split(path));
    let manifests = manifests.filter(|(_, name)| *name == b"Cargo.toml");
    paths.extras.extend(manifests.map(|(folder, _)| join(folder, "Cargo.lock")));
    for path in paths.extras.difference(&paths.recorded) {
        if let Some(status) = status_of(&root.join(to_native(path)))? {
            draft.allowance.spend(path, status.len())?;
            paths.verbatim.insert(path.clone());
        }
    }
    draft.overlay = draft.copy(root, paths.verbatim)?;
    Ok(source)
}

fn record_one(
    draft: &mut Draft,
    repository: &Repository,
    prefix: &[u8],
    paths: &mut Paths,
) -> Result<GitSource> {
    draft.scratch.borrow(repository);
    let folder = draft.scratch.folder()?;
    let index = folder.path().join("index");
    copy_index(repository, &index)?;
    let git = || trusting_nothing(draft.scratch.user_git(repository)).index(&index);

    let (head, survey) = thread::scope(|scope| {
        let head = scope.spawn(|| repository.head());
        let survey = Survey::take(git(), repository.folder());
        (joined(head), survey)
    });
    let (head, survey) = (head?, survey?);
    for (path, size) in &survey.present {
        let path = join(prefix, path);
        draft.allowance.spend(&path, *size)?;
        paths.recorded.insert(path);
    }
    let (filtered, tree) = thread::scope(|scope| {
        let present = survey.present.iter().map(|(path, _)| path);
        let filtered = scope.spawn(|| filters::filtered(git().call("check-attr"), present));
        let tree = add_all(git, &survey.hidden);
        (joined(filtered), tree)
    });
    let tree = tree?;
    for (path, filter) in filtered? {
        let whole = join(prefix, &path);
        filter.require_contents(&repository.folder().join(to_native(&path)), &whole)?;
        paths.verbatim.insert(whole);
    }

    for path in &survey.copied {
        let folder = repository.folder().join(to_native(path));
        outside::list(&draft.scratch, &folder, &join(prefix, path), None, &mut paths.extras)?;
    }

    let mut uncommitted = head.as_ref().is_none_or(|head| head.tree != tree);
    for path in &survey.submodules {
        let folder = repository.folder().join(to_native(path));
        let inner = Repository::around(&folder)?;
        if inner.folder() != folder {
            let message = format!("{} has a .git that is not a repository", folder.display());
            let hint = "repair it with `git submodule update --init`, or remove that .git";
            return Err(Problem::new(Code::SourceUnavailable, message, hint));
        }
        let path = join(prefix, path);
        let inner = record_one(draft, &inner, &path, paths)?;
        uncommitted |= inner.uncommitted;
        let path = listing::to_relative(&path)?;
        draft.mounts.push(Mount { up: 0, path, tree: inner.tree, commit: inner.commit });
    }
    Ok(GitSource::new(tree, head.map(|head| head.id), uncommitted))
}

fn add_all(git: impl Fn() -> Git, hidden: &[BString]) -> Result<ObjectId> {
    if !hidden.is_empty() {
        // Git heeds only one of these options in a call.
        for flag in ["--no-assume-unchanged", "--no-skip-worktree"] {
            git().call("update-index -z").arg(flag).arg("--stdin").records(hidden).run()?;
        }
    }
    let what = "the working tree holds something that Git cannot record";
    let hint = "correct it, or list it in .gitignore";
    git().call("add --all").run().map_err(git::meaning(Code::SourceUnavailable, what, hint))?;
    git().call("write-tree --missing-ok").object()
}

impl Survey {
    fn take(git: Git, root: &Path) -> Result<Self> {
        let output = git.call("ls-files -z -v --stage --others --exclude-standard").run()?;
        let mut survey = Self::default();
        for record in git::records(&output) {
            let (path, nested, tag) = match record.strip_prefix(b"? ") {
                Some(path) => (path.strip_suffix(b"/").unwrap_or(path), path.ends_with(b"/"), b'?'),
                None => {
                    let ([_, mode, _, _], path) = listing::fields(record)?;
                    (path, Kind::from_mode(mode)? == Kind::Folder, record[0])
                }
            };
            let file = root.join(to_native(path));
            let status = status_of(&file)?;
            // A sparse checkout's absent files are not deletions.
            let skipped = tag.eq_ignore_ascii_case(&b'S');
            if tag == b'h' || (skipped && status.is_some()) {
                survey.hidden.push(path.into());
            }
            match status {
                Some(status) => survey.present.push((path.into(), status.len())),
                None if (nested || !skipped) && file.join(".git").exists() => {
                    survey.submodules.insert(path.into());
                }
                None if nested && file.read_dir().is_ok_and(|mut it| it.next().is_some()) => {
                    survey.copied.insert(path.into());
                }
                None => {}
            }
        }
        // A path in conflict is listed once for each side.
        survey.present.dedup();
        Ok(survey)
    }
}

/// Turns off every shortcut by which Git may overlook an edit.
fn trusting_nothing(git: Git) -> Git {
    git.set("core.ignoreStat", "false")
        .set("core.checkStat", "default")
        .set("core.trustctime", "true")
        .set("core.untrackedCache", "false")
        .set("core.safecrlf", "false")
        .set("add.ignoreErrors", "false")
}

/// The copy keeps the time of the original, by which Git knows which entries it cannot trust.
fn copy_index(repository: &Repository, copy: &Path) -> Result<()> {
    let path = repository.git_dir.join("index");
    let mut original = match File::open(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        opened => opened.at("read", &path)?,
    };
    let modified = original.metadata().and_then(|status| status.modified()).at("read", &path)?;
    let mut file = File::create(copy).at("create", copy)?;
    io::copy(&mut original, &mut file).and_then(|_| file.set_modified(modified)).at("write", copy)
}

/// The object that one file would be sent as, found without storing it.
pub(crate) fn object_of(outermost: &Repository, path: &RelativePath) -> Result<Option<ObjectId>> {
    let Some(file) = path.below(outermost.folder()) else { return Ok(None) };
    let Some(status) = status_of(&file)? else { return Ok(None) };
    let repository = Repository::around(file.parent().unwrap_or(&file))?;
    let hash = || repository.git().call("hash-object --no-filters --stdin");
    if status.is_symlink() {
        return hash().input(link_text(&file)?).object().map(Some);
    }
    let file = dunce::canonicalize(&file).at("find", &file)?;
    let inside = file.strip_prefix(repository.folder()).map_err(Problem::internal)?;
    // The leading dot keeps a colon from being read as a pattern's magic.
    let name = Path::new(".").join(inside);
    let filter = repository.git().call("check-attr");
    if repository.git().call("check-ignore -q").arg(&name).ask()?.is_some()
        || !filters::filtered(filter, [&listing::from_native(inside)])?.is_empty()
    {
        return hash().reading(fs::File::open(&file).at("read", &file)?).object().map(Some);
    }
    // How line endings are stored depends on what the index holds already.
    let folder = bare::folder_in(&std::env::temp_dir())?;
    let index = folder.path().join("index");
    copy_index(&repository, &index)?;
    let git = || {
        let git = trusting_nothing(repository.git()).index(&index);
        git.set("core.splitIndex", "false").env("GIT_LITERAL_PATHSPECS", "1")
    };
    for options in ["--no-assume-unchanged", "--no-skip-worktree"] {
        // This fails for an untracked file, which has no flags to clear.
        _ = git().call("update-index").arg(options).arg(&name).run();
    }
    git().call("update-index --add --replace --info-only").arg(&name).run()?;
    let listed = git().call("ls-files --stage").arg(&name).run()?;
    git::object_id(listed.split_str(" ").nth(1).unwrap_or_default()).map(Some)
}
