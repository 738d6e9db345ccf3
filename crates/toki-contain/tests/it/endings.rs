//! However a command ends, its tree is gone and the report says how.

use std::time::Duration;

use toki_contain::{End, Launch};

use crate::fixture::{FAMILY_SIZE, TEST_CHILD, TestDir, eventually, run, run_in_background, spawn};

#[test]
fn a_plain_exit_reports_its_code_and_leaves_no_record() {
    let dir = TestDir::new();
    let report = run(dir.launch(&["exit", "101"])).report;
    assert_eq!((report.end, report.leftovers, report.survivors), (End::Exited(101), 0, 0));
    assert!(!dir.path("record").exists());
}

#[cfg(unix)]
#[test]
fn a_command_that_kills_its_own_group_is_signalled_not_cancelled() {
    let dir = TestDir::new();
    assert_eq!(run(dir.shell("kill -9 0")).report.end, End::Signalled(9));
}

// Tracking cannot promise to have seen an orphan.
#[cfg(not(target_os = "macos"))]
#[test]
fn an_exit_takes_children_other_sessions_and_orphans_with_it() {
    let dir = TestDir::new();
    let report = run(dir.launch(&["family", "exit"])).report;
    assert_eq!((report.end, report.leftovers), (End::Exited(0), FAMILY_SIZE));
    assert!(dir.all_exited());
}

#[test]
fn killing_ends_the_whole_tree_and_is_harmless_afterwards() {
    let dir = TestDir::new();
    let (kill_handle, waiter) = run_in_background(dir.launch(&["family", "stay"]));
    assert!(!dir.all_exited());
    kill_handle.kill();
    let report = waiter.join().unwrap().unwrap();
    assert_eq!((report.end, report.leftovers), (End::Killed, FAMILY_SIZE));
    assert!(dir.all_exited());
    kill_handle.kill();
}

#[test]
fn a_time_out_ends_the_whole_tree() {
    let dir = TestDir::new();
    let timeout = Duration::from_millis(500);
    let report = run(Launch { timeout, ..dir.launch(&["family", "stay"]) }).report;
    assert_eq!(report.end, End::TimedOut);
    assert!(report.usage.wall.value >= timeout);
    assert!(dir.all_exited());
}

#[test]
fn an_endless_time_out_is_no_error() {
    let dir = TestDir::new();
    let launch = Launch { timeout: Duration::MAX, ..dir.launch(&["exit", "0"]) };
    assert_eq!(run(launch).report.end, End::Exited(0));
}

#[test]
fn dropping_a_run_ends_it() {
    let dir = TestDir::new();
    let running = spawn(dir.launch(&["linger"])).unwrap();
    eventually(|| !dir.all_exited());
    drop(running);
    assert!(dir.all_exited());
}

#[test]
fn ending_one_run_spares_its_neighbour() {
    let (dir, neighbour) = (TestDir::new(), TestDir::new());
    let runs = [&dir, &neighbour].map(|dir| run_in_background(dir.launch(&["family", "stay"])));
    for (kill_handle, waiter) in runs {
        assert!(!neighbour.all_exited());
        kill_handle.kill();
        assert_eq!(waiter.join().unwrap().unwrap().leftovers, FAMILY_SIZE);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_process_that_keeps_moving_to_a_new_pid_is_caught() {
    let dir = TestDir::new();
    let hop = "hop() { if [ $1 -gt 0 ]; then hop $(($1 - 1)) & else sleep 100; fi; }";
    let script = format!("exec 3<alive; flock --shared 3; {hop}; hop 500");
    assert_eq!(run(dir.shell(&script)).report.end, End::Exited(0));
    assert!(dir.all_exited());
}

#[test]
fn a_run_inside_a_run_reports_its_own_ending() {
    let dir = TestDir::new();
    let outer = run(dir.launch(&["worker", TEST_CHILD, "exit", "7"]));
    assert_eq!(outer.text(), "Exited(7)\n");
    assert_eq!(outer.report.end, End::Exited(0));
    // On Windows the inner supervisor has a console, whose host may outlive it for a moment.
    assert!(outer.report.leftovers <= u32::from(cfg!(windows)), "{:?}", outer.report);
}

#[test]
fn killing_a_run_ends_the_runs_inside_it() {
    let dir = TestDir::new();
    let (kill_handle, waiter) =
        run_in_background(dir.launch(&["worker", TEST_CHILD, "family", "stay"]));
    kill_handle.kill();
    assert_eq!(waiter.join().unwrap().unwrap().end, End::Killed);
    assert!(dir.all_exited());
}
