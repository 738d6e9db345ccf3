//! Collects from `node --test`, through a script that each of its processes preloads.

mod files;
mod options;

use std::{
    fs,
    path::{Path, PathBuf},
};

use toki_model::{Configuration, Exit, PastSuite};

use self::{files::Files, options::Options};
use crate::{
    Run, Sink,
    adapter::{Adapter, HookedCommand, TestCommand},
    journal::Journal,
    output::Redactor,
    probe,
    records::{Gap, Records},
};

const SCRIPTS: [(&str, &str); 5] = [
    ("events.cjs", include_str!("../node/events.cjs")),
    ("journal.cjs", include_str!("../node/journal.cjs")),
    ("passed.cjs", include_str!("../node/passed.cjs")),
    ("preload.cjs", include_str!("../node/preload.cjs")),
    ("results.cjs", include_str!("../node/results.cjs")),
];

/// The journals of the parent and of the files' processes. They are separate files because those
/// write at the same moment, and Wine loses one of two simultaneous appends.
const JOURNALS: [&str; 2] = ["results.jsonl", "finished.jsonl"];

struct NodeTest {
    /// With links resolved, as in the paths that Node gives.
    root: PathBuf,
    redactor: Redactor,
    journals: [Journal; 2],
    is_filtered: bool,
}

/// The test runner's options that select tests.
const FILTERS: [&str; 3] = ["test-name-pattern", "test-skip-pattern", "test-only"];

/// Returns the options that change how tests run: all but those that select them or report on them.
pub(crate) fn start_options(args: &[String]) -> Vec<String> {
    let counts = |name: &str| !(FILTERS.contains(&name) || name.starts_with("test-reporter"));
    let (mut kept, mut args) = (Vec::new(), args.iter().peekable());
    while let Some(arg) = args.next() {
        let Some(option) = arg.strip_prefix('-') else { continue };
        let name = option.trim_start_matches('-').split('=').next().unwrap_or_default();
        // This may be a test file instead, which only makes fewer runs comparable.
        let value = args.next_if(|it| name != "test" && !arg.contains('=') && !it.starts_with('-'));
        kept.extend([arg].into_iter().chain(value).filter(|_| counts(name)).cloned());
    }
    kept
}

pub(crate) fn prepare(run: &Run<'_>, redactor: &Redactor) -> TestCommand {
    let version = probe::find(run, "node")
        .and_then(|node| probe::answer(probe::tool(run, &node).arg("--version")));
    let toolchain = version.as_ref().ok().map(|version| format!("node {version}"));
    let hooked = version.and_then(|version| add_hooks(run, &version, redactor));
    let is_for_runtime = |arg: &&String| arg.starts_with("--") && !arg.starts_with("--test");
    let features = run.invocation.command().args.iter().filter(is_for_runtime).cloned().collect();
    TestCommand {
        configuration: Configuration { toolchain, features, ..Configuration::default() },
        hooked,
    }
}

fn add_hooks(run: &Run<'_>, version: &str, redactor: &Redactor) -> Result<HookedCommand, Gap> {
    let major =
        version.trim_start_matches('v').split('.').next().and_then(|major| major.parse().ok());
    if major.is_none_or(|major: u32| major < 20) {
        return Err(format!("results need Node 20 or later, and this is {version}"));
    }
    let options = Options::of(run);
    if options.has("experimental-policy") {
        return Err("results need a preloaded script, which Node's policy would refuse".to_owned());
    }
    // Windows would give a `\\?\` path, which Node does not use.
    let root = if cfg!(windows) { None } else { run.root.canonicalize().ok() };
    let root = root.unwrap_or_else(|| run.root.to_owned());
    // Node leaves what is in a folder of this name out of its coverage report.
    let folder = run.scratch.join("node_modules");
    let journals = JOURNALS.map(|name| Journal::at(folder.join(name)));
    fs::create_dir(&folder)
        .and_then(|()| {
            SCRIPTS.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))
        })
        .and_then(|()| {
            fs::write(folder.join("passed.json"), serde_json::to_vec(&passed(run, &root))?)
        })
        .and_then(|()| journals.iter().try_for_each(Journal::create))
        .map_err(|error| run.cannot_set_up_hooks(&error))?;

    let mut ours = vec![format!("--require={}", folder.join("preload.cjs").display())];
    // Node refuses these options unless its permission model is on.
    if options.has("permission") || options.has("experimental-permission") {
        let files = folder.join("*");
        ours.extend(["read", "write"].map(|what| format!("--allow-fs-{what}={}", files.display())));
    }
    let args = &run.invocation.command().args;

    let is_filtered = FILTERS.iter().any(|name| options.has(name));
    let adapter = Box::new(NodeTest { root, redactor: redactor.clone(), journals, is_filtered });
    Ok(HookedCommand { args: [ours, args.clone()].concat(), variables: Vec::new(), adapter })
}

/// Returns each file's path, with the tests that `--failed` may leave out of it. A test that had
/// subtests is not among them, since it may have more by now.
fn passed<'a>(run: &Run<'a>, root: &Path) -> Vec<(String, Vec<&'a str>)> {
    let suites = run.suites.history.suites.iter().filter(|(file, _)| !run.requires_test_of(file));
    let of_file = |(file, past): (&String, &'a PastSuite)| {
        let is_leaf = |name: &&str| !past.passed.has_prefix(&format!("{name} > "));
        (
            root.join(file).to_string_lossy().into_owned(),
            past.passed.unique_names().filter(is_leaf).collect(),
        )
    };
    suites.map(of_file).collect()
}

impl Adapter for NodeTest {
    fn finish(self: Box<Self>, exit: Exit, records: &mut Records, _: Sink<'_>) {
        let mut files = Files::new(&self.root, &self.redactor, records);
        let read =
            self.journals.iter().try_for_each(|journal| journal.read(|entry| files.take(entry)));
        files.finish(exit);
        records.set_up_one_process_each(self.is_filtered);
        read.unwrap_or_else(|gap| records.gap(gap));
    }
}
