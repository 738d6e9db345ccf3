//! The project that is measured, in a clone of its own.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicU32, Ordering},
};

use anyhow::{Context, Result};

use super::{
    Options, generated,
    process::{plain, time},
};

pub(super) struct Project<'a> {
    pub(super) checkout: PathBuf,
    /// Cargo's arguments.
    pub(super) args: &'a [String],
    options: &'a Options,
    edits: AtomicU32,
}

impl<'a> Project<'a> {
    pub(super) fn new(options: &'a Options, scratch: &Path) -> Result<Self> {
        let checkout = scratch.join("checkout");
        match &options.repository {
            Some(repository) => {
                time(Command::new("git").args(["clone", "--", repository]).arg(&checkout))?;
                let commit = options.commit.as_deref().unwrap_or("HEAD");
                git(&checkout, &["checkout", "--detach", commit])?;
                time(plain("cargo").arg("fetch").current_dir(&checkout))?;
            }
            None => {
                generated::write(&checkout)?;
                commit_anew(&checkout)?;
            }
        }
        Ok(Self { checkout, args: &options.cargo, options, edits: AtomicU32::new(0) })
    }

    pub(super) fn cargo(&self, checkout: &Path) -> Command {
        let mut cargo = plain("cargo");
        cargo.args(self.args).current_dir(checkout);
        cargo
    }

    pub(super) fn worktree(&self, name: &str) -> Result<PathBuf> {
        git(&self.checkout, &["worktree", "add", "--detach", &format!("../{name}")])?;
        Ok(self.checkout.with_file_name(name))
    }

    /// Makes an edit to code that is like no other.
    pub(super) fn edit(&self, checkout: &Path) -> Result<()> {
        let line = format!("const _: u32 = {};", self.edits.fetch_add(1, Ordering::Relaxed));
        append(&checkout.join(&self.options.edit), &line).context("choose a file with --edit")
    }

    pub(super) fn edit_unread(&self) -> Result<()> {
        let file = self.checkout.join(&self.options.unread);
        append(&file, "One more line.").context("choose a file with --unread")
    }

    pub(super) fn commit(&self) -> Result<()> {
        git(&self.checkout, &["commit", "--all", "--allow-empty", "--message", "Edit"])
    }
}

/// Makes a folder that holds a Cargo project a repository with one commit.
pub(super) fn commit_anew(folder: &Path) -> Result<()> {
    fs::write(folder.join(".gitignore"), "/target\n")?;
    time(plain("cargo").arg("generate-lockfile").current_dir(folder))?;
    [&["init"][..], &["add", "."], &["commit", "--message", "Start"]]
        .into_iter()
        .try_for_each(|args| git(folder, args))
}

fn git(folder: &Path, args: &[&str]) -> Result<()> {
    let settings =
        ["user.name=bench", "user.email=bench@example.com", "commit.gpgSign=false", "gc.auto=0"];
    let settings = settings.into_iter().flat_map(|setting| ["-c", setting]);
    time(Command::new("git").args(settings).args(args).current_dir(folder)).map(drop)
}

fn append(path: &Path, line: &str) -> Result<()> {
    let file = fs::File::options().append(true).open(path);
    let written = file.and_then(|mut file| writeln!(file, "{line}"));
    written.with_context(|| format!("cannot edit {}", path.display()))
}
