//! Learns from Cargo's JSON messages which suites it is going to run, and tells the hooks.

use std::{collections::HashMap, path::PathBuf};

use globset::GlobSet;
use serde::Deserialize;
use toki_cargo::{Manifest, Target, package_name_in};
use toki_contain::Mount;

use crate::{
    Run,
    cargo::harness::own_harness,
    hook::{BuiltSuite, Messages, PendingIndex, SuiteIndex, doctest_suite},
    output::{Line, LineMatcher},
};

/// A reader of stdout until the build has finished.
pub(super) struct Build {
    matcher: LineMatcher,
    /// The user asked for the messages too.
    shown: bool,
    suites: Suites,
    /// Whether it succeeded, once it has finished. Anything later on stdout is from tests.
    success: Option<bool>,
}

/// What a successful build made.
#[derive(Default)]
pub(super) struct Built {
    pub(super) index: SuiteIndex,
    /// The package and the suite of each library that has doctests, dependencies included.
    pub(super) doctests: Vec<(String, String)>,
}

/// The suites that have been built so far.
struct Suites {
    built: Built,
    pending: Option<PendingIndex>,
    plain: GlobSet,
    serial: GlobSet,
    mount: Option<Mount>,
    /// The targets of each manifest that has been read.
    targets: HashMap<PathBuf, Vec<Target>>,
}

#[derive(Deserialize)]
#[serde(tag = "reason", rename_all = "kebab-case")]
enum Message {
    CompilerArtifact(Artifact),
    BuildFinished {
        success: bool,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Artifact {
    package_id: String,
    manifest_path: PathBuf,
    target: ArtifactTarget,
    profile: Profile,
    executable: Option<PathBuf>,
}

#[derive(Deserialize)]
struct ArtifactTarget {
    kind: Vec<String>,
    name: String,
    doctest: bool,
}

#[derive(Deserialize)]
struct Profile {
    test: bool,
}

impl Build {
    pub(super) fn new(run: &Run<'_>, messages: Messages, pending: PendingIndex) -> Self {
        let suites = Suites {
            built: Built::default(),
            pending: Some(pending),
            plain: run.suites.plain.clone(),
            serial: run.suites.serial.clone(),
            mount: run.mount.cloned(),
            targets: HashMap::new(),
        };
        let (matcher, shown) = (LineMatcher::new(r#"{"reason":""#), messages == Messages::Json);
        Self { matcher, shown, suites, success: None }
    }

    /// Takes stdout, and passes on all but the messages that only Toki asked for.
    pub(super) fn read(&mut self, mut bytes: &[u8], pass: &mut impl FnMut(&[u8])) {
        while self.success.is_none() && !bytes.is_empty() {
            let end = memchr::memchr(b'\n', bytes).map_or(bytes.len(), |at| at + 1);
            self.matcher.push(&bytes[..end], |part| {
                let line = match part {
                    Line::Other(bytes) => return pass(bytes),
                    Line::Matching(line) => line,
                };
                let message = serde_json::from_slice(line);
                if self.shown || message.is_err() {
                    pass(line);
                }
                match message {
                    Ok(Message::CompilerArtifact(artifact)) => self.suites.add(artifact),
                    Ok(Message::BuildFinished { success }) => {
                        self.success = Some(success);
                        self.suites.tell_hooks();
                    }
                    _ => {}
                }
            });
            bytes = &bytes[end..];
        }
        pass(bytes);
    }

    /// Returns the suites; none unless the build succeeded.
    pub(super) fn finish(mut self, pass: &mut impl FnMut(&[u8])) -> Option<Built> {
        pass(&self.matcher.release());
        (self.success == Some(true)).then_some(self.suites.built)
    }
}

impl Suites {
    fn add(&mut self, artifact: Artifact) {
        let Artifact { package_id, manifest_path, target, profile, executable } = artifact;
        let (package, name) = (package_name_in(&package_id), target.name);
        if target.doctest {
            let suite = doctest_suite(package, &name);
            self.apply_globs(&suite);
            self.built.doctests.push((package.to_owned(), suite));
        }
        let Some(executable) = executable.filter(|_| profile.test) else { return };
        let kind = target.kind.first().map_or("", String::as_str);
        let by_name = format!("-p {package} --{kind} {name}");
        let (suite, cargo_options) = match kind {
            "test" => (format!("{package}::{name}"), by_name),
            "bin" | "bench" | "example" => (format!("{package}::{kind}/{name}"), by_name),
            _ => (package.to_owned(), format!("-p {package} --lib")),
        };
        let own_harness =
            own_harness(self.targets_in(manifest_path), kind, &name).map(|it| it.name.clone());
        self.apply_globs(&suite);
        let built = BuiltSuite { name: suite, own_harness, cargo_options };
        self.built.index.binaries.insert(executable, built);
    }

    fn apply_globs(&mut self, suite: &str) {
        if self.plain.is_match(suite) {
            self.built.index.plain.insert(suite.to_owned());
        }
        if self.serial.is_match(suite) {
            self.built.index.serial.insert(suite.to_owned());
        }
    }

    /// Returns the targets of a manifest that Cargo named; none if it is that of a Cargo script.
    fn targets_in(&mut self, manifest: PathBuf) -> &[Target] {
        self.targets.entry(manifest).or_insert_with_key(|seen| {
            let file = self.mount.as_ref().map_or_else(|| seen.clone(), |it| it.outside(seen));
            let folder = file.parent().filter(|_| file.ends_with(Manifest::FILE_NAME));
            let manifest = folder.and_then(|folder| Manifest::read(folder).ok());
            manifest.map(|manifest| manifest.targets()).unwrap_or_default()
        })
    }

    fn tell_hooks(&mut self) {
        if let Some(pending) = self.pending.take() {
            pending.save(&self.built.index);
        }
    }
}
