//! Compares a suite with its observed passes, and observes it if it must run.
//!
//! A process's result depends on its arguments, its environment and what it reads. A test binary is
//! one of the files that are read, and so is every library, source file and tool that a suite's
//! children use. So one rule covers them all.

mod digest_cache;
mod recorder;
mod states;

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
};

use toki_model::{Digest, Digester, PastSuite, PathAccess, ReceiptId, SuiteConditions, SuitePass};

use self::{recorder::Recorder, states::States};
use super::{ChangedSettings, Context, Hook, Inputs, history_files, suite::Suite};

/// The result of comparing a suite with its passes.
pub(super) enum Comparison {
    /// It passed in the run with this receipt, with this many tests.
    Unchanged(ReceiptId, usize),
    /// It must run, for this reason.
    Runs(String),
}

/// The observer of one suite.
pub(super) struct Observer<'a> {
    folder: &'a Path,
    settings: &'a ChangedSettings,
    suite: &'a Suite,
    states: States,
    conditions: SuiteConditions,
}

impl<'a> Observer<'a> {
    /// Returns the suite's observer, if the run has `--changed`.
    pub(super) fn new(context: &'a Context<'_>, suite: &'a Suite) -> Option<Self> {
        let settings = context.settings.changed.as_ref()?;
        let states = States::new(&settings.digest_cache);
        let directory = env::current_dir().unwrap_or_default().into_os_string();
        let start = [directory, suite.program.clone().into()];
        let (code, runner_args) = match suite.executable() {
            Some(binary) => (states.at(binary, PathAccess::Read), &suite.leading_args[..]),
            None => (digest_of(&suite.leading_args), &[][..]),
        };
        let conditions = SuiteConditions {
            code,
            arguments: digest_of(start.iter().chain(runner_args).chain(&suite.args)),
            variables: variables_of(&context.test_command(&suite.program)),
            tools: settings.tools,
        };
        Some(Self { folder: context.folder, settings, suite, states, conditions })
    }

    /// Looks for a pass with the conditions and the files that the suite has now.
    pub(super) fn compare(&self, past: &PastSuite) -> Comparison {
        if past.is_flaky {
            return Comparison::Runs("one of its tests is flaky".to_owned());
        }
        let (mut of_files, mut of_conditions) = (None, None);
        for (receipt, pass) in &past.passes {
            if let Some(condition) = pass.conditions.difference(&self.conditions) {
                of_conditions.get_or_insert(format!("its {condition} changed"));
            } else if let Some(why) = self.changed_file(pass) {
                of_files.get_or_insert(why);
            } else {
                return Comparison::Unchanged(receipt.clone(), pass.tests);
            }
        }
        let why = of_files.or(of_conditions);
        Comparison::Runs(why.unwrap_or_else(|| "it has no observed pass that counts".to_owned()))
    }

    /// Says which path or port is not as the pass found it, if any is not.
    fn changed_file(&self, pass: &SuitePass) -> Option<String> {
        let Some(reads) = history_files::read_set(self.folder, pass.reads) else {
            return Some("what it read last time is not known".to_owned());
        };
        if let Some(port) = reads.unused_ports.iter().find(|it| !toki_contain::is_port_unused(**it))
        {
            return Some(format!("something now listens on the port {port}"));
        }
        let mut paths = reads.paths.iter();
        let (path, _) =
            paths.find(|(it, (access, state))| self.states.at(it.as_ref(), *access) != *state)?;
        Some(format!("{} changed", self.settings.shown(path.as_ref())))
    }

    /// Runs the suite's command. Returns its status, and what it depended on.
    pub(super) fn run(self, command: Command) -> io::Result<(ExitStatus, Inputs)> {
        let mut recorder = Recorder::new(&self.states, self.settings, self.folder);
        let responder = Hook::Responder.path(self.folder);
        let traced =
            toki_contain::trace_with_sockets(command, &responder, |it| recorder.note(&it))?;
        let reads = traced.gap.map_or_else(|| recorder.finish(traced.unused_ports), Err).map(
            |mut reads| {
                // Without its own binary, a suite's set is usually that of its neighbours.
                if let Some(binary) = self.suite.executable().and_then(|path| path.to_str()) {
                    reads.paths.remove(binary);
                }
                // rustc lists these to find libraries, which it then reads. They fill up with other builds.
                for folder in self.library_folders() {
                    reads.paths.remove(&*folder.to_string_lossy());
                }
                (self.conditions, reads)
            },
        );
        Ok((traced.status, reads))
    }

    /// Returns the folders in which doctests' compilers look for indirect dependencies.
    fn library_folders(&self) -> impl Iterator<Item = PathBuf> {
        let args = self.suite.leading_args.iter().filter(|_| self.suite.executable().is_none());
        args.filter_map(|arg| Some(arg.to_str()?.strip_prefix("dependency=")?.into()))
    }
}

fn digest_of<'a>(words: impl IntoIterator<Item = &'a OsString>) -> Digest {
    let mut digester = Digester::new("toki.suite-words/v1");
    for word in words {
        digester.field(word.as_encoded_bytes());
    }
    digester.finish()
}

/// Returns the digest of the environment that a command would get.
fn variables_of(command: &Command) -> Digest {
    let mut variables = BTreeMap::from_iter(env::vars_os());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => variables.insert(name.to_owned(), value.to_owned()),
            None => variables.remove(name),
        };
    }
    digest_of(variables.iter().flat_map(|(name, value)| [name, value]))
}
