//! Finds the commands of one project that run on this machine at the same time, and so may clash
//! over a port or a database.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicBool, Ordering},
};

use parking_lot::Mutex;
use toki_cargo::Invocation;
use toki_model::{Operation, Project};

/// The machine's running commands, each with its project.
#[derive(Default)]
pub(crate) struct RunningCommands(Mutex<Vec<(Project, Weak<AtomicBool>)>>);

/// One command's entry in [`RunningCommands`], which lasts until this is dropped.
pub(crate) struct OverlapWatch(Arc<AtomicBool>);

/// Whether a command runs tests or benchmarks. One that only builds clashes with nothing.
pub(crate) fn runs_tests(invocation: &Invocation) -> bool {
    use Operation::{CargoBench, CargoNextest, CargoTest, NodeTest};
    matches!(invocation.operation(), Ok(CargoTest | CargoNextest | CargoBench | NodeTest))
        && !invocation.has_no_run()
}

impl RunningCommands {
    /// Adds a command that is about to start.
    pub(crate) fn start(&self, project: &Project) -> OverlapWatch {
        let (mut running, own) = (self.0.lock(), Arc::new(AtomicBool::new(false)));
        running.retain(|(_, flag)| flag.strong_count() > 0);
        let others = running.iter().filter(|(other, _)| other == project);
        for other in others.filter_map(|(_, flag)| flag.upgrade()) {
            other.store(true, Ordering::SeqCst);
            own.store(true, Ordering::SeqCst);
        }
        running.push((project.clone(), Arc::downgrade(&own)));
        OverlapWatch(own)
    }
}

impl OverlapWatch {
    /// Removes the command, whose processes have ended. Returns whether another overlapped it.
    pub(crate) fn finish(self) -> bool {
        self.0.load(Ordering::SeqCst)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_commands_of_one_project_that_run_together_overlap() {
        let running = RunningCommands::default();
        let start = |project: &str| running.start(&project.parse().unwrap());
        assert!(!start("shop").finish());
        let (first, other_project) = (start("shop"), start("bank"));
        assert!(start("shop").finish());
        assert_eq!((first.finish(), other_project.finish()), (true, false));
        assert!(!start("shop").finish());
    }
}
