//! A user's repository, and a worker that builds it.

use std::{
    env,
    ffi::OsString,
    fs,
    os::unix::{
        fs::{PermissionsExt, symlink},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{self, Stdio},
    sync::{Arc, LazyLock},
};

use tempfile::TempDir;
use toki_model::{
    Command, Digest, Environment, Exit, Observation, Result, RunDetails, Start, WorkspaceMode,
};
use toki_source::{Checkout, SnapshotOptions, Store, Tree};
use toki_workspace::{BuildHooks, Plan, RunChanges, Workspace, Workspaces};

use crate::seed_folder::SeedFolder;

const HOOK: &str = env!("CARGO_BIN_EXE_toki-workspace-test-hook");

/// A script's or macro's expression that asks Git for the commit.
pub(crate) const HEAD: &str = r#"
    let head = Command::new("git").args(["rev-parse", "HEAD"]).output().unwrap().stdout;
    String::from_utf8(head).unwrap().trim().into()"#;

pub(crate) fn observing_hooks() -> BuildHooks {
    BuildHooks::observing(HOOK.as_ref())
}

/// Whether this system lets a command see its workspace at the fixed path.
pub(crate) static HAS_FIXED_PATH: LazyLock<bool> = LazyLock::new(|| {
    let mut probe = process::Command::new(HOOK);
    probe.arg(env::temp_dir()).args(["/toki-probe", "true"]).output().unwrap().status.success()
});

/// A program that prints what its build script wrote to `OUT_DIR/value`.
pub(crate) const PRINTS_VALUE: &str =
    r#"fn main() { print!("{}", include_str!(concat!(env!("OUT_DIR"), "/value"))) }"#;

/// A build script that tells Cargo of no input, and writes `expression` to `OUT_DIR/value`.
pub(crate) fn script(expression: &str) -> String {
    format!(
        r#"#![allow(unused)]
        use std::{{env, fs, path::*, process::Command}};
        fn main() {{
            println!("cargo:rerun-if-changed=build.rs");
            let out = PathBuf::from(env::var("OUT_DIR").unwrap());
            let value: String = {{ {expression} }};
            fs::write(out.join("value"), value).unwrap();
        }}"#
    )
}

pub(crate) fn manifest(name: &str, rest: &str) -> String {
    format!("[package]\nname = '{name}'\nversion = '0.1.0'\nedition = '2021'\n{rest}\n")
}

pub(crate) struct Repository {
    folder: TempDir,
    pub(crate) project: String,
    /// The folders beside it that are sent too.
    pub(crate) outside: Vec<PathBuf>,
}

impl Repository {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let repository = Self { folder, project: "shop".into(), outside: Vec::new() };
        fs::create_dir(repository.path("")).unwrap();
        repository.git(&["init", "-q"]);
        repository.write(".gitignore", "/target\n");
        repository
    }

    /// One package, `app`.
    pub(crate) fn program(main: &str) -> Self {
        let repository = Self::new();
        repository.write("Cargo.toml", &manifest("app", "")).write("src/main.rs", main);
        repository
    }

    /// A program that prints what `expression` gave in its build script.
    pub(crate) fn scripted(expression: &str) -> Self {
        let repository = Self::program(PRINTS_VALUE);
        repository.write("build.rs", &script(expression));
        repository
    }

    /// A workspace in which `app` prints what `expression` gave in the macro of `embed`. It gets the
    /// macro through `facade`, as users of a derive macro do.
    pub(crate) fn with_macro(expression: &str) -> Self {
        let code = format!(
            r#"#![allow(unused)] use std::{{env, fs, path::*, process::Command}};
            #[proc_macro] pub fn value(_: proc_macro::TokenStream) -> proc_macro::TokenStream {{
                let value: String = {{ {expression} }};
                format!("{{value:?}}").parse().unwrap()
            }}"#
        );
        let main = r#"fn main() { print!("{}", facade::value!()) }"#;
        let repository = Self::workspace();
        repository.member("embed", ("lib.rs", &code), &[]);
        repository.member("facade", ("lib.rs", "pub use embed::value;"), &["embed"]);
        repository.member("app", ("main.rs", main), &["facade"]);
        repository
    }

    /// A Cargo workspace of all the folders in `crates`.
    pub(crate) fn workspace() -> Self {
        let repository = Self::new();
        repository.write("Cargo.toml", "[workspace]\nmembers = ['crates/*']\nresolver = '2'\n");
        repository
    }

    /// Adds a member with this crate root and these members as its dependencies.
    pub(crate) fn member(&self, name: &str, (root, code): (&str, &str), uses: &[&str]) -> &Self {
        let uses: String = uses.iter().map(|used| format!("{used}.path = '../{used}'\n")).collect();
        let kind = if code.contains("#[proc_macro]") { "[lib]\nproc-macro = true\n" } else { "" };
        let manifest = manifest(name, &format!("{kind}[dependencies]\n{uses}"));
        self.write(&format!("crates/{name}/Cargo.toml"), &manifest)
            .write(&format!("crates/{name}/src/{root}"), code)
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join("repository").join(path)
    }

    pub(crate) fn write(&self, path: &str, text: &str) -> &Self {
        write(&self.path(path), text);
        self
    }

    pub(crate) fn link(&self, path: &str, target: &str) -> &Self {
        _ = fs::remove_file(self.path(path));
        symlink(target, self.path(path)).unwrap();
        self
    }

    pub(crate) fn remove(&self, path: &str) -> &Self {
        let path = self.path(path);
        fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).unwrap();
        self
    }

    pub(crate) fn commit(&self) -> String {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "--allow-empty", "-m", "Step"]);
        self.git(&["rev-parse", "HEAD"])
    }

    pub(crate) fn git(&self, args: &[&str]) -> String {
        let output = process::Command::new("git")
            .args(["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "gc.auto=0"])
            .args(["-c", "maintenance.auto=false"])
            .args(args)
            .env_clear()
            .env("PATH", env::var_os("PATH").unwrap())
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .current_dir(self.path(""))
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }
}

pub(crate) fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

pub(crate) fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

pub(crate) struct Worker {
    pub(crate) workspaces: Workspaces,
    store: Store,
    pub(crate) environment: Vec<(OsString, OsString)>,
    pub(crate) mode: WorkspaceMode,
    pub(crate) directory: &'static str,
    /// Cargo's arguments, with spaces between them.
    pub(crate) args: &'static str,
    /// The paths of the `keep` option.
    pub(crate) keep: &'static [&'static str],
    /// The name of the checkout that requests come from.
    pub(crate) checkout: String,
    pub(crate) has_fixed_path: bool,
    pub(crate) seeds: Option<Arc<SeedFolder>>,
    /// How often its machine has restarted.
    reboots: u64,
    hooks: BuildHooks,
    pub(crate) folder: PathBuf,
    _owned: Option<TempDir>,
}

/// What came of one command.
#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) succeeded: bool,
    /// What `target/debug/app` printed, if the command succeeded and left that program.
    pub(crate) printed: String,
    pub(crate) stderr: String,
    pub(crate) invalidated: Option<String>,
    pub(crate) observation: Option<Observation>,
    pub(crate) start: Start,
    pub(crate) seed: Option<Digest>,
    pub(crate) changes: RunChanges,
    pub(crate) root: PathBuf,
}

impl Run {
    /// What was printed, how many packages were compiled, and the reason or nothing.
    #[track_caller]
    pub(crate) fn summary(&self) -> (&str, u32, &str) {
        assert!(self.succeeded, "{:?}\n{}", self.invalidated, self.stderr);
        (&self.printed, self.changes.compiled, self.invalidated.as_deref().unwrap_or_default())
    }

    #[track_caller]
    pub(crate) fn output(&self) -> &str {
        self.summary().0
    }
}

impl Worker {
    pub(crate) fn new() -> Self {
        let owned = tempfile::tempdir().unwrap();
        let worker = Self::at(owned.path());
        Self { _owned: Some(owned), ..worker }
    }

    pub(crate) fn at(folder: &Path) -> Self {
        let folder = folder.canonicalize().unwrap();
        let toolchain = Path::new(env!("CARGO")).parent().unwrap().to_owned();
        let path = env::var_os("PATH").unwrap();
        let path = env::join_paths([toolchain].into_iter().chain(env::split_paths(&path))).unwrap();
        let environment = vec![
            ("PATH".into(), path),
            ("HOME".into(), folder.join("home").into()),
            ("CARGO_PROFILE_DEV_DEBUG".into(), "false".into()),
        ];
        let (pool, hooks) = (folder.join("home/toki/workspaces"), observing_hooks());
        Self {
            workspaces: Workspaces::open(&pool, u64::MAX, hooks.clone()).unwrap(),
            store: Store::open(&folder.join("store")).unwrap(),
            environment,
            mode: WorkspaceMode::Warm,
            directory: "",
            args: "build",
            keep: &[],
            checkout: "main".into(),
            has_fixed_path: false,
            seeds: None,
            reboots: 0,
            hooks,
            folder,
            _owned: None,
        }
    }

    /// The same worker in its next life.
    pub(crate) fn restarted(self, budget: u64) -> Self {
        drop(self.workspaces);
        let pool = self.folder.join("home/toki/workspaces");
        let opened = match self.reboots {
            0 => Workspaces::open(&pool, budget, self.hooks.clone()),
            boot => Workspaces::open_in_boot(&pool, budget, self.hooks.clone(), boot.to_string()),
        };
        Self { workspaces: opened.unwrap(), ..self }
    }

    /// The same worker, after its machine has restarted.
    pub(crate) fn rebooted(self) -> Self {
        Self { reboots: self.reboots + 1, ..self }.restarted(u64::MAX)
    }

    /// The same worker, with the fixed path if this system allows it.
    pub(crate) fn with_fixed_path(self) -> Self {
        Self { has_fixed_path: *HAS_FIXED_PATH, ..self }
    }

    /// A worker with the fixed path if this system allows it, and one without.
    pub(crate) fn of_both_paths() -> [Self; 2] {
        [Self::new().with_fixed_path(), Self::new()]
    }

    /// The same worker, on a system that cannot observe builds.
    pub(crate) fn conservative(self) -> Self {
        let hooks = BuildHooks::conservative(HOOK.as_ref(), "it is off");
        Self { hooks, ..self }.restarted(u64::MAX)
    }

    /// A worker that observes builds if this system can, and one that does not.
    pub(crate) fn of_both_modes() -> [Self; 2] {
        [Self::new(), Self::new().conservative()]
    }

    /// A worker that observes builds. It fails the test if this system cannot.
    pub(crate) fn observing() -> Self {
        let worker = Self::new();
        assert_eq!(worker.workspaces.observation(), Observation::observed());
        worker
    }

    pub(crate) fn observes(&self) -> bool {
        self.workspaces.observation() == Observation::observed()
    }

    pub(crate) fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.environment.retain(|(other, _)| other != name);
        self.environment.push((name.into(), value.into()));
    }

    pub(crate) fn receive(&self, repository: &Repository) -> Box<dyn Tree> {
        let mut options = SnapshotOptions::new(repository.folder.path().join("scratch"));
        options.outside.clone_from(&repository.outside);
        let snapshot =
            Checkout::discover(&repository.path("")).unwrap().snapshot(&options).unwrap();
        let pack = snapshot.pack(&[]).unwrap().file;
        self.store.import(&Digest::of(&fs::read(&pack).unwrap()), pack.path()).unwrap();
        self.store.tree(snapshot.source()).unwrap()
    }

    pub(crate) fn prepare_tree(&self, project: &str, tree: &dyn Tree) -> Result<Workspace> {
        self.prepare_for(&self.checkout, project, tree, &|| false)
    }

    pub(crate) fn prepare_for(
        &self,
        checkout: &str,
        project: &str,
        tree: &dyn Tree,
        on_wait: &dyn Fn() -> bool,
    ) -> Result<Workspace> {
        self.workspaces.prepare(&Plan {
            project: &project.parse().unwrap(),
            tree,
            mode: self.mode,
            command: &Command::new("cargo", self.args.split(' ')),
            directory: &self.directory.parse().unwrap(),
            environment: &self.environment,
            declared: &Environment::default(),
            keep: &Vec::from_iter(self.keep.iter().map(|path| path.parse().unwrap())),
            checkout: Some(Digest::of(checkout.as_bytes())),
            fixed_path: if self.has_fixed_path { Ok(()) } else { Err("it is off") },
            seeds: self.seeds.as_deref().map(|seeds| seeds as _),
            on_wait,
        })
    }

    pub(crate) fn prepare(&self, repository: &Repository) -> Result<Workspace> {
        self.prepare_tree(&repository.project, &*self.receive(repository))
    }

    /// A program in the workspace, and in a process group of its own.
    pub(crate) fn command(
        &self,
        program: impl Into<OsString>,
        workspace: &Workspace,
    ) -> process::Command {
        let variables = self.environment.iter().chain(workspace.variables()).cloned();
        let mut command = match workspace.mount() {
            Some(mount) => {
                let mut command = process::Command::new(HOOK);
                command.args([&mount.folder, &mount.path]).arg(program.into());
                command
            }
            None => process::Command::new(program.into()),
        };
        command.env_clear().envs(variables).current_dir(workspace.directory());
        command.stdin(Stdio::null()).process_group(0);
        command
    }

    pub(crate) fn cargo(&self, workspace: &Workspace) -> process::Command {
        let mut command = self.command("cargo", workspace);
        command.args(self.args.split(' '));
        command
    }

    pub(crate) fn run(&self, repository: &Repository) -> Run {
        self.run_then(repository, |_| {})
    }

    /// `test` stands for a test: it gets the repository's root once all building is over.
    pub(crate) fn run_then(&self, repository: &Repository, test: impl FnOnce(&Path)) -> Run {
        self.run_tree(&repository.project, &*self.receive(repository), test)
    }

    /// Runs the command as one of another checkout.
    pub(crate) fn run_as(&self, checkout: &str, repository: &Repository) -> Run {
        let tree = self.receive(repository);
        let workspace = self.prepare_for(checkout, &repository.project, &*tree, &|| true);
        self.run_in(workspace.unwrap(), &*tree, |_| {})
    }

    pub(crate) fn run_tree(&self, project: &str, tree: &dyn Tree, test: impl FnOnce(&Path)) -> Run {
        self.run_in(self.prepare_tree(project, tree).unwrap(), tree, test)
    }

    pub(crate) fn run_in(
        &self,
        workspace: Workspace,
        tree: &dyn Tree,
        test: impl FnOnce(&Path),
    ) -> Run {
        let mut details = RunDetails::default();
        workspace.describe(&mut details);
        let (root, invalidated) =
            (workspace.root().to_owned(), workspace.invalidated().map(str::to_owned));
        let output = self.cargo(&workspace).output().unwrap();
        let app = root.join("target/debug/app");
        let printed = (output.status.success() && app.exists())
            .then(|| self.command(app, &workspace).output().unwrap().stdout);
        wait_for_tick(&self.folder);
        test(&root);
        let exit = output.status.code().map(Exit::exited);
        Run {
            succeeded: output.status.success(),
            printed: String::from_utf8(printed.unwrap_or_default()).unwrap(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
            observation: workspace.observation(),
            start: details.start.unwrap(),
            seed: details.seed,
            changes: workspace.finish(tree, exit, &self.folder.join("keep")).unwrap(),
            invalidated,
            root,
        }
    }
}

/// Returns once the file system's clock has moved.
pub(crate) fn wait_for_tick(folder: &Path) {
    let now = || tempfile::tempfile_in(folder).unwrap().metadata().unwrap().modified().unwrap();
    let start = now();
    while now() == start {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

/// Runs the current test again in another process, behind `launcher` if any, with `variable` set.
pub(crate) fn rerun_test(launcher: &[&str], variable: &str, value: &Path) -> process::Output {
    let mut words = launcher.iter().map(PathBuf::from).chain([env::current_exe().unwrap()]);
    process::Command::new(words.next().unwrap())
        .args(words)
        .args([std::thread::current().name().unwrap(), "--exact", "--include-ignored"])
        .env(variable, value)
        .output()
        .unwrap()
}
