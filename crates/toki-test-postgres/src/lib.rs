//! A temporary PostgreSQL server on loopback, for tests on Unix. Every failure is a panic.

#![cfg(unix)]

mod pooler;

use std::{
    env, fs,
    net::TcpListener,
    os::unix::{
        fs::{MetadataExt, PermissionsExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicU32, Ordering},
    thread,
    time::{Duration, Instant},
};

pub use self::pooler::Pooler;

/// The password of the user `toki`. Tests check that no message shows it.
pub const PASSWORD: &str = "tiger-lily-42";

/// PostgreSQL refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65534;

/// The server's settings. `fsync` is off, since tests kill processes but never the machine.
const SETTINGS: &str = "listen_addresses = '127.0.0.1'
unix_socket_directories = ''
fsync = off
autovacuum = off
jit = off
shared_buffers = 16MB
max_connections = 200
dynamic_shared_memory_type = mmap
";

/// A shell script that stops the server and deletes its folder once its stdin closes. That happens
/// however the test process ends.
const CLEANUP_SCRIPT: &str =
    r#"read -r _; "$1" stop --pgdata "$2/data" --mode immediate; rm -rf "$2""#;

/// A running server. It stops when it is dropped or this process ends, so a `static` may hold one.
pub struct Server {
    installation: Installation,
    port: u16,
    postmaster: Option<Child>,
    cleanup: Child,
    databases: AtomicU32,
}

impl Server {
    /// Creates a database cluster in a temporary folder, and starts its server on a free port.
    pub fn start() -> Self {
        Self::start_after("", "")
    }

    /// Starts a server with extra lines of `settings`, after a shell `script` has run in its data folder.
    pub fn start_after(script: &str, settings: &str) -> Self {
        Self::start_with(&[], script, settings)
    }

    /// Starts a server that also accepts TLS, with this certificate and key in PEM.
    pub fn start_with_tls(certificate: &str, key: &str) -> Self {
        Self::start_with(&[("server.crt", certificate), ("server.key", key)], "", "ssl = on\n")
    }

    /// Starts a server with extra `files` in its data folder, and otherwise as [`Self::start_after`].
    fn start_with(files: &[(&str, &str)], script: &str, settings: &str) -> Self {
        let installation = Installation::new();
        let cleanup =
            (installation.command(Path::new("/bin/sh")).args(["-c", CLEANUP_SCRIPT, "cleanup"]))
                .args([&installation.programs.join("pg_ctl"), &installation.folder])
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .expect("sh starts");
        let mut server =
            Self { installation, port: 0, postmaster: None, cleanup, databases: AtomicU32::new(0) };

        server.installation.write("password", PASSWORD);
        let options = "--no-sync --no-locale --encoding=UTF8 --auth=password --pwfile=password";
        run(server.installation.program("initdb").args(options.split(' ')).args(["-U", "toki"]));
        server.installation.write("data/postgresql.auto.conf", &format!("{SETTINGS}{settings}"));
        for (name, text) in files {
            server.installation.write(&format!("data/{name}"), text);
        }
        let mut shell = server.installation.command(Path::new("/bin/sh"));
        run(shell.current_dir(server.data_folder()).args(["-ec", script]));
        // Another process may take a free port before the server does.
        server.launch(|| {
            TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr()).unwrap().port()
        });
        server
    }

    /// Returns the folder of the server's data.
    pub fn data_folder(&self) -> PathBuf {
        self.installation.folder.join("data")
    }

    /// Creates an empty database, and returns its URL.
    pub fn url(&self) -> String {
        let name = format!("test{}", self.databases.fetch_add(1, Ordering::Relaxed));
        self.sql(&self.url_of("postgres"), &format!("CREATE DATABASE {name}"));
        self.url_of(&name)
    }

    /// Runs statements in the database at `url`, and returns their rows, one on each line.
    pub fn sql(&self, url: &str, statements: &str) -> String {
        run(self.psql(url).args(["--command", statements]))
    }

    /// Returns a `psql` command for the database at `url`, which prints bare rows and stops at an
    /// error.
    pub fn psql(&self, url: &str) -> Command {
        let mut psql = self.installation.program("psql");
        psql.args(["--no-psqlrc", "--quiet", "--tuples-only", "--no-align"]);
        psql.args(["--set=ON_ERROR_STOP=1", "--dbname", url]);
        psql
    }

    /// Ends all of the server's processes with `kill -9`.
    pub fn crash(&mut self) {
        let others = "SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()";
        let children = self.sql(&self.url_of("postgres"), others);
        let mut postmaster = self.postmaster.take().expect("the server is running");
        // This fails, harmlessly, if one of the children has just exited.
        _ = Command::new("/bin/sh")
            .args(["-c", r#"kill -9 "$@""#, "kill", &postmaster.id().to_string()])
            .args(children.lines())
            .output();
        postmaster.wait().expect("the server can be awaited");
    }

    /// Starts the server again after [`Server::crash`], on the same port.
    pub fn restart(&mut self) {
        assert!(self.postmaster.is_none(), "the server is still running");
        let port = self.port;
        self.launch(|| port);
    }

    fn url_of(&self, database: &str) -> String {
        format!("postgres://toki:{PASSWORD}@127.0.0.1:{}/{database}", self.port)
    }

    /// Starts the server, and waits until it accepts connections. A server exits if its port or its
    /// shared memory is still in use, and is then started again.
    fn launch(&mut self, port: impl Fn() -> u16) {
        let log = self.installation.folder.join("log");
        let deadline = Instant::now() + Duration::from_secs(120);
        loop {
            if self.postmaster.as_mut().is_none_or(|child| child.try_wait().unwrap().is_some()) {
                self.port = port();
                let mut postgres = self.installation.program("postgres");
                postgres.args(["-p", &self.port.to_string()]).stdout(Stdio::null());
                postgres.stderr(fs::File::create(&log).unwrap());
                self.postmaster = Some(postgres.spawn().expect("postgres starts"));
            }
            thread::sleep(Duration::from_millis(20));
            let text = fs::read_to_string(&log).unwrap();
            if text.contains("ready to accept connections") {
                return;
            }
            assert!(Instant::now() < deadline, "PostgreSQL does not start:\n{text}");
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.cleanup.stdin.take());
        // The script waits until the server's process is gone, so that must be reaped first.
        _ = self.postmaster.as_mut().map(Child::wait);
        _ = self.cleanup.wait();
    }
}

/// PostgreSQL's programs, the folder that they work in, and the user that they run as.
struct Installation {
    programs: PathBuf,
    folder: PathBuf,
    user: Option<u32>,
}

impl Installation {
    fn new() -> Self {
        // Debian keeps the server's programs off the `PATH`.
        let debian = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let path = env::var_os("PATH").unwrap_or_default();
        let folders = env::split_paths(&path).chain(debian.map(|it| it.path().join("bin")));
        let initdb = which::which_in("initdb", env::join_paths(folders).ok(), ".")
            .expect("cannot find `initdb`; install PostgreSQL, and put its programs on the PATH");
        // The other programs are beside the real file, and perhaps not beside a link to it.
        let initdb = initdb.canonicalize().unwrap();
        // `TMPDIR` may be closed to the server's user.
        let folder = tempfile::tempdir_in("/tmp").unwrap().keep();
        let user = (folder.metadata().unwrap().uid() == 0).then_some(NOBODY);
        chown(&folder, user, user).unwrap();
        Self { programs: initdb.with_file_name(""), folder, user }
    }

    fn program(&self, name: &str) -> Command {
        self.command(&self.programs.join(name))
    }

    /// Returns a command in its own process group, so that Ctrl-C spares the clean-up script.
    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).process_group(0).stdin(Stdio::null());
        command.env_clear().env("PATH", "/usr/bin:/bin").env("LC_ALL", "C").env("PGDATA", "data");
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    /// Writes a file that only the server's user can read.
    fn write(&self, name: &str, text: &str) {
        let path = self.folder.join(name);
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        chown(&path, self.user, self.user).unwrap();
    }
}

/// Runs a command that must succeed, and returns its stdout.
fn run(command: &mut Command) -> String {
    let output = command.output().expect("PostgreSQL's programs start");
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).expect("PostgreSQL answers in UTF-8")
}
