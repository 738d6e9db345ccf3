//! A folder in which puppets play, and ways to watch them.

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
use toki_contain::{Containment, Killer, Launch, Limits, Report, Running, Stream};

pub(crate) const PUPPET: &str = match env!("CARGO_BIN_EXE_toki-contain-puppet") {
    // Built on Linux to run under Wine, which has Linux's files on a drive of their own.
    path if cfg!(windows) && path.as_bytes()[0] == b'/' => {
        concat!("Z:", env!("CARGO_BIN_EXE_toki-contain-puppet"))
    }
    path => path,
};

/// Shorter than a puppet's life, so that no test passes by waiting for one to end.
const PATIENCE: Duration = Duration::from_secs(60);

/// The processes that the puppet's `family` leaves.
pub(crate) const FAMILY: u32 = 3;

pub(crate) struct Stage(TempDir);

impl Stage {
    pub(crate) fn new() -> Self {
        // Before any test has a child, which would count as a stranger in this process's cgroup.
        Containment::establish();
        let stage = Self(TempDir::new().unwrap());
        File::create(stage.path("alive")).unwrap();
        stage
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn launch(&self, args: &[&str]) -> Launch {
        Launch {
            program: PUPPET.into(),
            args: args.iter().map(Into::into).collect(),
            directory: self.0.path().into(),
            environment: env::vars_os().collect(),
            timeout: PATIENCE,
            limits: Limits::default(),
            terminal: None,
            record: self.path("record"),
        }
    }

    #[cfg(unix)]
    pub(crate) fn shell(&self, script: &str) -> Launch {
        Launch { program: "sh".into(), ..self.launch(&["-c", script]) }
    }

    /// Starts a puppet outside any containment, as the leader of a process group.
    pub(crate) fn actor(&self, args: &[&str]) -> Actor {
        self.actor_from(Command::new(PUPPET), args)
    }

    pub(crate) fn actor_from(&self, mut command: Command, args: &[&str]) -> Actor {
        command.args(args).current_dir(&self.0).stdin(Stdio::null()).stdout(Stdio::piped());
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut process = command.spawn().unwrap();
        Actor { stdout: BufReader::new(process.stdout.take().unwrap()), process }
    }

    /// Keeps the puppet's `await-release` waiting until the file is dropped.
    pub(crate) fn hold(&self) -> File {
        let release = File::create(self.path("release")).unwrap();
        release.lock().unwrap();
        release
    }

    /// Whether every puppet that said `ready` is gone. Each holds a lock for as long as it lives.
    pub(crate) fn is_empty(&self) -> bool {
        let alive = File::open(self.path("alive")).unwrap();
        let free = alive.try_lock().is_ok();
        // Closing is not enough while another thread's fork holds a copy.
        _ = alive.unlock();
        free
    }
}

pub(crate) struct Actor {
    pub(crate) process: Child,
    stdout: BufReader<ChildStdout>,
}

impl Actor {
    pub(crate) fn ready(mut self) -> Self {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        assert_eq!(line, "ready\n");
        self
    }

    /// The rest of its output, once nothing holds that open.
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
    pub(crate) fn await_freeze(&self) {
        use rustix::process::{WaitOptions, waitpid};
        let (_, status) = waitpid(Some(self.pid()), WaitOptions::UNTRACED).unwrap().unwrap();
        assert!(status.stopped());
    }
}

impl Drop for Actor {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

pub(crate) struct Finished {
    pub(crate) report: Report,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: Vec<u8>,
}

impl Finished {
    pub(crate) fn text(&self) -> &str {
        str::from_utf8(&self.stdout).unwrap()
    }
}

pub(crate) fn spawn(launch: Launch) -> std::io::Result<Running> {
    Containment::establish().spawn(Path::new(PUPPET), launch)
}

pub(crate) fn run(launch: Launch) -> Finished {
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let report = spawn(launch).unwrap().wait(|stream, bytes| match stream {
        Stream::Stdout => stdout.extend_from_slice(bytes),
        Stream::Stderr => stderr.extend_from_slice(bytes),
    });
    Finished { report: report.unwrap(), stdout, stderr }
}

/// Returns once the command has written something, and follows it on another thread.
pub(crate) fn follow(launch: Launch) -> (Killer, JoinHandle<std::io::Result<Report>>) {
    let running = spawn(launch).unwrap();
    let killer = running.killer();
    let (wrote, written) = mpsc::channel();
    let waiter = thread::spawn(move || running.wait(|_, _| _ = wrote.send(())));
    written.recv().unwrap();
    (killer, waiter)
}

/// For what happens in processes that are not the test's children.
#[track_caller]
pub(crate) fn eventually(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "it never happened");
        thread::sleep(Duration::from_millis(5));
    }
}
