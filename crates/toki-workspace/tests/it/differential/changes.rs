//! What the user does to the checkout, and what an untidy test does to the workspace.

use std::{fs, ops::Range, os::unix::fs::PermissionsExt, path::Path};

use fastrand::Rng;
use walkdir::WalkDir;

use super::{
    project::{BESIDE, EXTRA, HEADERS, OPTIONS, PACKAGES, PROGRAM, source},
    reader::BASE_PART,
};
use crate::fixture::{Repository, set_mode, write};

/// Files that a script or the macro looks for. Each may hold anything, or be missing.
const DATA: &[&str] = &[
    "data/0",
    "data/1",
    "data/2",
    "data/sized",
    "data/copied",
    "data/piped",
    "shared",
    "migrations/0",
    "migrations/1",
    "migrations/2",
    "assets/a",
    "assets/deep",
    "assets/deep/b",
    "config/local",
    "config/local/override",
    "folders/0/above",
    "folders/1/above",
    "folders/0/in/other",
    "folders/1/in/file",
    "crates/leaf/schema",
    "crates/base/src/unused.rs",
    "docs/example.rs",
    "c/exported",
];

/// Files that nobody reads, many of them beside files that somebody does.
const UNREAD: &[&str] = &[
    "README.md",
    "NOTES.md",
    "run.log",
    "docs/guide.md",
    "data/unread",
    "config/other",
    "c/notes",
    "crates/base/NOTES.md",
    "crates/base/tests/new.rs",
    "crates/leaf/tests/new.rs",
    "crates/leaf/src/.lib.rs.swp",
    "crates/top/tests/snapshots/new.snap",
    "crates/survey/src/unused.rs",
    "crates/embedded/tests/new.rs",
    "crates/blob/src/unused.rs",
];

/// Files that must exist, and may hold anything.
const TEXTS: &[&str] = &["crates/leaf/README.md", "texts/0", "texts/1", "data/blob"];

/// In every [`PERIOD`] steps, those in which the tree is large.
const LARGE: Range<u64> = 12..24;
const PERIOD: u64 = 250;

#[derive(Clone, Copy)]
enum Change {
    /// Writes, removes, renames, copies or links one of these files.
    Any(&'static [&'static str]),
    Chmod(&'static [&'static str]),
    Text(&'static [&'static str]),
    Source(&'static str),
    /// Points the link at the target, with 0 or 1 in place of its `N`.
    Link(&'static str, &'static str),
    /// Sets the line of the file that starts so, with a number in place of its `N`.
    Line(&'static str, &'static str),
    ManifestComment,
    Module,
    MoveModule,
    Header,
    Program,
    /// Breaks the build until the next change.
    Break,
    Commit,
    Reset,
    Stash,
    Switch,
    Nothing,
}

/// The changes, and how often each comes in one round. Those that lead to linking are rare.
const ROUND: &[(usize, Change)] = &[
    (44, Change::Any(DATA)),
    (18, Change::Any(UNREAD)),
    (2, Change::Any(&["data/declared"])),
    (1, Change::Any(&["vendor/bundled/table"])),
    (2, Change::Chmod(&["data/0"])),
    (2, Change::Chmod(DATA)),
    (3, Change::Chmod(UNREAD)),
    (1, Change::Chmod(TEXTS)),
    (6, Change::Text(TEXTS)),
    (2, Change::Text(&["data/blob"])),
    (2, Change::Source(BASE_PART)),
    (2, Change::Source("crates/top/src/table.rs")),
    (1, Change::Source("vendor/bundled/src/part.rs")),
    (1, Change::Source("c/value.c")),
    (1, Change::Source(OPTIONS)),
    (2, Change::Link("link", "data/N")),
    (2, Change::Link("current", "folders/N/in")),
    (2, Change::Link("pinned", "folders/N/in")),
    (2, Change::Link("crates/leaf/linked", "../../texts/N")),
    (1, Change::Line("crates/leaf/Cargo.toml", "description = 'N'")),
    (1, Change::Line("crates/leaf/Cargo.toml", "version = '0.1.N'")),
    (1, Change::Line("crates/base/Cargo.toml", "license = 'N'")),
    (1, Change::Line("crates/base/build.rs", "// N")),
    (1, Change::Line("tools/embed/src/lib.rs", "// N")),
    (2, Change::Line("Cargo.toml", "unused = 'N'")),
    (1, Change::Line("Cargo.toml", "# N")),
    (4, Change::ManifestComment),
    (5, Change::Module),
    (1, Change::MoveModule),
    (3, Change::Header),
    (1, Change::Program),
    (3, Change::Break),
    (5, Change::Commit),
    (1, Change::Reset),
    (1, Change::Stash),
    (1, Change::Switch),
    (3, Change::Nothing),
];

/// What a change leaves for the user to do next.
enum FollowUp {
    Write(&'static str, String),
    Remove(&'static str),
    Pop,
    RelinkProgram,
}

/// The author of a random history.
pub(super) struct User<'a> {
    repository: &'a Repository,
    random: Rng,
    /// The rest of a shuffled [`ROUND`], so that no change is left out for long.
    round: Vec<Change>,
    follow_up: Option<FollowUp>,
}

impl<'a> User<'a> {
    pub(super) fn new(repository: &'a Repository, random: Rng) -> Self {
        Self { repository, random, round: Vec::new(), follow_up: None }
    }

    /// Makes a change or a few, and says which.
    pub(super) fn work(&mut self, step: u64) -> String {
        let mut story = Vec::from_iter(self.follow_up.take().map(|it| self.follow(it)));
        if self.follow_up.is_none() {
            story.extend(self.resize(step));
        }
        while self.follow_up.is_none() && (story.is_empty() || self.random.u8(..6) == 0) {
            if self.round.is_empty() {
                self.round.extend(ROUND.iter().flat_map(|&(times, change)| vec![change; times]));
                self.random.shuffle(&mut self.round);
            }
            let change = self.round.pop().unwrap();
            story.push(self.make(change));
        }
        story.join(", ")
    }

    fn follow(&mut self, follow_up: FollowUp) -> String {
        match follow_up {
            FollowUp::Write(path, text) => {
                self.repository.write(path, &text);
                format!("restore {path}")
            }
            FollowUp::Remove(path) => self.remove(path),
            FollowUp::Pop => self.git("stash pop -q"),
            FollowUp::RelinkProgram => {
                self.follow_up = Some(FollowUp::Remove(PROGRAM));
                self.make(Change::Source("c/arguments"))
            }
        }
    }

    /// Adds or removes the bulk of a large tree on both branches, or now and then edits it.
    fn resize(&mut self, step: u64) -> Option<String> {
        let story = match (LARGE.contains(&(step % PERIOD)), self.exists("bulk")) {
            (true, false) => {
                for n in 0..2500 {
                    self.repository.write(&format!("bulk/{}/{n}", n % 5), "bulk");
                }
                "add the bulk".into()
            }
            (false, true) => self.remove("bulk"),
            (true, true) if self.random.u8(..4) == 0 => {
                return Some(self.make(Change::Any(&["bulk/1/1", "bulk/2/2", "bulk/new/file"])));
            }
            _ => return None,
        };
        self.repository.commit();
        self.git(&format!("branch -f {}", self.other_branch()));
        Some(story)
    }

    fn make(&mut self, change: Change) -> String {
        let repository = self.repository;
        let [module, elsewhere] = if self.exists(EXTRA[0]) { EXTRA } else { [EXTRA[1], EXTRA[0]] };
        match change {
            Change::Any(paths) => self.change_any(paths),
            Change::Chmod(paths) => {
                let files: Vec<_> = paths.iter().filter(|path| self.is_file(path)).collect();
                let Some(path) = self.random.choice(files) else {
                    return self.make(Change::Text(paths));
                };
                let file = repository.path(path);
                set_mode(&file, file.metadata().unwrap().permissions().mode() ^ 0o111);
                format!("chmod {path}")
            }
            Change::Text(paths) => {
                let path = self.pick(paths);
                let texts = ["", "0", "1", "2", "22"].map(String::from);
                self.write_another(path, texts)
            }
            Change::Source(path) => self.write_another(path, [0, 1, 2].map(|n| source(path, n))),
            Change::Link(path, target) => {
                let is_first = fs::read_link(repository.path(path)).unwrap()
                    == Path::new(&target.replace('N', "0"));
                let target = target.replace('N', if is_first { "1" } else { "0" });
                repository.link(path, &target);
                format!("link {path} to {target}")
            }
            Change::Line(path, line) => self.set_line(path, line),
            Change::ManifestComment => {
                let mut folders: Vec<_> = PACKAGES.iter().map(|package| package.folder).collect();
                folders.retain(|folder| !folder.starts_with("vendor"));
                let folder = self.pick(&folders);
                self.set_line(&format!("{folder}/Cargo.toml"), "# N")
            }
            Change::Module => self.make(Change::Source(module)),
            Change::MoveModule => {
                format!("{}, {}", self.remove(module), self.make(Change::Source(elsewhere)))
            }
            Change::Header => match self.pick(&HEADERS) {
                local if local == HEADERS[0] && self.exists(local) => self.remove(local),
                header => self.make(Change::Source(header)),
            },
            Change::Program => {
                self.follow_up = Some(FollowUp::RelinkProgram);
                repository.write(PROGRAM, "fn main() {}");
                "add the program".into()
            }
            Change::Break => self.break_build(module, elsewhere),
            Change::Commit => format!("commit {:.7}", repository.commit()),
            Change::Reset => format!("{}, {}", self.git("reset -q --hard"), self.git("clean -qfd")),
            Change::Stash => {
                // A commit first keeps a file and a folder of one name from meeting in the stash.
                repository.commit();
                let edits = [Change::Module, Change::Text(&["shared", "NOTES.md"])];
                let [one, other] = edits.map(|edit| self.make(edit));
                self.follow_up = Some(FollowUp::Pop);
                format!("commit, {one}, {other}, {}", self.git("stash -qu"))
            }
            Change::Switch => {
                repository.commit();
                // Half of the time the other branch starts here again, so that the two stay near.
                let how = if self.random.bool() { "-qC" } else { "-q" };
                let switch = self.git(&format!("switch {how} {}", self.other_branch()));
                // A return to a far commit may rightly get a second workspace, which starts cold.
                repository.commit();
                format!("commit, {switch}, commit")
            }
            Change::Nothing => "nothing".into(),
        }
    }

    fn change_any(&mut self, paths: &'static [&'static str]) -> String {
        let (path, other) = (self.pick(paths), self.pick(DATA));
        let is_apart = !path.starts_with(other) && !other.starts_with(path);
        match self.random.u8(..10) {
            0..=2 if self.exists(path) => self.remove(path),
            how @ (3 | 4) if self.is_file(path) && is_apart => {
                let (from, to) = (self.repository.path(path), self.repository.path(other));
                self.clear_way(other);
                if how == 3 {
                    fs::copy(from, to).unwrap();
                    return format!("copy {path} to {other}");
                }
                fs::rename(from, to).unwrap();
                self.prune();
                format!("rename {path} to {other}")
            }
            5 if !path.ends_with(".rs") => {
                let target =
                    "../".repeat(path.matches('/').count()) + self.pick(&["texts/0", "gone"]);
                self.clear_way(path);
                self.repository.link(path, &target);
                format!("link {path} to {target}")
            }
            _ => self.write_another(path, ["", "0", "1", "2", "22"].map(String::from)),
        }
    }

    fn break_build(&mut self, module: &'static str, elsewhere: &'static str) -> String {
        let path = self.pick(&[module, module, elsewhere, "c/value.c", "data/blob"]);
        let text = fs::read_to_string(self.repository.path(path));
        self.follow_up =
            Some(text.map_or(FollowUp::Remove(path), |text| FollowUp::Write(path, text)));
        if path == "data/blob" {
            return self.remove(path);
        }
        self.repository.write(path, "broken (");
        format!("break {path}")
    }

    fn set_line(&mut self, path: &str, line: &str) -> String {
        let text = fs::read_to_string(self.repository.path(path)).unwrap();
        let start = line.split('N').next().unwrap();
        let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
        let index =
            lines.iter().position(|old| old.trim().starts_with(start)).unwrap_or_else(|| {
                lines.push(String::new());
                lines.len() - 1
            });
        let mut others = ["0", "1", "2"].map(|n| line.replace('N', n)).to_vec();
        others.retain(|other| *other != lines[index]);
        lines[index] = self.random.choice(others).unwrap();
        self.repository.write(path, &(lines.join("\n") + "\n"));
        format!("set `{}` in {path}", lines[index])
    }

    /// Writes one of the texts that the file does not have.
    fn write_another<const N: usize>(&mut self, path: &str, texts: [String; N]) -> String {
        let old = fs::read_to_string(self.repository.path(path)).ok();
        let others: Vec<_> = texts.iter().filter(|text| old.as_ref() != Some(text)).collect();
        let text = self.random.choice(others).unwrap();
        if !self.is_file(path) {
            self.clear_way(path);
        }
        self.repository.write(path, text);
        format!("write {path} ({} bytes)", text.len())
    }

    /// Removes what is at the path, and makes folders of all above it.
    fn clear_way(&self, path: &str) {
        let full = self.repository.path(path);
        for above in Path::new(path).ancestors().skip(1) {
            _ = fs::remove_file(self.repository.path(above.to_str().unwrap()));
        }
        if self.exists(path) {
            self.repository.remove(path);
        }
        fs::create_dir_all(full.parent().unwrap()).unwrap();
    }

    fn remove(&self, path: &str) -> String {
        self.repository.remove(path);
        self.prune();
        format!("remove {path}")
    }

    /// Removes empty folders, which are not sent.
    fn prune(&self) {
        let entries = WalkDir::new(self.repository.path("")).into_iter();
        let folders =
            entries.filter_entry(|it| it.file_type().is_dir() && it.file_name() != ".git");
        let folders: Vec<_> = folders.map(|entry| entry.unwrap().into_path()).collect();
        for folder in folders.iter().rev() {
            _ = fs::remove_dir(folder);
        }
    }

    fn git(&self, arguments: &str) -> String {
        self.repository.git(&Vec::from_iter(arguments.split(' ')));
        self.prune();
        format!("git {arguments}")
    }

    fn other_branch(&self) -> &'static str {
        if self.repository.git(&["branch", "--show-current"]) == "one" { "other" } else { "one" }
    }

    fn pick<'p>(&mut self, paths: &[&'p str]) -> &'p str {
        paths[self.random.usize(..paths.len())]
    }

    fn exists(&self, path: &str) -> bool {
        self.repository.path(path).symlink_metadata().is_ok()
    }

    fn is_file(&self, path: &str) -> bool {
        self.repository.path(path).symlink_metadata().is_ok_and(|metadata| metadata.is_file())
    }
}

/// What an untidy test does once the build is over.
#[derive(Clone, Copy, Debug)]
pub(super) enum Mess {
    Strays,
    Write(&'static str),
    RemoveData,
    SpoilOutDirs,
    SpoilBeside,
}

/// The files of [`Mess::Strays`] that are not in the source's folders.
pub(super) const STRAYS: [&str; 3] =
    ["target/stray", "target/debug/stray", "target/debug/deps/stray"];

impl Mess {
    pub(super) const ALL: [Self; 10] = [
        Self::Strays,
        Self::Strays,
        Self::Write("migrations/stray"),
        Self::Write(BASE_PART),
        Self::Write("texts/0"),
        Self::Write("test.log"),
        Self::Write("bulk/3/3"),
        Self::RemoveData,
        Self::SpoilOutDirs,
        Self::SpoilBeside,
    ];

    /// Returns the packages whose output it spoilt.
    pub(super) fn make(self, root: &Path) -> &'static [&'static str] {
        match self {
            Self::Strays => {
                for path in STRAYS.iter().chain(&["stray"]) {
                    write(&root.join(path), "");
                }
            }
            Self::Write(path) => write(&root.join(path), "left by a test"),
            Self::RemoveData => _ = fs::remove_dir_all(root.join("data")),
            Self::SpoilOutDirs => {
                let entries = WalkDir::new(root.join("target/debug/build")).into_iter().flatten();
                for value in entries.filter(|entry| entry.path().ends_with("out/value")) {
                    write(value.path(), "spoilt");
                }
                return &["base", "survey", "native", "stamp", "bundled"];
            }
            Self::SpoilBeside => {
                write(&root.join(BESIDE), "spoilt");
                return &["base"];
            }
        }
        &[]
    }
}
