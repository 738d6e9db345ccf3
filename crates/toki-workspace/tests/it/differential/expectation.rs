//! What a run must leave, worked out from the user's checkout with no build, and what a run did leave.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use memchr::memmem;

use super::{
    changes::STRAYS,
    project::{BESIDE, EXTRA, GENERATED, HEADERS, OPTIONS, PACKAGES, PROGRAM, Package, REWRITTEN},
    reader::{self, BASE_PART, Lookup, Reader},
};
use crate::source::inventory;

const TOOL: &str = "target/debug/tool";

/// All that a user could tell about a run, apart from whether it succeeded.
pub(super) struct Outcome {
    /// Each value in a file of `target`, as `file: name=value`.
    pub(super) values: BTreeSet<String>,
    /// Each path of the source, and each that must not stay in `target`, with its mode and contents.
    files: BTreeMap<String, String>,
}

pub(super) struct Expectation {
    pub(super) succeeds: bool,
    pub(super) outcome: Outcome,
    /// Where the build of each package looks, whether Cargo knows of it or not.
    pub(super) lookups: BTreeMap<&'static str, Vec<Lookup>>,
    /// Whether the script of `base` writes a new file into the source.
    pub(super) generates: bool,
}

impl Expectation {
    pub(super) fn of(checkout: &Path, flavour: &str) -> Self {
        let mut outcome = Outcome { values: BTreeSet::new(), files: inventory(checkout) };
        let (mut lookups, mut generates) = (BTreeMap::new(), false);
        for package in &PACKAGES {
            let mut reader = reader::read(package.name, checkout);
            if package.name == "base" {
                generates = reader.generates();
                outcome.add(BESIDE, &reader.values);
            }
            compile(package, &mut reader, checkout, flavour);
            if package.name == "native" && checkout.join(PROGRAM).exists() {
                outcome.add(TOOL, &marked_values(&reader.text("c/arguments").unwrap()));
            }
            if let Some(library) = library(package) {
                outcome.add(&library, &reader.values);
            }
            lookups.insert(package.name, reader.lookups);
        }
        if generates {
            outcome.files.insert(key(GENERATED), outcome.files[&key(REWRITTEN)].clone());
        }
        let text = |path: &str| fs::read_to_string(checkout.join(path)).unwrap_or_default();
        let is_broken = [EXTRA[0], EXTRA[1], "c/value.c"].iter().any(|it| text(it) == "broken (");
        let succeeds = !is_broken && checkout.join("data/blob").exists();
        Self { succeeds, outcome, lookups, generates }
    }

    /// Says how a run differs, a line for each difference.
    pub(super) fn differences(&self, succeeded: bool, found: &Outcome) -> Vec<String> {
        if succeeded != self.succeeds {
            return vec![format!("the build {}", if succeeded { "passed" } else { "failed" })];
        }
        let [expected, found] = [&self.outcome, found].map(|outcome| {
            // How far a failing build gets with its other crates is a matter of timing.
            let values = outcome.values.iter().filter(|_| succeeded).cloned();
            let files =
                outcome.files.iter().filter(|(path, _)| succeeded || **path != key(GENERATED));
            values
                .chain(files.map(|(path, file)| format!("{path} {file:?}")))
                .collect::<BTreeSet<_>>()
        });
        let missing = expected.difference(&found).map(|line| format!("expected {line}"));
        missing.chain(found.difference(&expected).map(|line| format!("   found {line}"))).collect()
    }
}

/// Adds what the package's build reads apart from [`reader::read`]: the model of rustc, the C
/// compiler and the rest of each script.
fn compile(package: &Package, reader: &mut Reader, checkout: &Path, flavour: &str) {
    let folder = package.folder;
    for file in ["src/lib.rs", "build.rs"] {
        reader.path(&format!("{folder}/{file}"));
    }
    let manifest = fs::read_to_string(checkout.join(folder).join("Cargo.toml")).unwrap();
    let field = |name: &str| {
        let line = manifest.lines().find(|line| line.starts_with(name)).unwrap();
        line.split('\'').nth(1).unwrap().to_owned()
    };
    match package.name {
        "leaf" => {
            include(reader, &EXTRA);
            let mut text = |file| reader.text(&format!("{folder}/{file}")).unwrap();
            let values = [
                format!("readme={}", text("README.md")),
                format!("linked text={}", text("linked")),
                format!("description={}", field("description")),
                format!("version={}", field("version")),
            ];
            reader.values.extend(values);
        }
        "top" => {
            include(reader, &["crates/top/src/table.rs"]);
            include(reader, &EXTRA);
        }
        "base" => {
            include(reader, &[BASE_PART]);
            reader.note("left in OUT_DIR", |_| 0);
            reader.note("flavour", |_| flavour);
            reader.note("license", |_| field("license"));
        }
        "survey" => reader.note("copy", |it| it.text("data/copied")),
        "native" => {
            include(reader, &["c/value.c"]);
            include(reader, &HEADERS);
            include(reader, &[OPTIONS]);
            reader.path("c/exported");
            for file in reader.walk(folder) {
                reader.path(&file);
            }
        }
        "bundled" => {
            reader.path("vendor/bundled/src/part.rs");
            reader.path("vendor/bundled/table");
        }
        "stamp" => {
            // Cargo watches `.git/HEAD`.
            reader.lookups.push(Lookup::Commit);
            include(reader, &["vendor/bundled/src/part.rs"]);
            reader.note("vendored data", |it| {
                it.text("vendor/bundled/table").map(String::into_bytes)
            });
            reader.note("links", |it| it.text("c/exported").map(String::into_bytes));
        }
        "embedded" => reader.note("flavour", |_| flavour),
        "blob" => {
            let blob = reader.text("data/blob").unwrap_or_default();
            reader.values.push(format!("incbin={blob}"));
        }
        _ => {}
    }
}

/// Takes the values of the first of the source files that exists.
fn include(reader: &mut Reader, paths: &[&str]) {
    let text = paths.iter().find_map(|path| reader.text(path)).unwrap();
    reader.values.extend(marked_values(&text));
    // rustc looks in both places for a module, and refuses one that is in both.
    if paths == EXTRA {
        reader.path(EXTRA[1]);
    }
}

/// The package's compiled file, if Cargo puts it at the top of the profile's folder.
fn library(package: &Package) -> Option<String> {
    package.folder.starts_with("crates").then(|| format!("target/debug/lib{}.rlib", package.name))
}

/// The path as [`inventory`] spells it.
fn key(path: &str) -> String {
    format!("{path:?}")
}

fn marked_values(bytes: &(impl AsRef<[u8]> + ?Sized)) -> Vec<String> {
    let bytes = bytes.as_ref();
    let values = memmem::find_iter(bytes, "@@[").filter_map(|start| {
        let rest = &bytes[start + 3..];
        String::from_utf8(rest[..memmem::find(rest, b"]@@")?].to_vec()).ok()
    });
    values.collect()
}

impl Outcome {
    pub(super) fn read(root: &Path) -> Self {
        let mut outcome = Self { values: BTreeSet::new(), files: inventory(root) };
        outcome.files.remove(&key("Cargo.lock"));
        for stray in STRAYS.iter().filter(|stray| root.join(stray).exists()) {
            outcome.files.insert(key(stray), String::new());
        }
        for file in PACKAGES.iter().filter_map(library).chain([BESIDE.into(), TOOL.into()]) {
            outcome.add(&file, &marked_values(&fs::read(root.join(&file)).unwrap_or_default()));
        }
        outcome
    }

    fn add(&mut self, file: &str, values: &[String]) {
        let file = file.trim_start_matches("target/debug/");
        self.values.extend(values.iter().map(|value| format!("{file}: {value}")));
    }
}
