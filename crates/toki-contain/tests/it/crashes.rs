//! What happens to a command when its worker or its supervisor is killed, frozen or signalled.

use crate::fixture::{PUPPET, Stage, eventually};

#[test]
fn a_killed_worker_takes_the_whole_tree_with_it() {
    let stage = Stage::new();
    let mut worker = stage.actor(&["worker", PUPPET, "family", "stay"]).ready();
    worker.process.kill().unwrap();
    eventually(|| stage.is_empty() && !stage.path("worker-record").exists());
}

#[cfg(unix)]
mod unix {
    use std::fs;

    use rustix::process::{Pid, Signal, kill_process, kill_process_group};
    use toki_contain::kill_leftovers;

    use crate::fixture::{FAMILY, PUPPET, Stage, eventually, follow};

    fn supervisor(stage: &Stage) -> Pid {
        let pid = fs::read_to_string(stage.path("supervisor")).unwrap();
        Pid::from_raw(pid.parse().unwrap()).unwrap()
    }

    #[test]
    fn killing_the_workers_whole_group_leaves_the_supervisor_to_clean_up() {
        let stage = Stage::new();
        let worker = stage.actor(&["worker", PUPPET, "family", "stay"]).ready();
        kill_process_group(worker.pid(), Signal::KILL).unwrap();
        eventually(|| stage.is_empty());
    }

    #[test]
    fn a_killed_supervisor_is_an_unknown_outcome_and_the_worker_cleans_up() {
        let stage = Stage::new();
        let (_, waiter) = follow(stage.launch(&["family", "stay"]));
        kill_process(supervisor(&stage), Signal::KILL).unwrap();
        let error = waiter.join().unwrap().unwrap_err();
        assert!(error.to_string().contains("ended without a report"), "{error}");
        assert!(stage.is_empty());
    }

    #[test]
    fn the_record_finds_the_tree_when_both_were_killed_and_nothing_else() {
        let (stage, neighbour) = (Stage::new(), Stage::new());
        let _bystander = neighbour.actor(&["worker", PUPPET, "family", "stay"]).ready();
        let worker = stage.actor(&["worker", PUPPET, "family", "stay"]).ready();
        kill_process(worker.pid(), Signal::STOP).unwrap();
        worker.await_freeze();
        kill_process(supervisor(&stage), Signal::KILL).unwrap();
        drop(worker);
        assert!(!stage.is_empty());

        assert_eq!(kill_leftovers(&stage.path("worker-record")).unwrap(), FAMILY + 1);
        assert!(stage.is_empty());
        assert!(!stage.path("worker-record").exists());
        assert!(!neighbour.is_empty());
    }

    #[test]
    fn the_time_out_is_enforced_while_the_worker_is_frozen() {
        let stage = Stage::new();
        let worker = stage.actor(&["frozen-worker", PUPPET, "family", "stay"]);
        worker.await_freeze();
        eventually(|| !stage.path("worker-record").exists());
        assert!(stage.is_empty());
        kill_process(worker.pid(), Signal::CONT).unwrap();
        assert!(worker.finish().ends_with("TimedOut\n"));
    }

    #[test]
    fn signals_to_the_workers_group_do_not_reach_the_command() {
        let stage = Stage::new();
        let hold = stage.hold();
        let worker = stage.actor(&["worker", PUPPET, "await-release"]).ready();
        for signal in [Signal::INT, Signal::TERM] {
            kill_process_group(worker.pid(), signal).unwrap();
        }
        drop(hold);
        assert_eq!(worker.finish(), "Exited(0)\n");
    }

    #[test]
    fn a_supervisor_outlasts_signals_sent_to_everything_named_toki() {
        let stage = Stage::new();
        let (killer, waiter) = follow(stage.launch(&["family", "stay"]));
        for signal in [Signal::HUP, Signal::INT, Signal::TERM] {
            kill_process(supervisor(&stage), signal).unwrap();
        }
        killer.kill();
        assert_eq!(waiter.join().unwrap().unwrap().end, toki_contain::End::Killed);
    }
}
