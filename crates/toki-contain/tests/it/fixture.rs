//! A temporary folder in which the test child program runs, and ways to watch its processes.

use std::{
    env,
    fs::File,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
    sync::mpsc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use tempfile::TempDir;
use toki_contain::{
    Containment, ExitReport, KillHandle, Launch, Limits, Running, Stream, Supervisor, Terminal,
};

/// The path of the program that acts as supervisor, worker and command in these tests.
pub(crate) const TEST_CHILD: &str = match env!("CARGO_BIN_EXE_toki-contain-test-child") {
    // Built on Linux to run under Wine, which has Linux's files on a drive of their own.
    path if cfg!(windows) && path.as_bytes()[0] == b'/' => {
        concat!("Z:", env!("CARGO_BIN_EXE_toki-contain-test-child"))
    }
    path => path,
};

/// The limit on any wait. It is shorter than a test child's lifetime, so that no test passes by
/// waiting for one to end.
const TIMEOUT: Duration = Duration::from_secs(60);

/// The number of processes that the test child's `family` mode leaves running.
pub(crate) const FAMILY_SIZE: u32 = 3;

/// The working directory of one test's processes.
pub(crate) struct TestDir(TempDir);

impl TestDir {
    pub(crate) fn new() -> Self {
        // Call this before any test has a child, which would make this process's cgroup look shared.
        Containment::establish();
        let dir = Self(TempDir::new().unwrap());
        File::create(dir.path("alive")).unwrap();
        dir
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Returns a launch of the test child with `args`.
    pub(crate) fn launch(&self, args: &[&str]) -> Launch {
        Launch {
            program: TEST_CHILD.into(),
            args: args.iter().map(Into::into).collect(),
            directory: self.0.path().into(),
            mount: None,
            environment: env::vars_os().collect(),
            jobserver: None,
            timeout: TIMEOUT,
            limits: Limits::default(),
            record: self.path("record"),
        }
    }

    #[cfg(unix)]
    pub(crate) fn shell(&self, script: &str) -> Launch {
        Launch { program: "sh".into(), ..self.launch(&["-c", script]) }
    }

    /// Starts the test child outside any containment, as the leader of a process group.
    pub(crate) fn start(&self, args: &[&str]) -> TestProcess {
        self.start_with(Command::new(TEST_CHILD), args)
    }

    pub(crate) fn start_with(&self, mut command: Command, args: &[&str]) -> TestProcess {
        command.args(args).current_dir(&self.0).stdin(Stdio::null()).stdout(Stdio::piped());
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut process = command.spawn().unwrap();
        TestProcess { stdout: BufReader::new(process.stdout.take().unwrap()), process }
    }

    /// Keeps the test child's `await-release` mode waiting until the returned file is dropped.
    pub(crate) fn hold(&self) -> File {
        let release = File::create(self.path("release")).unwrap();
        release.lock().unwrap();
        release
    }

    /// Returns whether every process that printed `ready` is gone. Each holds a lock while it lives.
    pub(crate) fn all_exited(&self) -> bool {
        let alive = File::open(self.path("alive")).unwrap();
        let free = alive.try_lock().is_ok();
        // Closing is not enough while another thread's fork holds a copy.
        _ = alive.unlock();
        free
    }
}

/// A test child that runs outside any containment. Dropping this kills it.
pub(crate) struct TestProcess {
    pub(crate) process: Child,
    stdout: BufReader<ChildStdout>,
}

impl TestProcess {
    /// Waits until the process prints `ready`.
    pub(crate) fn ready(mut self) -> Self {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        assert_eq!(line, "ready\n");
        self
    }

    /// Waits until the output is closed and the process has exited with success. Returns the output.
    pub(crate) fn finish(mut self) -> String {
        let mut text = String::new();
        self.stdout.read_to_string(&mut text).unwrap();
        assert!(self.process.wait().unwrap().success(), "{text}");
        text
    }

    #[cfg(unix)]
    pub(crate) fn pid(&self) -> rustix::process::Pid {
        rustix::process::Pid::from_child(&self.process)
    }

    #[cfg(unix)]
    pub(crate) fn wait_until_stopped(&self) {
        use rustix::process::{WaitOptions, waitpid};
        let (_, status) = waitpid(Some(self.pid()), WaitOptions::UNTRACED).unwrap().unwrap();
        assert!(status.stopped());
    }
}

impl Drop for TestProcess {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

/// The report and the output of a command that has ended.
pub(crate) struct Finished {
    pub(crate) report: ExitReport,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: Vec<u8>,
}

impl Finished {
    pub(crate) fn text(&self) -> &str {
        str::from_utf8(&self.stdout).unwrap()
    }
}

pub(crate) fn spawn(launch: Launch) -> std::io::Result<Running> {
    spawn_on(None, launch)
}

pub(crate) fn spawn_on(terminal: Option<Terminal>, launch: Launch) -> std::io::Result<Running> {
    Containment::establish().spawn(Supervisor::start(Path::new(TEST_CHILD), terminal)?, launch)
}

/// Runs a command to its end.
pub(crate) fn run(launch: Launch) -> Finished {
    run_on(None, launch)
}

/// Like [`run`], with these pseudo-terminals.
pub(crate) fn run_on(terminal: Option<Terminal>, launch: Launch) -> Finished {
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let report = spawn_on(terminal, launch).unwrap().wait(|stream, bytes| match stream {
        Stream::Stdout => stdout.extend_from_slice(bytes),
        Stream::Stderr => stderr.extend_from_slice(bytes),
    });
    Finished { report: report.unwrap(), stdout, stderr }
}

/// Starts a command and waits for its end on another thread. Returns once it has written something.
pub(crate) fn run_in_background(
    launch: Launch,
) -> (KillHandle, JoinHandle<std::io::Result<ExitReport>>) {
    let running = spawn(launch).unwrap();
    let kill_handle = running.kill_handle();
    let (wrote, written) = mpsc::channel();
    let waiter = thread::spawn(move || running.wait(|_, _| _ = wrote.send(())));
    written.recv().unwrap();
    (kill_handle, waiter)
}

/// Polls until `condition` holds, for events in processes that are not the test's children.
#[track_caller]
pub(crate) fn eventually(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < TIMEOUT, "the condition did not hold in time");
        thread::sleep(Duration::from_millis(5));
    }
}
