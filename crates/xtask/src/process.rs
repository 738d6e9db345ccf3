//! Runs a child process with its output captured, and waits for it with a time limit.

use std::{
    fs,
    net::TcpListener,
    process::{Child, Command, ExitStatus},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use tempfile::NamedTempFile;

use crate::tools;

/// The limit on every wait. Only a check that is about to fail reaches it.
const TIME_LIMIT: Duration = Duration::from_secs(180);

/// A child process, which is killed when this is dropped.
///
/// Its output goes to files, since a daemon that it starts could hold a pipe open.
pub(crate) struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> Result<Self> {
        let (stdout, stderr) = (NamedTempFile::new()?, NamedTempFile::new()?);
        let child = command.stdout(stdout.reopen()?).stderr(stderr.reopen()?).spawn();
        let child =
            child.with_context(|| format!("cannot start {}", command.get_program().display()))?;
        Ok(Self { child, stdout, stderr })
    }

    /// Polls until `poll` returns a value. Fails if the process exits first.
    ///
    /// `what` describes the awaited condition, to follow "waiting until".
    pub(crate) fn wait_until<T>(
        &mut self,
        what: &str,
        mut poll: impl FnMut(&Self) -> Result<Option<T>>,
    ) -> Result<T> {
        let found = wait_until(what, || {
            let status = self.child.try_wait()?;
            match (poll(self)?, status) {
                (None, Some(status)) => bail!("the process ended ({status}) before {what}"),
                (found, _) => Ok(found),
            }
        });
        found.map_err(|error| self.with_output(&error))
    }

    /// Waits until the process has printed `text` to stdout or stderr.
    pub(crate) fn wait_for_text(&mut self, text: &str) -> Result<()> {
        self.wait_until(&format!("it prints `{text}`"), |process| {
            Ok((process.stdout().contains(text) || process.stderr().contains(text)).then_some(()))
        })
    }

    /// Sends SIGINT, which Wine turns into Ctrl-C.
    pub(crate) fn interrupt(&self) -> Result<()> {
        let pid = self.child.id().to_string();
        tools::output(Command::new("sh").args(["-c", "kill -INT $0", &pid])).map(drop)
    }

    /// Waits for the process to end.
    pub(crate) fn wait(&mut self) -> Result<ExitStatus> {
        let status = wait_until("the process ends", || Ok(self.child.try_wait()?));
        status.map_err(|error| self.with_output(&error))
    }

    /// Waits for the process to exit with the status `expected`, and returns its stdout.
    pub(crate) fn expect_exit(mut self, expected: i32) -> Result<String> {
        let status = self.wait()?;
        ensure!(
            status.code() == Some(expected),
            "it should exit with {expected}, but ended ({status})\n{}",
            self.output_excerpt()
        );
        Ok(self.stdout())
    }

    /// Returns what the process has printed to stdout so far.
    pub(crate) fn stdout(&self) -> String {
        read_text(&self.stdout)
    }

    /// Returns what the process has printed to stderr so far.
    pub(crate) fn stderr(&self) -> String {
        read_text(&self.stderr)
    }

    /// Returns the last lines of stdout and of stderr, for an error message.
    pub(crate) fn output_excerpt(&self) -> String {
        let mut excerpt = Vec::new();
        for text in [self.stdout(), self.stderr()] {
            let skipped = text.lines().count().saturating_sub(20);
            excerpt.extend(text.lines().skip(skipped).map(|line| format!("  | {line:.1000}")));
        }
        excerpt.join("\n")
    }

    fn with_output(&self, error: &anyhow::Error) -> anyhow::Error {
        anyhow::anyhow!("{error:#}\n{}", self.output_excerpt())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// Polls until `poll` returns a value. `what` describes the condition, to follow "waiting until".
pub(crate) fn wait_until<T>(what: &str, mut poll: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let started = Instant::now();
    while started.elapsed() < TIME_LIMIT {
        if let Some(found) = poll()? {
            return Ok(found);
        }
        thread::sleep(Duration::from_millis(20));
    }
    bail!("timed out after {TIME_LIMIT:?} of waiting until {what}")
}

/// Returns a loopback port that is free at this moment.
pub(crate) fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

fn read_text(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned()
}
