//! What happens to a command when its worker or its supervisor is killed, frozen or signalled.

use crate::fixture::{TEST_CHILD, TestDir, eventually};

#[test]
fn a_killed_worker_takes_the_whole_tree_with_it() {
    let dir = TestDir::new();
    let mut worker = dir.start(&["worker", TEST_CHILD, "family", "stay"]).ready();
    worker.process.kill().unwrap();
    eventually(|| dir.all_exited() && !dir.path("worker-record").exists());
}

#[cfg(unix)]
mod unix {
    use std::fs;

    use rustix::process::{Pid, Signal, kill_process, kill_process_group};
    use toki_contain::kill_leftovers;

    use crate::fixture::{FAMILY_SIZE, TEST_CHILD, TestDir, eventually, run_in_background};

    fn supervisor(dir: &TestDir) -> Pid {
        let pid = fs::read_to_string(dir.path("supervisor")).unwrap();
        Pid::from_raw(pid.parse().unwrap()).unwrap()
    }

    #[test]
    fn killing_the_workers_whole_group_leaves_the_supervisor_to_clean_up() {
        let dir = TestDir::new();
        let worker = dir.start(&["worker", TEST_CHILD, "family", "stay"]).ready();
        kill_process_group(worker.pid(), Signal::KILL).unwrap();
        eventually(|| dir.all_exited());
    }

    #[test]
    fn a_killed_supervisor_is_an_unknown_outcome_and_the_worker_cleans_up() {
        let dir = TestDir::new();
        let (_, waiter) = run_in_background(dir.launch(&["family", "stay"]));
        kill_process(supervisor(&dir), Signal::KILL).unwrap();
        let error = waiter.join().unwrap().unwrap_err();
        assert!(error.to_string().contains("ended without a report"), "{error}");
        assert!(dir.all_exited());
    }

    #[test]
    fn the_record_finds_the_tree_when_both_were_killed_and_nothing_else() {
        let (dir, neighbour) = (TestDir::new(), TestDir::new());
        let _other_worker = neighbour.start(&["worker", TEST_CHILD, "family", "stay"]).ready();
        let worker = dir.start(&["worker", TEST_CHILD, "family", "stay"]).ready();
        kill_process(worker.pid(), Signal::STOP).unwrap();
        worker.wait_until_stopped();
        kill_process(supervisor(&dir), Signal::KILL).unwrap();
        drop(worker);
        assert!(!dir.all_exited());

        assert_eq!(kill_leftovers(&dir.path("worker-record")).unwrap(), FAMILY_SIZE + 1);
        assert!(dir.all_exited());
        assert!(!dir.path("worker-record").exists());
        assert!(!neighbour.all_exited());
    }

    #[test]
    fn the_time_out_is_enforced_while_the_worker_is_frozen() {
        let dir = TestDir::new();
        let worker = dir.start(&["frozen-worker", TEST_CHILD, "family", "stay"]);
        worker.wait_until_stopped();
        eventually(|| !dir.path("worker-record").exists());
        assert!(dir.all_exited());
        kill_process(worker.pid(), Signal::CONT).unwrap();
        assert!(worker.finish().ends_with("TimedOut\n"));
    }

    #[test]
    fn signals_to_the_workers_group_do_not_reach_the_command() {
        let dir = TestDir::new();
        let hold = dir.hold();
        let worker = dir.start(&["worker", TEST_CHILD, "await-release"]).ready();
        for signal in [Signal::INT, Signal::TERM] {
            kill_process_group(worker.pid(), signal).unwrap();
        }
        drop(hold);
        assert_eq!(worker.finish(), "Exited(0)\n");
    }

    #[test]
    fn a_supervisor_outlasts_signals_sent_to_everything_named_toki() {
        let dir = TestDir::new();
        let (kill_handle, waiter) = run_in_background(dir.launch(&["family", "stay"]));
        for signal in [Signal::HUP, Signal::INT, Signal::TERM] {
            kill_process(supervisor(&dir), signal).unwrap();
        }
        kill_handle.kill();
        assert_eq!(waiter.join().unwrap().unwrap().end, toki_contain::End::Killed);
    }
}
