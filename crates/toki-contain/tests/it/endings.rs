//! However a command ends, its tree is gone and the report says how.

use std::time::Duration;

use toki_contain::{End, Launch};

use crate::fixture::{FAMILY, PUPPET, Stage, eventually, follow, run, spawn};

#[test]
fn a_plain_exit_reports_its_code_and_leaves_no_record() {
    let stage = Stage::new();
    let report = run(stage.launch(&["exit", "101"])).report;
    assert_eq!((report.end, report.leftovers, report.survivors), (End::Exited(101), 0, 0));
    assert!(!stage.path("record").exists());
}

#[cfg(unix)]
#[test]
fn a_command_that_kills_its_own_group_is_signalled_not_cancelled() {
    let stage = Stage::new();
    assert_eq!(run(stage.shell("kill -9 0")).report.end, End::Signalled(9));
}

// Tracking cannot promise to have seen an orphan.
#[cfg(not(target_os = "macos"))]
#[test]
fn an_exit_takes_children_other_sessions_and_orphans_with_it() {
    let stage = Stage::new();
    let report = run(stage.launch(&["family", "exit"])).report;
    assert_eq!((report.end, report.leftovers), (End::Exited(0), FAMILY));
    assert!(stage.is_empty());
}

#[test]
fn a_killer_ends_the_whole_tree_and_is_harmless_afterwards() {
    let stage = Stage::new();
    let (killer, waiter) = follow(stage.launch(&["family", "stay"]));
    assert!(!stage.is_empty());
    killer.kill();
    let report = waiter.join().unwrap().unwrap();
    assert_eq!((report.end, report.leftovers), (End::Killed, FAMILY));
    assert!(stage.is_empty());
    killer.kill();
}

#[test]
fn a_time_out_ends_the_whole_tree() {
    let stage = Stage::new();
    let timeout = Duration::from_millis(500);
    let report = run(Launch { timeout, ..stage.launch(&["family", "stay"]) }).report;
    assert_eq!(report.end, End::TimedOut);
    assert!(report.usage.wall.value >= timeout);
    assert!(stage.is_empty());
}

#[test]
fn an_endless_time_out_is_no_error() {
    let stage = Stage::new();
    let launch = Launch { timeout: Duration::MAX, ..stage.launch(&["exit", "0"]) };
    assert_eq!(run(launch).report.end, End::Exited(0));
}

#[test]
fn dropping_a_run_ends_it() {
    let stage = Stage::new();
    let running = spawn(stage.launch(&["linger"])).unwrap();
    eventually(|| !stage.is_empty());
    drop(running);
    assert!(stage.is_empty());
}

#[test]
fn ending_one_run_spares_its_neighbour() {
    let (stage, neighbour) = (Stage::new(), Stage::new());
    let runs = [&stage, &neighbour].map(|stage| follow(stage.launch(&["family", "stay"])));
    for (killer, waiter) in runs {
        assert!(!neighbour.is_empty());
        killer.kill();
        assert_eq!(waiter.join().unwrap().unwrap().leftovers, FAMILY);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_process_that_keeps_moving_to_a_new_pid_is_caught() {
    let stage = Stage::new();
    let hop = "hop() { if [ $1 -gt 0 ]; then hop $(($1 - 1)) & else sleep 100; fi; }";
    let script = format!("exec 3<alive; flock --shared 3; {hop}; hop 500");
    assert_eq!(run(stage.shell(&script)).report.end, End::Exited(0));
    assert!(stage.is_empty());
}

#[test]
fn a_run_inside_a_run_reports_its_own_ending() {
    let stage = Stage::new();
    let outer = run(stage.launch(&["worker", PUPPET, "exit", "7"]));
    assert_eq!(outer.text(), "Exited(7)\n");
    assert_eq!(outer.report.end, End::Exited(0));
    // On Windows the inner supervisor has a console, whose host may outlive it for a moment.
    assert!(outer.report.leftovers <= u32::from(cfg!(windows)), "{:?}", outer.report);
}

#[test]
fn killing_a_run_ends_the_runs_inside_it() {
    let stage = Stage::new();
    let (killer, waiter) = follow(stage.launch(&["worker", PUPPET, "family", "stay"]));
    killer.kill();
    assert_eq!(waiter.join().unwrap().unwrap().end, End::Killed);
    assert!(stage.is_empty());
}
