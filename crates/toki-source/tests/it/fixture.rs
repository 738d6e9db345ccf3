//! The test fixture: a temporary folder with repositories, a client's cache and a worker's store.

use std::{
    collections::BTreeMap,
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, SystemTime},
};

use tempfile::TempDir;
use toki_model::{Digest, GitSource, Problem, Result};
use toki_source::{Checkout, Pack, Snapshot, SnapshotOptions, Store, Tree};
use walkdir::WalkDir;

/// A client and a worker in the folder `top`.
pub(crate) struct Fixture {
    pub(crate) top: PathBuf,
    pub(crate) store: Store,
    pub(crate) options: SnapshotOptions,
    _folder: Option<TempDir>,
}

/// A folder that Git runs in: a user's repository, or a workspace.
#[derive(Clone)]
pub(crate) struct GitFolder(pub(crate) PathBuf);

/// Returns the problem with which a source was refused, and panics if it was accepted.
pub(crate) fn refusal(tree: Result<Box<dyn Tree>>) -> Problem {
    tree.err().expect("the source was accepted")
}

/// A source that has been written into a workspace.
pub(crate) struct PlacedTree {
    pub(crate) base: PathBuf,
    pub(crate) root: GitFolder,
    pub(crate) tree: Box<dyn Tree>,
}

impl Fixture {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self::at(dunce::canonicalize(folder.path()).unwrap(), Some(folder))
    }

    /// Opens a fixture in `top`. `folder`, if given, is deleted when the fixture is dropped.
    pub(crate) fn at(top: PathBuf, folder: Option<TempDir>) -> Self {
        let store = Store::open(&top.join("store")).unwrap();
        Self { options: SnapshotOptions::new(top.join("scratch")), top, store, _folder: folder }
    }

    pub(crate) fn folder(&self, name: &str) -> GitFolder {
        fs::create_dir_all(self.top.join(name)).unwrap();
        GitFolder(self.top.join(name))
    }

    /// Creates a repository with one commit of these files.
    pub(crate) fn repository(&self, name: &str, files: &[(&str, &str)]) -> GitFolder {
        let repository = self.folder(name);
        repository.git("init -b main");
        repository.commit(files);
        repository
    }

    /// Runs `git clone` with these options.
    pub(crate) fn clone(&self, options: &str, origin: &GitFolder, name: &str) -> GitFolder {
        let clone = self.folder(name);
        clone.git_with(&format!("clone {options}"), &[&origin.url(), "."]);
        clone
    }

    pub(crate) fn try_snapshot(&self, folder: &GitFolder) -> Result<Snapshot> {
        folder.checkout().snapshot(&self.options)
    }

    pub(crate) fn snapshot(&self, folder: &GitFolder) -> Snapshot {
        self.try_snapshot(folder).unwrap()
    }

    pub(crate) fn source(&self, folder: &GitFolder) -> GitSource {
        self.snapshot(folder).source().clone()
    }

    /// Takes a snapshot of the commit that is checked out.
    pub(crate) fn snapshot_head(&self, folder: &GitFolder) -> Result<Snapshot> {
        folder.checkout().commit(&folder.git("rev-parse HEAD"), &self.options)
    }

    pub(crate) fn import(&self, pack: &Pack) -> Digest {
        let digest = Digest::of(&fs::read(pack.file.path()).unwrap());
        self.store.import(&digest, pack.file.path()).unwrap();
        digest
    }

    /// Imports a complete pack of a snapshot, and writes the source into a new workspace.
    pub(crate) fn send_snapshot(&self, snapshot: &Snapshot) -> PlacedTree {
        self.import(&snapshot.pack(&[]).unwrap());
        self.place(self.store.tree(snapshot.source()).unwrap())
    }

    /// Takes a snapshot of a working tree, and writes it into a new workspace.
    pub(crate) fn send(&self, folder: &GitFolder) -> PlacedTree {
        self.send_snapshot(&self.snapshot(folder))
    }

    /// Writes a tree and its metadata into a new workspace.
    pub(crate) fn place(&self, tree: Box<dyn Tree>) -> PlacedTree {
        let base = TempDir::new_in(&self.top).unwrap().keep();
        let entries = tree.entries().unwrap();
        for entry in &entries {
            fs::create_dir_all(base.join(&entry.path).parent().unwrap()).unwrap();
        }
        tree.write(&base, &entries.iter().collect::<Vec<_>>()).unwrap();
        tree.write_metadata(&base, &[]).unwrap();
        PlacedTree { root: GitFolder(base.join(tree.root())), base, tree }
    }
}

impl GitFolder {
    pub(crate) fn checkout(&self) -> Checkout {
        Checkout::discover(&self.0).unwrap()
    }

    pub(crate) fn below(&self, path: &str) -> Self {
        Self(self.0.join(path))
    }

    pub(crate) fn url(&self) -> String {
        format!("file://{}", self.0.display())
    }

    pub(crate) fn write(&self, files: &[(&str, &str)]) {
        for (path, text) in files {
            fs::create_dir_all(self.0.join(path).parent().unwrap()).unwrap();
            fs::write(self.0.join(path), text).unwrap();
        }
    }

    pub(crate) fn read(&self, path: &str) -> String {
        fs::read_to_string(self.0.join(path)).unwrap()
    }

    pub(crate) fn remove(&self, path: &str) {
        fs::remove_file(self.0.join(path)).unwrap();
    }

    #[cfg(unix)]
    pub(crate) fn link(&self, path: &str, target: &str) {
        std::os::unix::fs::symlink(target, self.0.join(path)).unwrap();
    }

    #[cfg(unix)]
    pub(crate) fn make_executable(&self, path: &str) {
        let mode = std::os::unix::fs::PermissionsExt::from_mode(0o755);
        fs::set_permissions(self.0.join(path), mode).unwrap();
    }

    pub(crate) fn commit(&self, files: &[(&str, &str)]) -> String {
        self.write(files);
        self.git("add --all");
        self.git("commit --allow-empty -m change");
        self.git("rev-parse HEAD")
    }

    pub(crate) fn add_submodule(&self, url: &str, path: &str) {
        self.git_with("submodule add", &[url, path]);
        self.commit(&[]);
    }

    /// Turns Git LFS on for `*.bin`, in this repository alone.
    pub(crate) fn use_lfs(&self) {
        self.git("lfs install --local --skip-repo");
        self.commit(&[(".gitattributes", "*.bin filter=lfs -text")]);
    }

    pub(crate) fn git(&self, words: &str) -> String {
        self.git_with(words, &[])
    }

    pub(crate) fn git_with(&self, words: &str, args: &[&str]) -> String {
        self.run_with_input(self.command(words).args(args), b"")
    }

    /// Builds a Git command with a fixed identity and time, and none of this machine's
    /// configuration.
    pub(crate) fn command(&self, words: &str) -> Command {
        let mut git = Command::new("git");
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("GIT_")) {
            git.env_remove(name);
        }
        for role in ["AUTHOR", "COMMITTER"] {
            git.env(format!("GIT_{role}_NAME"), "A").env(format!("GIT_{role}_EMAIL"), "a@invalid");
            git.env(format!("GIT_{role}_DATE"), "1700000000 +0000");
        }
        git.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_CONFIG_GLOBAL", "/dev/null");
        git.args(["-c", "protocol.file.allow=always", "-c", "core.attributesFile=/dev/null"]);
        git.args(["-c", "core.excludesFile=/dev/null", "-c", "maintenance.auto=false"]);
        git.args(words.split_whitespace()).current_dir(&self.0);
        git
    }

    /// Runs a command with this input, asserts that it succeeds, and returns its output.
    pub(crate) fn run_with_input(&self, git: &mut Command, input: &[u8]) -> String {
        let piped = git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = piped.spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "{git:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
    }

    /// Returns every file and link outside `.git`, with its contents.
    pub(crate) fn contents(&self) -> BTreeMap<PathBuf, String> {
        let mut contents = self.contents_with_git();
        contents.retain(|path, _| !path.iter().any(|part| part == ".git"));
        contents
    }

    /// Returns every file and link, those in `.git` included, with its contents.
    pub(crate) fn contents_with_git(&self) -> BTreeMap<PathBuf, String> {
        let entries = WalkDir::new(&self.0).into_iter().map(Result::unwrap);
        let files = entries.filter(|entry| !entry.file_type().is_dir());
        let name = |path: &Path| path.strip_prefix(&self.0).unwrap().to_owned();
        files.map(|file| (name(file.path()), describe(file.path()))).collect()
    }

    pub(crate) fn modified(&self, path: &str) -> SystemTime {
        self.0.join(path).metadata().unwrap().modified().unwrap()
    }

    pub(crate) fn set_modified(&self, path: impl AsRef<Path>, time: SystemTime) {
        let file = fs::File::options().write(true).open(self.0.join(path)).unwrap();
        file.set_modified(time).unwrap();
    }
}

/// Builds a command that runs a test of this binary in a child process, which can have its own
/// environment or be killed. That test finds its folder through [`child_process_folder`].
pub(crate) fn in_child_process(launcher: &[&str], test: &str, folder: &Path) -> Command {
    let binary = std::env::current_exe().unwrap();
    let mut words = launcher.iter().map(Path::new).chain([binary.as_path()]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words).args([test, "--exact", "--include-ignored", "--nocapture"]);
    command.env("TOKI_SOURCE_TEST_FOLDER", folder);
    command
}

/// Returns the fixture's folder, if this process is such a child.
pub(crate) fn child_process_folder() -> Option<PathBuf> {
    std::env::var_os("TOKI_SOURCE_TEST_FOLDER").map(PathBuf::from)
}

pub(crate) fn assert_passes(command: &mut Command) {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
}

/// Returns text that compresses to about `bytes` bytes.
pub(crate) fn noise(seed: u8, bytes: usize) -> String {
    let blocks = (0..bytes / 32).map(|n| Digest::of(format!("{seed} {n}").as_bytes()).to_string());
    blocks.collect()
}

pub(crate) fn long_ago() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000)
}

/// Describes a file's contents and mode, or a link's target.
fn describe(path: &Path) -> String {
    if let Ok(target) = path.read_link() {
        return format!("link to {}", target.display());
    }
    #[cfg(unix)]
    let executable = std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o100 != 0;
    #[cfg(not(unix))]
    let executable = false;
    let text = fs::read(path).unwrap().escape_ascii().to_string();
    if executable { format!("executable {text}") } else { text }
}

/// Lists the paths that a snapshot would send, with `+` before each extra.
pub(crate) fn listed(snapshot: &Snapshot) -> Vec<String> {
    let files = snapshot.files().unwrap().into_iter();
    files.map(|file| if file.extra { format!("+{}", file.path) } else { file.path }).collect()
}
