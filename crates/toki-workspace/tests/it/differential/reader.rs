//! What the project's build scripts and macro read without telling Cargo.
//!
//! This file is compiled twice: into the project, where it reads the workspace, and into the test,
//! where it reads the user's checkout. So the test knows what each build must find, and where it
//! looks, without asking Toki.

#![allow(unreachable_pub, reason = "in the project, this is the root of a library")]

use std::{
    fmt::Debug,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

/// One path that a build looked at, from the repository's root.
#[derive(Clone)]
pub enum Lookup {
    /// It was opened or examined, or was not there.
    Path(String),
    Listing(String),
    /// Whatever in `.git` names the commit.
    Commit,
}

/// The look-ups of one package, and the values that came of them.
pub struct Reader {
    root: PathBuf,
    pub lookups: Vec<Lookup>,
    /// Each is `name=value`.
    pub values: Vec<String>,
}

/// Does the reading of `package`.
pub fn read(package: &str, root: &Path) -> Reader {
    let mut reader = Reader { root: root.to_owned(), lookups: Vec::new(), values: Vec::new() };
    match package {
        "base" => base(&mut reader),
        "survey" => survey(&mut reader),
        "stamp" => stamp(&mut reader),
        "embedded" => embedded(&mut reader),
        _ => {}
    }
    reader
}

/// Which of its inputs it reads depends on others, so that Toki's record goes out of date.
fn base(reader: &mut Reader) {
    reader.note("link", |it| it.text("link"));
    reader.note("mode", |it| Some(it.metadata("data/0")?.permissions().mode() & 0o100));
    reader.note("sources", |it| it.list("crates/base/src"));
    reader.note("own source", |it| it.metadata("data/1").and_then(|_| it.text(BASE_PART)));
    reader.note("sibling source", |it| it.text("crates/top/src/table.rs"));
    reader.note("sibling data", |it| it.text("crates/leaf/schema"));
    reader.note("declared", |it| it.text("data/declared"));
    reader.note("shared", |it| it.text("shared"));
}

pub const BASE_PART: &str = "crates/base/src/part.rs";

fn survey(reader: &mut Reader) {
    reader.note("size", |it| Some(it.metadata("data/sized")?.len()));
    reader.note("override", |it| it.text("config/local/override"));
    reader.note("target of link", |it| fs::read_link(it.path("current")).ok());
    reader.note("canonical", |it| {
        let path = it.path("pinned/file").canonicalize().ok()?;
        Some(path.strip_prefix(it.root.canonicalize().unwrap()).unwrap().to_owned())
    });
    reader.note("listing through link", |it| it.list("current"));
    // `..` is the parent of the link's target, not of the link.
    reader.note("above link", |it| it.text("current/../above"));
    reader.note("tree", |it| it.walk("assets"));
    reader.note("child process", |it| {
        let output = Command::new("cat").arg(it.path("data/piped")).output().unwrap();
        (output.status.success(), output.stdout)
    });
    reader.note("sibling manifest", |it| it.text("crates/leaf/Cargo.toml"));
    reader.note("bulk", |it| it.text("bulk/1/1"));
    reader.note("shared", |it| it.text("shared"));
}

fn stamp(reader: &mut Reader) {
    reader.note("commit", |it| {
        it.metadata("data/2")?;
        it.lookups.push(Lookup::Commit);
        let mut git = Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        let output = git.args(["rev-parse", "HEAD"]).current_dir(&it.root).output().unwrap();
        String::from_utf8(output.stdout).ok()
    });
}

fn embedded(reader: &mut Reader) {
    reader.note("migrations", |it| {
        let names = it.list("migrations")?.into_iter();
        Some(
            names
                .map(|(name, _)| (it.text(&format!("migrations/{name}")), name))
                .collect::<Vec<_>>(),
        )
    });
    reader.note("commit", |it| {
        it.metadata("migrations/2")?;
        it.lookups.push(Lookup::Commit);
        let head = fs::read_to_string(it.root.join(".git/HEAD")).unwrap();
        match head.strip_prefix("ref: ") {
            Some(branch) => fs::read_to_string(it.root.join(".git").join(branch.trim())).ok(),
            None => Some(head),
        }
    });
    reader.note("optional source", |it| it.metadata("docs/example.rs").is_some());
    reader.note("sibling source", |it| it.text("crates/top/src/table.rs"));
    reader.note("root manifest", |it| it.text("Cargo.toml"));
    reader.note("shared", |it| it.text("shared"));
}

impl Reader {
    /// Keeps what `find` returns as the value of this name.
    pub fn note<T: Debug>(&mut self, name: &str, find: impl FnOnce(&mut Self) -> T) {
        // A compiled file may hold a text with escapes as well, so none must need any.
        let value = format!("{:?}", find(self)).replace(['"', '\''], "`").replace(['\\', '@'], "~");
        self.values.push(format!("{name}={value}"));
    }

    /// Notes a look-up, and returns the path for it.
    pub fn path(&mut self, path: &str) -> PathBuf {
        self.lookups.push(Lookup::Path(path.to_owned()));
        self.root.join(path)
    }

    pub fn text(&mut self, path: &str) -> Option<String> {
        fs::read_to_string(self.path(path)).ok()
    }

    fn metadata(&mut self, path: &str) -> Option<fs::Metadata> {
        fs::metadata(self.path(path)).ok()
    }

    /// The names in a folder, and whether each is a folder. It examines none of them.
    fn list(&mut self, folder: &str) -> Option<Vec<(String, bool)>> {
        self.lookups.push(Lookup::Listing(folder.to_owned()));
        let mut names = Vec::new();
        for entry in fs::read_dir(self.root.join(folder)).ok()? {
            let entry = entry.unwrap();
            let name = entry.file_name().into_string().unwrap();
            names.push((name, entry.file_type().unwrap().is_dir()));
        }
        names.sort();
        Some(names)
    }

    /// The paths of all files below a folder.
    pub fn walk(&mut self, folder: &str) -> Vec<String> {
        let mut files = Vec::new();
        for (name, is_folder) in self.list(folder).unwrap_or_default() {
            let path = format!("{folder}/{name}");
            files.extend(if is_folder { self.walk(&path) } else { vec![path] });
        }
        files
    }

    /// Whether the build script of `base` writes a new file into the source.
    pub fn generates(&self) -> bool {
        self.values.iter().any(|value| value == "link=Some(`2`)")
    }

    /// The values, each between the marks by which the test finds it in a compiled file.
    #[allow(dead_code, reason = "only the project calls it")]
    pub fn marked(&self) -> String {
        self.values.iter().map(|value| format!("@@[{value}]@@")).collect()
    }
}
