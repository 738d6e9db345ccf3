//! The soak test's project, and the counting of its tests' runs.

use std::{
    sync::mpsc::{self, RecvTimeoutError},
    thread::{self, JoinHandle},
    time::Duration,
};

use toki_model::Partition;

use super::Counts;
use crate::fixture::{ControlledCommand, Lab, Repo};

/// How many shards a sharded request has. The project has one test for each.
pub(super) const SHARDS: usize = 2;

/// A library whose tests report each of their runs, and fail if their build is stale.
pub(super) struct Project {
    pub(super) repo: Repo,
    /// Closing this channel ends the thread that counts runs.
    stop: mpsc::Sender<()>,
    counter: JoinHandle<[Counts; SHARDS]>,
}

impl Project {
    pub(super) fn new(lab: &Lab) -> Self {
        let commands = [(); SHARDS].map(|()| ControlledCommand::new());
        let tests = commands.iter().zip(1..).map(|(command, shard)| {
            let partition = Partition::new(SHARDS as u32, true);
            let is_own = |name: &String| partition.shard_of("shop", name) == shard;
            let name = (0..).map(|number| format!("t{number}")).find(is_own).unwrap();
            let is_current =
                r#"assert_eq!(value::VALUE, std::fs::read_to_string("value").unwrap());"#;
            format!("#[test] fn {name}() {{ {is_current} {} }}", command.code())
        });
        let repo = lab.library(&format!("mod value; {}", String::from_iter(tests)));
        let (stop, stopped) = mpsc::channel();
        Self { repo, stop, counter: thread::spawn(move || count_runs(&commands, &stopped)) }
    }

    /// Sets a constant that is compiled, and the file with which the tests compare it.
    pub(super) fn set_value(&self, value: usize) {
        self.repo.write("src/value.rs", format!("pub const VALUE: &str = \"{value}\";"));
        self.repo.write("value", value.to_string());
    }

    /// Returns how often each test has run under each tag.
    pub(super) fn into_runs(self) -> [Counts; SHARDS] {
        drop(self.stop);
        self.counter.join().unwrap()
    }
}

/// Counts each command's runs under each tag, until the other end of `stop` is dropped. Each run is
/// held for a moment, so that kills find commands running.
fn count_runs(commands: &[ControlledCommand], stop: &mpsc::Receiver<()>) -> [Counts; SHARDS] {
    let mut runs = <[Counts; SHARDS]>::default();
    loop {
        let mut held = Vec::new();
        for (command, runs) in commands.iter().zip(&mut runs) {
            while let Some(run) = command.waiting() {
                *runs.entry(run.tag.clone()).or_default() += 1;
                held.push(run);
            }
        }
        let pause = stop.recv_timeout(Duration::from_millis(30));
        if pause == Err(RecvTimeoutError::Disconnected) && held.is_empty() {
            return runs;
        }
    }
}
