//! Sources from the Gin version control system, through version 1 of its `gin view` interface. All
//! that Toki knows of Gin is here.
//!
//! `gin view versions` prints `{"versions":[1]}`. `gin view place --version 1 --snapshot ID --into
//! DIR` fills the empty folder and prints `{"root":ID}`, the identity of what it actually wrote.

use std::{
    ffi::OsString,
    fs::{self, File},
    io,
    path::{self, Path, PathBuf},
    process::{Command, Output, Stdio},
    thread,
    time::{Duration, Instant},
};

use serde::{Deserialize, de::DeserializeOwned};
use tempfile::TempDir;
use toki_model::{Code, Digest, IoContext, PlacedSource, Problem, Provider, Result, SourceId};
use walkdir::WalkDir;

use crate::{Entry, Kind, Tree, bare, file_metadata::kind_of};

const VERSION: u32 = 1;
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
/// The name of the source's root folder below the base.
const ROOT: &str = "checkout";

/// An installed `gin` program that supports Toki's version of the `gin view` interface.
#[derive(Clone, Debug)]
pub struct Gin {
    program: PathBuf,
    env: Vec<(OsString, OsString)>,
}

/// The output of `gin view versions`.
#[derive(Deserialize)]
struct VersionsOutput {
    versions: Vec<u32>,
}

/// The output of `gin view place`.
#[derive(Deserialize)]
struct PlaceOutput {
    root: SourceId,
}

impl Gin {
    /// Runs `program`, usually `gin` on the `PATH`, with `env` added to its environment. Returns
    /// `None` unless it supports Toki's version of the interface.
    pub fn probe(program: impl Into<PathBuf>, env: &[(OsString, OsString)]) -> Option<Self> {
        let gin = Self { program: program.into(), env: env.to_vec() };
        let mut child = gin.view().arg("versions").stderr(Stdio::null()).spawn().ok()?;
        // A worker probes as it starts, so a program that hangs must not block it.
        let started = Instant::now();
        while child.try_wait().is_ok_and(|status| status.is_none()) {
            if started.elapsed() > PROBE_TIMEOUT {
                _ = child.kill().and_then(|()| child.wait());
                return None;
            }
            thread::sleep(Duration::from_millis(2));
        }
        let output: VersionsOutput = parse_output(child.wait_with_output()).ok()?;
        output.versions.contains(&VERSION).then_some(gin)
    }

    /// Has Gin write a snapshot to a temporary folder in `parent`, which is deleted with the tree.
    pub fn tree(&self, snapshot: &SourceId, parent: &Path) -> Result<Box<dyn Tree>> {
        if snapshot.provider != Provider::Gin {
            return Err(Problem::new(
                Code::InvalidSnapshot,
                format!("{snapshot} is not a snapshot that Toki builds"),
                format!("publish it with a current Gin, whose names start with {}", Provider::Gin),
            ));
        }
        let folder = bare::temporary_folder_in(&path::absolute(parent).at("find", parent)?)?;
        let root = folder.path().join(ROOT);
        fs::create_dir(&root).at("create", &root)?;
        let mut place = self.view();
        place.args(["place", "--version", &VERSION.to_string()]);
        place.args(["--snapshot", &snapshot.to_string(), "--into"]).arg(&root);
        let placed: PlaceOutput = parse_output(place.output())?;
        if placed.root != *snapshot {
            return Err(failed(format!("Gin placed {} instead of {snapshot}", placed.root)));
        }
        Ok(Box::new(GinTree { identity: *snapshot, entries: list(folder.path())?, folder }))
    }

    fn view(&self) -> Command {
        let mut command = Command::new(&self.program);
        command
            .arg("view")
            .envs(self.env.iter().cloned())
            .stdin(Stdio::null())
            .stdout(Stdio::piped());
        command
    }
}

/// Parses the JSON output of a `gin view` command, or returns its failure.
fn parse_output<T: DeserializeOwned>(output: io::Result<Output>) -> Result<T> {
    let output = output.map_err(|error| failed(format!("cannot run gin: {error}")))?;
    if !output.status.success() {
        let stderr: String = String::from_utf8_lossy(&output.stderr).chars().take(2000).collect();
        return Err(failed(format!("`gin view` failed ({})\n{}", output.status, stderr.trim())));
    }
    serde_json::from_slice(&output.stdout)
        .map_err(|error| failed(format!("Gin's output cannot be parsed: {error}")))
}

fn failed(message: String) -> Problem {
    let hint = "check that the snapshot is published, and that the worker's Gin can reach it";
    Problem::new(Code::GinFailed, message, hint)
}

/// Lists and hashes the files, links and empty folders that Gin wrote below `base`.
fn list(base: &Path) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for found in WalkDir::new(base).min_depth(2) {
        let file = found.map_err(io::Error::from).at("read", base)?.into_path();
        let path = file.strip_prefix(base).map_err(Problem::internal)?.to_owned();
        let status = file.symlink_metadata().at("read", &file)?;
        let kind = kind_of(&status);
        let content = match kind {
            Kind::Folder if file.read_dir().at("read", &file)?.next().is_some() => continue,
            Kind::Folder => Digest::of(b""),
            Kind::Link => {
                Digest::of(file.read_link().at("read", &file)?.as_os_str().as_encoded_bytes())
            }
            _ if !status.is_file() => {
                return Err(failed(format!("Gin placed {}, a special file", path.display())));
            }
            _ => {
                let mut hasher = blake3::Hasher::new();
                File::open(&file).and_then(|it| hasher.update_reader(it)).at("read", &file)?;
                hasher.finalize().into()
            }
        };
        entries.push(Entry { path, kind, content, object: None });
    }
    Ok(entries)
}

/// A snapshot that Gin has written to a temporary folder, from which a workspace copies files.
struct GinTree {
    identity: SourceId,
    entries: Vec<Entry>,
    folder: TempDir,
}

impl Tree for GinTree {
    fn placed(&self) -> PlacedSource {
        let checkout = format!("gin-view/v{VERSION}");
        PlacedSource { identity: self.identity, commit: None, uncommitted: false, checkout }
    }

    fn root(&self) -> &Path {
        Path::new(ROOT)
    }

    fn entries(&self) -> Result<Vec<Entry>> {
        Ok(self.entries.clone())
    }

    fn write(&self, base: &Path, entries: &[&Entry]) -> Result<()> {
        for entry in entries {
            let (from, to) = (self.folder.path().join(&entry.path), base.join(&entry.path));
            copy(entry.kind, &from, &to).at("write", &to)?;
        }
        Ok(())
    }

    fn metadata_paths(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    fn metadata_key(&self) -> Digest {
        Digest::of(b"")
    }

    fn write_metadata(&self, _: &Path, _: &[PathBuf]) -> Result<()> {
        Ok(())
    }

    /// Returns nothing, because Gin's interface has no ignore rules.
    fn ignored(&self, _: &Path, _: &[PathBuf]) -> Result<Vec<PathBuf>> {
        Ok(Vec::new())
    }
}

/// Copies one entry. `fs::copy` is not used, since on some systems it keeps the modification time.
fn copy(kind: Kind, from: &Path, to: &Path) -> io::Result<()> {
    #[cfg(unix)]
    use std::os::unix::fs::{OpenOptionsExt, symlink};
    #[cfg(windows)]
    use std::os::windows::fs::symlink_file as symlink;
    match kind {
        Kind::Folder => fs::create_dir(to),
        Kind::Link => symlink(from.read_link()?, to),
        Kind::File | Kind::Executable => {
            let mut options = File::options();
            #[cfg(unix)]
            options.mode(if kind == Kind::Executable { 0o777 } else { 0o666 });
            let mut file = options.write(true).create_new(true).open(to)?;
            io::copy(&mut File::open(from)?, &mut file).map(drop)
        }
    }
}
