//! Collects from `node --test`, through an extra reporter and a preload.

mod files;

use std::{
    fs,
    path::{Path, PathBuf},
};

use toki_model::{Configuration, Exit};

use self::files::Files;
use crate::{
    Run, Sink,
    adapter::{Adapter, HookedCommand, TestCommand},
    journal::Journal,
    output::Redactor,
    probe,
    records::{Gap, Records},
};

const SCRIPTS: [(&str, &str); 3] = [
    ("journal.cjs", include_str!("../node/journal.cjs")),
    ("preload.cjs", include_str!("../node/preload.cjs")),
    ("reporter.cjs", include_str!("../node/reporter.cjs")),
];

/// The journals of the reporter and of the preload. They are separate files because the two write
/// at the same moment, and Wine loses one of two simultaneous appends.
const JOURNALS: [&str; 2] = ["results.jsonl", "finished.jsonl"];

struct NodeTest {
    /// With links resolved, as in the paths that Node gives.
    root: PathBuf,
    redactor: Redactor,
    journals: [Journal; 2],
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
    let major: u32 = major
        .filter(|major| *major >= 20)
        .ok_or_else(|| format!("results need Node 20 or later, and this is {version}"))?;
    // Node leaves what is in a folder of this name out of its coverage report.
    let folder = run.scratch.join("node_modules");
    let journals = JOURNALS.map(|name| Journal::at(folder.join(name)));
    fs::create_dir(&folder)
        .and_then(|()| {
            SCRIPTS.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))
        })
        .and_then(|()| journals.iter().try_for_each(Journal::create))
        .map_err(|error| format!("cannot set up hooks in {}: {error}", run.scratch.display()))?;

    let from_variable = run.variable("NODE_OPTIONS").unwrap_or_default().to_string_lossy();
    let from_variable: Vec<_> = from_variable.split_whitespace().map(str::to_owned).collect();
    let args = &run.invocation.command().args;
    let given = |option| count_option(args, option) + count_option(&from_variable, option);

    let mut ours = vec![format!("--require={}", folder.join("preload.cjs").display())];
    let reporter = |name: &str| format!("--test-reporter={name}");
    let to_stdout = || "--test-reporter-destination=stdout".to_owned();
    // Node pairs reporters with destinations in order, and has defaults only for a lone reporter.
    let default = if run.stdout_is_terminal || major >= 23 { "spec" } else { "tap" };
    match (given("--test-reporter"), given("--test-reporter-destination")) {
        (0, 0) => ours.extend([reporter(default), to_stdout()]),
        (1, 0) => ours.push(to_stdout()),
        _ => {}
    }
    ours.extend([reporter(&file_url(&folder.join("reporter.cjs"))), to_stdout()]);

    // Windows would give a `\\?\` path, which Node does not use.
    let root = if cfg!(windows) { None } else { run.root.canonicalize().ok() };
    let root = root.unwrap_or_else(|| run.root.to_owned());
    let adapter = Box::new(NodeTest { root, redactor: redactor.clone(), journals });
    Ok(HookedCommand { args: [ours, args.clone()].concat(), variables: Vec::new(), adapter })
}

/// How often one of Node's long options is given before `--`.
fn count_option(args: &[String], option: &str) -> usize {
    let own = args.iter().take_while(|arg| *arg != "--");
    own.filter(|arg| arg.split('=').next() == Some(option)).count()
}

/// Node imports a reporter, and so takes its name for a URL.
fn file_url(path: &Path) -> String {
    let path = path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
    let escaped =
        path.replace('%', "%25").replace('#', "%23").replace('?', "%3F").replace('\\', "%5C");
    format!("file:///{}", escaped.trim_start_matches('/'))
}

impl Adapter for NodeTest {
    fn finish(self: Box<Self>, exit: Exit, records: &mut Records, _: Sink<'_>) {
        let mut files = Files::new(&self.root, &self.redactor, records);
        let read =
            self.journals.iter().try_for_each(|journal| journal.read(|entry| files.take(entry)));
        files.finish(exit);
        read.unwrap_or_else(|gap| records.gap(gap));
    }
}
