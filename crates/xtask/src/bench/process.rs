//! Runs the benchmark's processes, and measures their time and memory.

use std::{
    env,
    ffi::OsStr,
    fs,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};

use crate::tools::require;

/// Returns a command without the variables that `cargo xtask` has set, as if run from a shell.
/// It also lacks those that could lead Toki or mbx to a server.
pub(super) fn clean_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        let is_cargos = text.starts_with("CARGO") && text != "CARGO_HOME";
        let is_remote = text == "TOKI_TOKEN" || text.starts_with("MBX_REMOTE_");
        if is_cargos
            || is_remote
            || text.starts_with("RUSTUP_TOOLCHAIN")
            || text == "LD_LIBRARY_PATH"
        {
            command.env_remove(name);
        }
    }
    command
}

/// Runs a command that must succeed, and returns its time in milliseconds. Stdout is discarded.
pub(super) fn time(command: &mut Command) -> Result<f64> {
    Ok(time_with_stderr(command)?.0)
}

/// Like [`time`], and also returns the command's stderr.
pub(super) fn time_with_stderr(command: &mut Command) -> Result<(f64, String)> {
    let started = Instant::now();
    let output = command.stdin(Stdio::null()).stdout(Stdio::null()).output();
    let took = started.elapsed();
    let output = output.with_context(|| format!("cannot run {command:?}"))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed:\n{stderr}");
    Ok((took.as_secs_f64() * 1000.0, stderr.into_owned()))
}

/// Waits until earlier writes are on the disk, so that the next timed command does not pay for them.
pub(super) fn flush_disk() -> Result<()> {
    time(&mut Command::new("sync")).map(drop)
}

/// The time and memory that a command and its children used.
pub(super) struct Usage {
    pub(super) wall_ms: f64,
    pub(super) cpu_ms: f64,
    pub(super) peak_mb: f64,
}

impl Usage {
    /// Runs `command` under GNU `time`.
    pub(super) fn of(command: &Command) -> Result<Self> {
        let report = tempfile::NamedTempFile::new()?;
        let mut timed = Command::new(require("time", "time")?);
        timed.args(["-f", "%U %S %M", "-o"]).arg(report.path());
        timed.arg(command.get_program()).args(command.get_args());
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => timed.env(name, value),
                None => timed.env_remove(name),
            };
        }
        let wall_ms = time(timed.current_dir(command.get_current_dir().unwrap_or(".".as_ref())))?;
        let report = fs::read_to_string(report)?;
        let figures: Vec<f64> = report.split_whitespace().flat_map(str::parse).collect();
        let [user, system, peak_kib] = figures[..] else {
            bail!("`time` is not GNU's: it printed {report:?}");
        };
        Ok(Self { wall_ms, cpu_ms: (user + system) * 1000.0, peak_mb: peak_kib * 1.024e-3 })
    }
}

/// A server, which is killed when this is dropped.
pub(super) struct Daemon {
    child: Child,
    /// The lines of its stderr that no wait has read.
    log: Receiver<String>,
}

impl Daemon {
    /// Starts a server, and waits until a line of its stderr contains `ready`.
    pub(super) fn start(command: &mut Command, ready: &str) -> Result<Self> {
        let spawned = command.stdin(Stdio::null()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.with_context(|| format!("cannot run {command:?}"))?;
        let stderr = BufReader::new(child.stderr.take().expect("it is piped"));
        let (lines, log) = mpsc::channel();
        thread::spawn(move || {
            stderr.lines().map_while(Result::ok).try_for_each(|it| lines.send(it))
        });
        let daemon = Self { child, log };
        let started = daemon.wait_for(ready, Duration::from_secs(180));
        started.with_context(|| format!("{} did not start", command.get_program().display()))?;
        Ok(daemon)
    }

    /// Waits until a line of the server's stderr contains `text`, for at most `limit`.
    pub(super) fn wait_for(&self, text: &str, limit: Duration) -> Result<()> {
        let (started, mut last) = (Instant::now(), String::new());
        while let Ok(line) = self.log.recv_timeout(limit.saturating_sub(started.elapsed())) {
            if line.contains(text) {
                return Ok(());
            }
            last = line;
        }
        bail!("it did not log `{text}` in {:.0?}; its last line was {last:?}", started.elapsed())
    }

    pub(super) fn kill(&mut self) {
        _ = self.child.kill().and_then(|()| self.child.wait());
    }

    /// Returns the server's peak resident memory in megabytes. It works only on Linux.
    pub(super) fn peak_mb(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        Ok(peak.context("/proc reports no peak memory")?.trim().parse::<f64>()? * 1.024e-3)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
    }
}
