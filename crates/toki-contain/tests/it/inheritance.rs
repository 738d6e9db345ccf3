//! Neither a command nor a daemon inherits descriptors or signal settings.

use std::{fs, process::Command};

use rustix::process::{Pid, getsid};

use crate::fixture::{TEST_CHILD, TestDir, eventually};

/// Runs the test child from a shell that has first run `setting`, and returns its output.
fn run_child_after(setting: &str, dir: &TestDir, args: &[&str]) -> String {
    let output = Command::new("sh")
        .args(["-c", &format!("{setting}; exec \"$@\""), "sh", TEST_CHILD])
        .args(args)
        .current_dir(dir.path("."))
        .output()
        .unwrap();
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_command_has_only_the_three_standard_descriptors() {
    let script = "for fd in 0 1 2 3 4 5 6 7 8 9; do if [ -e /dev/fd/$fd ]; then echo $fd; fi; done";
    let output = run_child_after("exec 7>stray", &TestDir::new(), &["worker", "sh", "-c", script]);
    assert_eq!(output, "0\n1\n2\nExited(0)\n");
}

#[test]
fn a_command_dies_of_signals_that_its_worker_ignores_or_its_supervisor_blocks() {
    let dir = TestDir::new();
    for (name, number) in [("HUP", 1), ("INT", 2), ("PIPE", 13), ("TERM", 15)] {
        let script = format!("kill -{name} $$");
        let output =
            run_child_after("trap '' HUP INT TERM", &dir, &["worker", "sh", "-c", &script]);
        assert_eq!(output, format!("Signalled({number})\n"));
    }
}

#[test]
fn a_daemon_leads_its_own_session_and_holds_no_stray_descriptor() {
    let dir = TestDir::new();
    let hold = dir.hold();
    // This returns only once nothing holds the copy of standard output.
    let output = run_child_after("exec 7>&1", &dir, &["daemon", "await-release"]);
    let daemon = Pid::from_raw(output.trim().parse().unwrap());
    assert_eq!(getsid(daemon).ok(), daemon);
    eventually(|| fs::read(dir.path("log")).unwrap() == b"ready\n");
    drop(hold);
    eventually(|| dir.all_exited());
}
