//! The Cargo project that the benchmark builds and edits.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicU32, Ordering},
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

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
        let Some(repository) = &options.repository else {
            return Self::generated(options, scratch, generated::write);
        };
        let checkout = scratch.join("checkout");
        time(Command::new("git").args(["clone", "--", repository]).arg(&checkout))?;
        let commit = options.commit.as_deref().unwrap_or("HEAD");
        git(&checkout, &["checkout", "--detach", commit])?;
        time(clean_command("cargo").arg("fetch").current_dir(&checkout))?;
        Ok(Self { checkout, args: &options.cargo, options, edits: AtomicU32::new(0) })
    }

    /// Returns the project that `write` puts in a folder.
    pub(super) fn generated(
        options: &'a Options,
        scratch: &Path,
        write: fn(&Path) -> std::io::Result<()>,
    ) -> Result<Self> {
        let checkout = scratch.join("checkout");
        write(&checkout)?;
        init_repository(&checkout)?;
        Ok(Self { checkout, args: &options.cargo, options, edits: AtomicU32::new(0) })
    }

    /// Returns the local Cargo command, in `checkout`.
    pub(super) fn cargo(&self, checkout: &Path) -> Command {
        let mut cargo = clean_command("cargo");
        cargo.args(self.args).current_dir(checkout);
        cargo
    }

    /// Fails unless the project has `file`, which `flag` named.
    pub(super) fn require_file(&self, file: &Path, flag: &str) -> Result<()> {
        ensure!(
            file.is_relative() && self.checkout.join(file).is_file(),
            "the project has no file {}\nhint: give {flag} a path from the repository's root",
            file.display()
        );
        Ok(())
    }

    /// Creates a temporary folder beside the checkout.
    pub(super) fn scratch_folder(&self) -> Result<TempDir> {
        Ok(TempDir::with_prefix_in("tool", self.checkout.with_file_name(""))?)
    }

    /// Adds a Git worktree at `path`, and returns the path.
    pub(super) fn worktree(&self, path: &Path) -> Result<PathBuf> {
        let text = path.to_str().context("the temporary folder's path is not UTF-8")?;
        git(&self.checkout, &["worktree", "add", "--detach", text])?;
        Ok(path.to_owned())
    }

    /// Returns the file of `checkout` that [`Self::edit`] changes.
    pub(super) fn edited_file(&self, checkout: &Path) -> PathBuf {
        checkout.join(&self.options.edit)
    }

    pub(super) fn edit(&self, checkout: &Path) -> Result<()> {
        self.edit_file(&self.edited_file(checkout)).context("choose a file with --edit")
    }

    /// Appends a line of code that no earlier edit has had, so no cache can know it.
    pub(super) fn edit_file(&self, file: &Path) -> Result<()> {
        append(file, &format!("const _: u32 = {};", self.next_edit()))
    }

    /// Adds a public function to the base crate, which no other checkout has.
    pub(super) fn edit_base(&self, checkout: &Path) -> Result<()> {
        let number = self.next_edit();
        let function = format!("/// An edit.\npub fn edit_{number}() -> u32 {{ {number} }}");
        append(&checkout.join(&self.options.base), &function)
    }

    fn next_edit(&self) -> u32 {
        self.edits.fetch_add(1, Ordering::Relaxed)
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

pub(super) fn git(folder: &Path, args: &[&str]) -> Result<()> {
    let settings =
        ["user.name=bench", "user.email=bench@example.com", "commit.gpgSign=false", "gc.auto=0"];
    let settings = settings.into_iter().flat_map(|setting| ["-c", setting]);
    time(Command::new("git").args(settings).args(args).current_dir(folder)).map(drop)
}

/// Appends a line to a file that exists.
pub(super) fn append(path: &Path, line: &str) -> Result<()> {
    let file = fs::File::options().append(true).open(path);
    let written = file.and_then(|mut file| writeln!(file, "{line}"));
    written.with_context(|| format!("cannot edit {}", path.display()))
}
