//! A folder on drive C with homes in it, and the `toki.exe` processes that use them.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Child, Command},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use tempfile::{NamedTempFile, TempDir};

use super::prefix::{Prefix, compile};
use crate::tools;

const NODE: &str = "20.20.0";
const PATIENCE: Duration = Duration::from_secs(180);

pub(super) struct Stage<'a> {
    prefix: &'a Prefix,
    toki: &'a Path,
    node: PathBuf,
    folder: TempDir,
}

impl<'a> Stage<'a> {
    /// Every snapshot holds one file of Node tests, with this text.
    pub(super) fn new(prefix: &'a Prefix, toki: &'a Path, tests: &str) -> Result<Self> {
        let specs = ["--platform=win-64".into(), format!("nodejs={NODE}")];
        let node = tools::conda(&format!("node-{NODE}-windows"), specs)?;
        let folder = TempDir::with_prefix_in("toki stage ", prefix.drive_c())?;
        compile("gin.c", &[], &folder.path().join("gin.exe"))?;
        fs::write(folder.path().join("tests.js"), tests)?;
        Ok(Self { prefix, toki, node, folder })
    }

    pub(super) fn start(&self, home: &str, line: &str) -> Result<Process> {
        let here = format!(r"C:\{}", self.folder.path().file_name().unwrap_or_default().display());
        let (stdout, stderr) = (NamedTempFile::new()?, NamedTempFile::new()?);
        let mut toki = self.prefix.command(self.toki);
        toki.args(line.split(' ')).current_dir(&self.folder);
        toki.env("TOKI_HOME", format!(r"{here}\{home}")).env_remove("TOKI_TOKEN");
        toki.env("WINEPATH", format!("{here};Z:{}", self.node.display()).replace('/', r"\"));
        toki.env("GIN_FILE", format!(r"{here}\tests.js"));
        let child = toki.stdout(stdout.reopen()?).stderr(stderr.reopen()?).spawn()?;
        Ok(Process { child, stdout, stderr })
    }

    /// Gives what the command printed, if it ended with `status`.
    pub(super) fn run(&self, home: &str, line: &str, status: i32) -> Result<String> {
        self.start(home, line)?.ends_with(status).with_context(|| format!("`toki {line}` failed"))
    }
}

/// Dropping it kills it.
pub(super) struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub(super) fn says(&mut self, words: &str) -> Result<()> {
        self.until(|process| {
            let ended = process.child.try_wait()?.is_some();
            let said = process.said().contains(words);
            ensure!(said || !ended, "Toki ended without saying `{words}`:\n{}", process.said());
            Ok(said.then_some(()))
        })
    }

    /// Wine turns the signal into Ctrl-C.
    pub(super) fn interrupt(&self) -> Result<()> {
        let pid = self.child.id().to_string();
        tools::output(Command::new("sh").args(["-c", "kill -INT $0", &pid])).map(drop)
    }

    pub(super) fn ends_with(mut self, expected: i32) -> Result<String> {
        let status = self.until(|process| Ok(process.child.try_wait()?))?;
        ensure!(status.code() == Some(expected), "{status}, not {expected}:\n{}", self.said());
        Ok(fs::read_to_string(&self.stdout)?.trim_end().into())
    }

    fn said(&self) -> String {
        [&self.stdout, &self.stderr]
            .map(|file| fs::read_to_string(file).unwrap_or_default())
            .concat()
    }

    fn until<T>(&mut self, look: impl Fn(&mut Self) -> Result<Option<T>>) -> Result<T> {
        let started = Instant::now();
        while started.elapsed() < PATIENCE {
            if let Some(found) = look(self)? {
                return Ok(found);
            }
            thread::sleep(Duration::from_millis(20));
        }
        bail!("Toki is stuck:\n{}", self.said())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
