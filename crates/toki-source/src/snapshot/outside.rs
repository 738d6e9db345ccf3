//! Records folders outside the repository byte for byte, whether or not they are in Git.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use bstr::BString;
use toki_model::{Code, IoContext, Mount, Problem, RelativePath, Result};

use super::{build_output::BuildOutputFinder, builder::SnapshotBuilder};
use crate::{
    file_metadata::status_of,
    git::{self, Git},
    listing::{from_native, join, to_native, to_relative},
};

/// Adds a mount for each outermost one of `folders`. Returns the source's `place`: the path to give
/// the repository's root on the worker, or the empty path if its name does not matter.
pub(super) fn record(
    builder: &mut SnapshotBuilder,
    root: &Path,
    folders: &[PathBuf],
) -> Result<RelativePath> {
    let mut outermost = BTreeMap::<&Path, BTreeSet<BString>>::new();
    let sorted: BTreeSet<_> = folders.iter().filter(|it| !it.starts_with(root)).collect();
    for folder in sorted {
        if !folder.is_dir() {
            return Err(unavailable(folder, "it is not a folder"));
        }
        let outer = outermost.keys().copied().find(|outer| folder.starts_with(outer));
        let outer = outer.unwrap_or(folder);
        let prefix = from_native(folder.strip_prefix(outer).map_err(Problem::internal)?);
        list(builder, folder, &prefix, Some(root), outermost.entry(outer).or_default())?;
    }

    for (folder, paths) in outermost {
        let climb = |(up, above)| Some((u8::try_from(up).ok()?, folder.strip_prefix(above).ok()?));
        let (up, below) = (root.ancestors().enumerate().find_map(climb))
            .ok_or_else(|| unavailable(folder, "no relative path leads to it"))?;
        let below = from_native(below);
        let shown = join(vec![".."; up.into()].join("/"), &below);
        for path in &paths {
            let size = status_of(&folder.join(to_native(path)))?.map_or(0, |status| status.len());
            builder.size_limits.count_file(&join(&shown, path), size)?;
        }
        let items = builder.store_raw_files(folder, paths)?;
        let tree = builder.store_tree(items)?;
        builder.mounts.push(Mount { up, path: to_relative(&below)?, tree, commit: None });
    }

    // Leave the names out where possible, so that worktrees share a workspace.
    if !folders.iter().any(|folder| root.starts_with(folder)) {
        return Ok(RelativePath::root());
    }
    let top = root.ancestors().last().unwrap_or(root);
    to_relative(&from_native(root.strip_prefix(top).map_err(Problem::internal)?))
}

/// Adds to `paths`, under `prefix`, the files in `folder` that Git tracks or would add. It skips
/// untracked build output, and the files below `except`.
pub(super) fn list(
    builder: &mut SnapshotBuilder,
    folder: &Path,
    prefix: &[u8],
    except: Option<&Path>,
    paths: &mut BTreeSet<BString>,
) -> Result<()> {
    let caches = caches_in(folder)?;
    let files = |git: Git| {
        let git = git.call("ls-files -z -t --cached --others --exclude-standard");
        caches.iter().fold(git, Git::arg).run()
    };
    // The folder may be in no repository, or in one that ignores all of it, as a home folder's may.
    let output = match files(Git::user(folder)) {
        Ok(output) if git::records(&output).any(|record| !record.ends_with(b" ./")) => output,
        _ => files(builder.cache.own_git().work_tree(folder))?,
    };
    let mut build_output = BuildOutputFinder::new(folder);
    for record in git::records(&output) {
        let [tag, b' ', path @ ..] = record else { return Err(git::unexpected(record)) };
        let path = path.strip_suffix(b"/").unwrap_or(path);
        let file = folder.join(to_native(path));
        if except.is_some_and(|except| file.starts_with(except))
            || (*tag == b'?' && build_output.covers(path))
        {
            continue;
        }
        if status_of(&file)?.is_some() {
            paths.insert(join(prefix, path));
        } else if file.join(".git").exists() {
            list(builder, &file, &join(prefix, path), except, paths)?;
        }
    }
    builder.note_build_output(folder, &build_output.into_folders());
    Ok(())
}

/// Returns pathspecs that exclude the subfolders that have a `CACHEDIR.TAG`, whichever tool wrote it.
fn caches_in(folder: &Path) -> Result<Vec<OsString>> {
    let mut options = Vec::new();
    for entry in fs::read_dir(folder).at("read", folder)? {
        let entry = entry.at("read", folder)?;
        if entry.path().join("CACHEDIR.TAG").is_file() {
            let parts = [":(exclude,literal)".into(), entry.file_name()];
            options.push(parts.into_iter().collect());
        }
    }
    Ok(options)
}

fn unavailable(folder: &Path, why: &str) -> Problem {
    Problem::new(
        Code::SourceUnavailable,
        format!("the build needs {}, which cannot be sent: {why}", folder.display()),
        "correct the path that names it, or put the folder beside the repository",
    )
}
