//! A process record matches only the processes that it was written for.

use std::{fs, io::ErrorKind};

use toki_contain::{End, kill_leftovers};

use crate::fixture::{TestDir, run_in_background};

#[test]
fn a_reused_pid_another_boot_or_a_torn_line_kills_nothing() {
    let dir = TestDir::new();
    let (_, waiter) = run_in_background(dir.launch(&["linger"]));
    let record = fs::read_to_string(dir.path("record")).unwrap();
    let (header, process) = (record.lines().next().unwrap(), record.lines().last().unwrap());
    let (pid, started) = process.rsplit_once(' ').unwrap();
    let earlier = started.parse::<u64>().unwrap() - 1;
    let killed_by = |text: String| {
        fs::write(dir.path("copy"), text).unwrap();
        kill_leftovers(&dir.path("copy")).unwrap()
    };

    assert_eq!(killed_by(format!("{header}\n{pid} {earlier}\n")), 0);
    assert_eq!(killed_by(format!("{header}-before\n{process}\n")), 0);
    assert_eq!(killed_by(format!("{header}\n{process}")), 0);
    assert!(!dir.all_exited());

    assert_eq!(killed_by(format!("{header}\n{process}\n")), 1);
    assert_eq!(waiter.join().unwrap().unwrap().end, End::Signalled(9));
}

#[test]
fn a_record_cannot_kill_a_cgroup_that_is_not_a_commands() {
    let dir = TestDir::new();
    let (kill_handle, waiter) = run_in_background(dir.launch(&["linger"]));
    let record = fs::read_to_string(dir.path("record")).unwrap();
    kill_handle.kill();
    waiter.join().unwrap().unwrap();

    let header = record.lines().next().unwrap();
    for (name, expected) in [("other.service", ""), ("toki-attempt-0 with a space", "1")] {
        let mock = dir.path(name);
        fs::create_dir(&mock).unwrap();
        fs::write(mock.join("cgroup.events"), "populated 0\n").unwrap();
        fs::write(mock.join("cgroup.kill"), "").unwrap();
        fs::write(dir.path("copy"), format!("{header}\ncgroup {}\n", mock.display())).unwrap();
        kill_leftovers(&dir.path("copy")).unwrap();
        assert_eq!(fs::read_to_string(mock.join("cgroup.kill")).unwrap(), expected);
    }
}

#[test]
fn a_missing_or_damaged_record_is_no_error() {
    let dir = TestDir::new();
    assert_eq!(kill_leftovers(&dir.path("record")).unwrap(), 0);
    for damaged in [&b""[..], b"toki-cont", b"\0\xff\n\n"] {
        fs::write(dir.path("record"), damaged).unwrap();
        assert_eq!(kill_leftovers(&dir.path("record")).unwrap(), 0);
    }
}

#[test]
fn a_newer_record_is_refused_and_kept() {
    let dir = TestDir::new();
    fs::write(dir.path("record"), "toki-contain 2 boot\n").unwrap();
    let error = kill_leftovers(&dir.path("record")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().contains("upgrade"), "{error}");
    assert!(dir.path("record").exists());
}
