//! The Cargo project that the benchmark builds and edits.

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
    process::{clean_command, time},
};

/// A private clone of the chosen repository, or a generated workspace.
pub(super) struct Project<'a> {
    pub(super) checkout: PathBuf,
    /// Cargo's arguments.
    pub(super) args: &'a [String],
    options: &'a Options,
    /// How many edits have been made, which makes each one different.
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
                time(clean_command("cargo").arg("fetch").current_dir(&checkout))?;
            }
            None => {
                generated::write(&checkout)?;
                init_repository(&checkout)?;
            }
        }
        Ok(Self { checkout, args: &options.cargo, options, edits: AtomicU32::new(0) })
    }

    /// Returns the local Cargo command, in `checkout`.
    pub(super) fn cargo(&self, checkout: &Path) -> Command {
        let mut cargo = clean_command("cargo");
        cargo.args(self.args).current_dir(checkout);
        cargo
    }

    /// Adds a Git worktree beside the checkout, and returns its path.
    pub(super) fn worktree(&self, name: &str) -> Result<PathBuf> {
        git(&self.checkout, &["worktree", "add", "--detach", &format!("../{name}")])?;
        Ok(self.checkout.with_file_name(name))
    }

    /// Appends a line of code that no earlier edit has had, so no cache can know it.
    pub(super) fn edit(&self, checkout: &Path) -> Result<()> {
        let line = format!("const _: u32 = {};", self.edits.fetch_add(1, Ordering::Relaxed));
        append(&checkout.join(&self.options.edit), &line).context("choose a file with --edit")
    }

    /// Appends a line to the file that no build reads.
    pub(super) fn edit_unread(&self) -> Result<()> {
        let file = self.checkout.join(&self.options.unread);
        append(&file, "One more line.").context("choose a file with --unread")
    }

    pub(super) fn commit(&self) -> Result<()> {
        git(&self.checkout, &["commit", "--all", "--allow-empty", "--message", "Edit"])
    }
}

/// Turns the folder of a Cargo project into a Git repository with one commit.
pub(super) fn init_repository(folder: &Path) -> Result<()> {
    fs::write(folder.join(".gitignore"), "/target\n")?;
    time(clean_command("cargo").arg("generate-lockfile").current_dir(folder))?;
    git(folder, &["init"])?;
    git(folder, &["add", "."])?;
    git(folder, &["commit", "--message", "Start"])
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
