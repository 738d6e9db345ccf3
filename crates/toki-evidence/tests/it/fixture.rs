//! A tiny project, whose commands run for real, with and without a collector.

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    io::Read,
    path::PathBuf,
    process::{self, Child, Stdio},
    sync::{LazyLock, mpsc},
    thread,
};

use regex::bytes::Regex;
use tempfile::TempDir;
use toki_cargo::{Invocation, StartingPoint, environment_as_text};
use toki_evidence::{Collected, Collector, Run, SuitePlan};
use toki_model::{
    Command, Counts, Environment, Evidence, Exit, Findings, RunDetails, Selection, Stream, TestId,
    TestRecord, Verdict,
};

pub(crate) const COLLECT: &str = env!("CARGO_BIN_EXE_collect");

pub(crate) struct Project {
    folder: TempDir,
    pub(crate) declared: Environment,
    pub(crate) selection: Option<Selection>,
    pub(crate) suites: SuitePlan,
    pub(crate) helper: PathBuf,
    /// Both streams are pseudo-terminals.
    pub(crate) terminal: bool,
    /// The command is killed when its stdout has this, and is said to have ended so.
    pub(crate) kill_at: Option<(&'static str, Exit)>,
}

pub(crate) struct Ran {
    pub(crate) exit: Exit,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: Vec<u8>,
    pub(crate) evidence: Evidence,
    pub(crate) details: RunDetails,
}

impl Project {
    pub(crate) fn empty() -> Self {
        let folder = TempDir::new().unwrap();
        fs::create_dir(folder.path().join("project")).unwrap();
        let (declared, helper) = (Environment::default(), COLLECT.into());
        Self {
            folder,
            declared,
            selection: None,
            suites: SuitePlan::default(),
            helper,
            terminal: false,
            kill_at: None,
        }
    }

    /// The package `p`, with this library and no doctests.
    pub(crate) fn library(source: &str) -> Self {
        Self::empty().package("", "p", "2021", "[lib]\ndoctest = false").file("src/lib.rs", source)
    }

    pub(crate) fn package(self, folder: &str, name: &str, edition: &str, more: &str) -> Self {
        let manifest =
            format!("[package]\nname = '{name}'\nversion = '0.1.0'\nedition = '{edition}'\n{more}");
        self.file(&format!("{folder}Cargo.toml"), &manifest)
    }

    pub(crate) fn file(self, path: &str, text: &str) -> Self {
        let path = self.root().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }

    pub(crate) fn variable(mut self, name: &str, value: &str) -> Self {
        self.declared.0.insert(name.to_owned(), value.to_owned());
        self
    }

    pub(crate) fn root(&self) -> PathBuf {
        let root = self.folder.path().join("project");
        if cfg!(windows) { root } else { root.canonicalize().unwrap() }
    }

    pub(crate) fn cache(&self) -> PathBuf {
        self.folder.path().join("cache")
    }

    /// Runs a command under a collector. Its words are split at spaces.
    pub(crate) fn run(&self, line: &str) -> Ran {
        // A worker's folder has a space in it on macOS.
        let scratch = TempDir::with_prefix_in("an attempt", self.folder.path()).unwrap();
        let start = StartingPoint {
            directory: &self.root(),
            environment: &environment_as_text(&self.environment()),
            declared: &self.declared,
        };
        let mut collector = Collector::start(Run {
            invocation: &Invocation::resolve(&command(line), start),
            root: &self.root(),
            source_folder: &self.root(),
            mount: None,
            environment: &self.environment(),
            declared: &self.declared,
            test_variables: &Environment::default(),
            selection: self.selection.as_ref(),
            suites: &self.suites,
            scratch: scratch.path(),
            cache: &self.cache(),
            helper: &self.helper,
            stdout_is_terminal: self.terminal,
            stderr_is_terminal: self.terminal,
        })
        .unwrap();
        let (mut command, environment) =
            (collector.command().clone(), collector.environment().to_vec());
        if let Some(wrapper) = collector.wrapper() {
            let wrapper = wrapper.to_str().unwrap().to_owned();
            command.args.insert(0, std::mem::replace(&mut command.program, wrapper));
        }
        let mut ran = Ran::new();
        let exit = self.execute(&command, environment, |stream, bytes| {
            for chunk in bytes.chunks(7) {
                collector.filter(stream, chunk, &mut |stream, bytes| ran.print(stream, bytes));
            }
        });
        let Collected { evidence, details, .. } =
            collector.finish(exit, &mut |stream, bytes| ran.print(stream, bytes));
        Ran { exit, evidence, details, ..ran }
    }

    pub(crate) fn run_plain(&self, line: &str) -> Ran {
        let mut ran = Ran::new();
        let exit = self
            .execute(&command(line), self.environment(), |stream, bytes| ran.print(stream, bytes));
        Ran { exit, ..ran }
    }

    /// Runs a command warm both ways, and checks that the collector changes nothing. A rebuild
    /// would show in the output.
    #[track_caller]
    pub(crate) fn compare(&self, line: &str) -> Ran {
        let mut plain = self.run_plain(line);
        if ["Compiling", "Checking", "Locking"]
            .iter()
            .any(|verb| String::from_utf8_lossy(&plain.stderr).contains(verb))
        {
            plain = self.run_plain(line);
        }
        let ran = self.run(line);
        assert_eq!(steady(&ran.stderr), steady(&plain.stderr), "stderr of {line}");
        assert_eq!(steady(&ran.stdout), steady(&plain.stdout), "stdout of {line}");
        assert_eq!(ran.exit, plain.exit, "{line}");
        ran
    }

    /// Free of whatever steers the run of this suite itself.
    fn environment(&self) -> Vec<(OsString, OsString)> {
        let steers = |name: &str| {
            [
                "CARGO",
                "RUST",
                "NEXTEST",
                "NODE_",
                "CI",
                "CLICOLOR",
                "NO_COLOR",
                "FORCE_COLOR",
                "TERM",
            ]
            .iter()
            .any(|prefix| name.starts_with(prefix) && !name.starts_with("RUSTUP_"))
        };
        let mut environment: std::collections::BTreeMap<_, _> =
            env::vars_os().filter(|(name, _)| !steers(&name.to_string_lossy())).collect();
        // With its own home, Cargo never says that it waits for another's lock.
        environment.insert("CARGO_HOME".into(), self.folder.path().join("home").into());
        let fixed =
            [("RUST_TEST_THREADS", "1"), ("CARGO_PROFILE_DEV_DEBUG", "0"), ("TERM", "xterm")];
        environment.extend(
            fixed.into_iter().chain(self.declared.iter()).map(|(n, v)| (n.into(), v.into())),
        );
        environment.into_iter().collect()
    }

    fn execute(
        &self,
        command: &Command,
        environment: Vec<(OsString, OsString)>,
        mut take: impl FnMut(Stream, &[u8]),
    ) -> Exit {
        let [(stdout, stdout_end), (stderr, stderr_end)] =
            [(); 2].map(|()| os::stream(self.terminal));
        let mut builder = process::Command::new(&command.program);
        builder.args(&command.args).env_clear().envs(environment).current_dir(self.root());
        builder.stdin(Stdio::null()).stdout(stdout_end).stderr(stderr_end);
        let mut child = os::spawn_group(builder);

        thread::scope(|scope| {
            let (sender, chunks) = mpsc::channel();
            for (stream, mut pipe) in [(Stream::Stdout, stdout), (Stream::Stderr, stderr)] {
                let (sender, mut buffer) = (sender.clone(), [0; 4096]);
                scope.spawn(move || {
                    while let Ok(length @ 1..) = pipe.read(&mut buffer) {
                        sender.send((stream, buffer[..length].to_vec())).unwrap();
                    }
                });
            }
            drop(sender);
            let group = child.id();
            let waiter = scope.spawn(move || {
                let status = child.wait().unwrap();
                os::kill_group(group);
                status
                    .code()
                    .map_or(self.kill_at.map_or(Exit::signalled(9), |(_, exit)| exit), Exit::exited)
            });
            let mut seen = String::new();
            for (stream, bytes) in chunks {
                take(stream, &bytes);
                seen += &String::from_utf8_lossy(&bytes);
                if self.kill_at.is_some_and(|(cue, _)| seen.contains(cue)) {
                    os::kill_group(group);
                }
            }
            waiter.join().unwrap()
        })
    }
}

fn command(line: &str) -> Command {
    let mut words = line.split(' ');
    Command::new(words.next().unwrap(), words)
}

/// Output without what differs between any two runs: times, ids and temporary folders.
pub(crate) fn steady(output: &[u8]) -> String {
    static VARYING: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r" *(\dm )?\d+\.\d+|\(\d+\) panicked|rustdoctest\w+|ID \S+ with nextest|[-0-9a-f]{36}|duration_ms:? \d+(\.\d+)?|\(\d+ms\)";
        Regex::new(pattern).unwrap()
    });
    VARYING.replace_all(output, &b"_"[..]).escape_ascii().to_string()
}

impl Ran {
    fn new() -> Self {
        Self {
            exit: Exit::exited(0),
            stdout: Vec::new(),
            stderr: Vec::new(),
            evidence: Evidence::default(),
            details: RunDetails::default(),
        }
    }

    fn print(&mut self, stream: Stream, bytes: &[u8]) {
        match stream {
            Stream::Stdout => self.stdout.extend(bytes),
            Stream::Stderr => self.stderr.extend(bytes),
        }
    }

    /// Checks the verdict, and how many tests passed, failed, were skipped and are missing.
    #[track_caller]
    pub(crate) fn expect(
        &self,
        verdict: Verdict,
        [passed, failed, skipped, missing]: [usize; 4],
    ) -> Findings {
        let findings = self.evidence.findings();
        let counts = Counts {
            selected: passed + failed + skipped + missing,
            passed,
            failed,
            skipped,
            missing,
        };
        let [stdout, stderr] =
            [&self.stdout, &self.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        assert_eq!(
            (findings.verdict, findings.tests),
            (Some(verdict), Some(counts)),
            "{:#?}\n{stdout}\n{stderr}",
            self.evidence
        );
        findings
    }

    /// Each record as `SUITE NAME: OUTCOME`, sorted.
    pub(crate) fn records(&self) -> Vec<String> {
        let describe = |(suite, test): (_, &TestRecord)| {
            format!("{}: {}", TestId::new(suite, &test.name), test.outcome)
        };
        let mut records: Vec<_> =
            self.evidence.run.as_ref().unwrap().records().map(describe).collect();
        records.sort();
        records
    }

    pub(crate) fn record(&self, name: &str) -> &TestRecord {
        self.evidence.run.as_ref().unwrap().records().find(|(_, test)| test.name == name).unwrap().1
    }
}

#[cfg(unix)]
mod os {
    use std::os::{fd::OwnedFd, unix::process::CommandExt};

    use rustix::{
        process::{Pid, Signal, kill_process_group},
        pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt},
        termios::{OptionalActions, tcgetattr, tcsetattr},
    };

    use super::*;

    /// The reading and the writing end of a pipe, or of a raw pseudo-terminal.
    pub(super) fn stream(terminal: bool) -> (File, Stdio) {
        if !terminal {
            let (reader, writer) = std::io::pipe().unwrap();
            return (OwnedFd::from(reader).into(), writer.into());
        }
        let reader = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        grantpt(&reader).and_then(|()| unlockpt(&reader)).unwrap();
        let flags =
            rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
        let name = ptsname(&reader, Vec::new()).unwrap();
        let writer = rustix::fs::open(name, flags, rustix::fs::Mode::empty()).unwrap();
        let mut settings = tcgetattr(&writer).unwrap();
        settings.make_raw();
        tcsetattr(&writer, OptionalActions::Now, &settings).unwrap();
        (reader.into(), writer.into())
    }

    pub(super) fn spawn_group(mut command: process::Command) -> Child {
        command.process_group(0).spawn().unwrap()
    }

    pub(super) fn kill_group(leader: u32) {
        _ = kill_process_group(Pid::from_raw(leader.cast_signed()).unwrap(), Signal::KILL);
    }
}

/// The tests that need a terminal or a kill are for Unix alone.
#[cfg(windows)]
mod os {
    use std::os::windows::io::OwnedHandle;

    use super::*;

    pub(super) fn stream(_terminal: bool) -> (File, Stdio) {
        let (reader, writer) = std::io::pipe().unwrap();
        (OwnedHandle::from(reader).into(), writer.into())
    }

    pub(super) fn spawn_group(mut command: process::Command) -> Child {
        command.spawn().unwrap()
    }

    pub(super) fn kill_group(_leader: u32) {}
}
