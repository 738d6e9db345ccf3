//! A throw-away PostgreSQL server on loopback, for tests on Unix. Every failure is a panic.

#![cfg(unix)]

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

/// The password of the user `toki`, which no message may show.
pub const PASSWORD: &str = "tiger-lily-42";

/// PostgreSQL refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65534;

/// A killed process loses nothing that it has written, so the tests need no sync.
const SETTINGS: &str = "listen_addresses = '127.0.0.1'
unix_socket_directories = ''
fsync = off
autovacuum = off
jit = off
shared_buffers = 16MB
max_connections = 200
dynamic_shared_memory_type = mmap
";

/// Waits for its input to close, which it does however the test process ends.
const JANITOR: &str = r#"read -r _; "$1" stop --pgdata "$2/data" --mode immediate; rm -rf "$2""#;

/// It is gone once it is dropped, or once this process is: a `static` may hold one.
pub struct Server {
    installation: Installation,
    port: u16,
    postmaster: Option<Child>,
    janitor: Child,
    databases: AtomicU32,
}

impl Server {
    pub fn start() -> Self {
        Self::start_with(&[], "")
    }

    /// A server that also speaks TLS, with this certificate and key in PEM.
    pub fn start_with_tls(certificate: &str, key: &str) -> Self {
        Self::start_with(&[("server.crt", certificate), ("server.key", key)], "ssl = on\n")
    }

    fn start_with(files: &[(&str, &str)], settings: &str) -> Self {
        let installation = Installation::new();
        let janitor = (installation.command(Path::new("/bin/sh")).args(["-c", JANITOR, "janitor"]))
            .args([&installation.programs.join("pg_ctl"), &installation.folder])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("sh starts");
        let mut server =
            Self { installation, port: 0, postmaster: None, janitor, databases: AtomicU32::new(0) };

        server.installation.write("password", PASSWORD);
        let options = "--no-sync --no-locale --encoding=UTF8 --auth=password --pwfile=password";
        run(server.installation.program("initdb").args(options.split(' ')).args(["-U", "toki"]));
        server.installation.write("data/postgresql.auto.conf", &format!("{SETTINGS}{settings}"));
        for (name, text) in files {
            server.installation.write(&format!("data/{name}"), text);
        }
        // Another process may take a free port before the server does.
        server.launch(|| {
            TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr()).unwrap().port()
        });
        server
    }

    /// Creates an empty database, and gives its address.
    pub fn url(&self) -> String {
        let name = format!("test{}", self.databases.fetch_add(1, Ordering::Relaxed));
        self.sql(&self.url_of("postgres"), &format!("CREATE DATABASE {name}"));
        self.url_of(&name)
    }

    /// Runs statements in the database at `url`, and gives their rows, one on each line.
    pub fn sql(&self, url: &str, statements: &str) -> String {
        run(self.psql(url).args(["--command", statements]))
    }

    /// A client of the database at `url`, which prints bare rows and stops at an error.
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
        // It fails for a child that has just left by itself.
        _ = Command::new("/bin/sh")
            .args(["-c", r#"kill -9 "$@""#, "kill", &postmaster.id().to_string()])
            .args(children.lines())
            .output();
        postmaster.wait().expect("the server can be awaited");
    }

    /// Recovers from a crash, on the same port.
    pub fn restart(&mut self) {
        assert!(self.postmaster.is_none(), "the server is still running");
        let port = self.port;
        self.launch(|| port);
    }

    fn url_of(&self, database: &str) -> String {
        format!("postgres://toki:{PASSWORD}@127.0.0.1:{}/{database}", self.port)
    }

    /// Returns once the server takes connections. It exits if its port or its memory is still held.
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
            let said = fs::read_to_string(&log).unwrap();
            if said.contains("ready to accept connections") {
                return;
            }
            assert!(Instant::now() < deadline, "PostgreSQL does not start:\n{said}");
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.janitor.stdin.take());
        // The janitor waits until the server is gone, which it is only once it has been awaited.
        _ = self.postmaster.as_mut().map(Child::wait);
        _ = self.janitor.wait();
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
        let initdb = env::split_paths(&env::var_os("PATH").unwrap_or_default())
            .chain(debian.map(|version| version.path().join("bin")))
            .find_map(|folder| folder.join("initdb").canonicalize().ok())
            .expect("PostgreSQL is installed, with `initdb` on the PATH");
        // `TMPDIR` may be closed to the server's user.
        let folder = tempfile::tempdir_in("/tmp").unwrap().keep();
        let user = (folder.metadata().unwrap().uid() == 0).then_some(NOBODY);
        chown(&folder, user, user).unwrap();
        Self { programs: initdb.with_file_name(""), folder, user }
    }

    fn program(&self, name: &str) -> Command {
        self.command(&self.programs.join(name))
    }

    /// In a group of its own, so that Ctrl-C leaves the janitor to do its work.
    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).process_group(0).stdin(Stdio::null());
        command.env_clear().env("PATH", "/usr/bin:/bin").env("LC_ALL", "C").env("PGDATA", "data");
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.folder.join(name);
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        chown(&path, self.user, self.user).unwrap();
    }
}

fn run(command: &mut Command) -> String {
    let output = command.output().expect("PostgreSQL's programs start");
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).expect("PostgreSQL answers in UTF-8")
}
