//! Learns which Rust toolchain a command will use and how its libtest logs, once for each toolchain.

use std::{
    ffi::OsStr,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    process::Command,
    time::SystemTime,
};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use toki_cargo::tool_home;
use toki_model::Digester;

use crate::{Run, probe, records::Gap};

#[derive(Serialize, Deserialize)]
pub(super) struct Toolchain {
    /// As `rustc -V` prints it.
    pub(super) version: String,
    pub(super) host: String,
    /// The one that Cargo starts unless it is told otherwise.
    pub(super) rustdoc: PathBuf,
    /// What libtest prints on stderr when it gets `--logfile`; none if it writes no log.
    pub(super) log_warning: Option<String>,
    /// The compiler behind rustup's proxy, which an update replaces.
    compiler: PathBuf,
    stamp: Option<(u64, SystemTime)>,
}

impl Toolchain {
    pub(super) fn of(run: &Run<'_>) -> Result<Self, Gap> {
        let rustc = probe::find(run, "rustc")?;
        let file = run.cache.join(format!("rust-v1-{}.json", choice(run, &rustc)));
        let known = fs::read(&file).ok().and_then(|json| serde_json::from_slice(&json).ok());
        if let Some(known) = known.filter(|known: &Self| known.stamp == stamp(&known.compiler)) {
            return Ok(known);
        }
        let (toolchain, is_certain) = Self::probe(run, &rustc)?;
        // An answer that cannot be saved is asked again.
        if is_certain {
            _ = toolchain.save(run.cache, &file);
        }
        Ok(toolchain)
    }

    /// Refuses a toolchain with which the hooks cannot work.
    pub(super) fn check_version(&self) -> Result<(), Gap> {
        let version = &self.version;
        let minor = version.split('.').nth(1).and_then(|minor| minor.parse::<u32>().ok());
        // That release made `--config` stable.
        if minor.is_some_and(|minor| minor < 63) {
            return Err(format!("results need Rust 1.63 or later, and this is {version}"));
        }
        Ok(())
    }

    /// What `cfg(…)` expressions see of a triple, one item a line.
    pub(super) fn cfg(run: &Run<'_>, triple: &str) -> Result<String, Gap> {
        probe::answer(
            tool(run, &probe::find(run, "rustc")?).args(["--print", "cfg", "--target", triple]),
        )
    }

    /// Asks the tools. The flag is false if rustdoc's failure may be an accident.
    fn probe(run: &Run<'_>, rustc: &Path) -> Result<(Self, bool), Gap> {
        let about = probe::answer(tool(run, rustc).arg("-vV"))?;
        let version = about.lines().next().unwrap_or_default().to_owned();
        let host = about.lines().find_map(|line| line.strip_prefix("host: "));
        let host = host.ok_or("`rustc -vV` names no host")?.to_owned();
        let bin =
            Path::new(&probe::answer(tool(run, rustc).args(["--print", "sysroot"]))?).join("bin");
        let program =
            |folder: &Path, name| folder.join(name).with_extension(std::env::consts::EXE_EXTENSION);
        let proxied = rustc.parent().is_some_and(|folder| program(folder, "rustup").is_file());
        let rustdoc = if proxied { program(&bin, "rustdoc") } else { "rustdoc".into() };

        // rustdoc has libtest built in, so this compiles nothing.
        let mut empty_run = tool(run, &rustdoc);
        empty_run.current_dir(run.scratch).args([
            "--test",
            "probe.md",
            "--test-args=--logfile=probe.log",
        ]);
        let output = fs::write(run.scratch.join("probe.md"), "").and_then(|()| empty_run.output());
        let (succeeded, stderr) = match output {
            Ok(output) => (output.status.success(), String::from_utf8_lossy(&output.stderr).into()),
            Err(_) => (false, String::new()),
        };
        let has_log = succeeded && run.scratch.join("probe.log").exists();
        let is_certain = succeeded || stderr.contains("logfile");

        let (compiler, log_warning) = (program(&bin, "rustc"), has_log.then_some(stderr));
        let stamp = stamp(&compiler);
        Ok((Self { version, host, rustdoc, log_warning, compiler, stamp }, is_certain))
    }

    fn save(&self, cache: &Path, file: &Path) -> io::Result<()> {
        fs::create_dir_all(cache)?;
        let mut draft = NamedTempFile::new_in(cache)?;
        draft.write_all(&serde_json::to_vec(self)?)?;
        draft.persist(file).map(drop).map_err(Into::into)
    }
}

fn tool(run: &Run<'_>, program: &Path) -> Command {
    let mut command = probe::tool(run, program);
    command.envs(named(run).map(|name| ("RUSTUP_TOOLCHAIN", name)));
    command
}

/// The toolchain that rustup will take: the command's `+toolchain` outranks the variable.
fn named<'a>(run: &'a Run<'_>) -> Option<&'a OsStr> {
    let on_command_line = run.invocation.cargo().and_then(|cargo| cargo.args().toolchain());
    on_command_line.map(OsStr::new).or(run.variable("RUSTUP_TOOLCHAIN"))
}

fn stamp(path: &Path) -> Option<(u64, SystemTime)> {
    let metadata = fs::metadata(path).ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

/// A digest of all that decides which toolchain `rustc` stands for.
fn choice(run: &Run<'_>, rustc: &Path) -> String {
    let home = tool_home(run.environment, "RUSTUP_HOME", ".rustup");
    let choice = format!("{:?}", (rustc, stamp(rustc), named(run), home));
    Digester::new("toki.toolchain-choice/v2").field(choice).finish().short()
}
