//! A command with a mount sees its folder at the fixed path, and the rest of the machine as it is.

use std::{
    fs::{self, Permissions},
    os::unix::{
        fs::{PermissionsExt, symlink},
        process::CommandExt,
    },
    path::Path,
    process::Command,
};

use rustix::process::geteuid;
use toki_contain::{End, Launch, Mount, Terminal};

use crate::fixture::{FAMILY_SIZE, TEST_CHILD, TestDir, run, run_in_background, run_on, spawn};

const PATH: &str = "/toki-00c0ffee";

/// An account with no privilege, which is not the one that unmapped owners are shown as.
const ORDINARY: u32 = 54321;

fn mounted(launch: Launch) -> Launch {
    Launch { mount: Some(Mount { folder: launch.directory.clone(), path: PATH.into() }), ..launch }
}

/// Runs a copy of the test child in `dir` with no privilege, and returns its output.
fn unprivileged(dir: &TestDir, args: &[&str]) -> String {
    // Another process copies it, since a fork in this one could hold it open for writing.
    assert!(Command::new("cp").arg(TEST_CHILD).arg(dir.path("child")).status().unwrap().success());
    let mut command = Command::new(dir.path("child"));
    if geteuid().is_root() {
        fs::set_permissions(dir.path("."), Permissions::from_mode(0o777)).unwrap();
        command.uid(ORDINARY).gid(ORDINARY);
    }
    dir.start_with(command, args).finish()
}

#[test]
fn paths_are_translated_by_whole_components() {
    let mount = Mount { folder: "/state/1".into(), path: PATH.into() };
    for (real, seen) in [
        ("/state/1", PATH),
        ("/state/1/w/src", "/toki-00c0ffee/w/src"),
        ("/state/10", "/state/10"),
        ("relative", "relative"),
    ] {
        assert_eq!(mount.inside(real.as_ref()).as_os_str(), seen);
        assert_eq!(mount.outside(seen.as_ref()).as_os_str(), real);
    }
}

#[test]
#[ignore = "needs Linux with user namespaces"]
fn two_commands_at_once_each_see_their_own_folder_and_nobody_else_sees_either() {
    let (first, second) = (TestDir::new(), TestDir::new());
    let release = first.hold();
    let script = format!("{TEST_CHILD} await-release && echo first > {PATH}/mark");
    let (_, waiter) = run_in_background(mounted(first.shell(&script)));
    assert!(!Path::new(PATH).exists());

    let finished = run(mounted(second.shell(&format!("pwd -P; echo second > {PATH}/mark"))));
    assert_eq!(finished.text(), format!("{PATH}\n"));
    drop(release);
    assert_eq!(waiter.join().unwrap().unwrap().end, End::Exited(0));
    assert_eq!(fs::read_to_string(first.path("mark")).unwrap(), "first\n");
    assert_eq!(fs::read_to_string(second.path("mark")).unwrap(), "second\n");
}

#[test]
#[ignore = "needs Linux with user namespaces"]
fn real_paths_and_terminals_still_work() {
    let dir = TestDir::new();
    let script = format!("test -t 1 && test . -ef '{}' && ls -A /", dir.path(".").display());
    let terminal = Some(Terminal { stdout: true, stderr: false, columns: 1, rows: 24 });
    let finished = run_on(terminal, mounted(dir.shell(&script)));
    for entry in fs::read_dir("/").unwrap() {
        let name = entry.unwrap().file_name();
        assert!(finished.text().lines().any(|line| *line == name), "{name:?}");
    }
}

#[test]
#[ignore = "needs Linux with user namespaces"]
fn a_program_is_found_through_an_inside_path() {
    let dir = TestDir::new();
    symlink(TEST_CHILD, dir.path("tool")).unwrap();
    let environment = vec![("PATH".into(), PATH.into())];
    let launch = Launch { program: "tool".into(), environment, ..dir.launch(&["exit", "3"]) };
    assert_eq!(run(mounted(launch)).report.end, End::Exited(3));
}

#[test]
#[ignore = "needs Linux with user namespaces"]
fn a_mount_that_cannot_be_made_is_not_taken_for_a_missing_program() {
    let dir = TestDir::new();
    for (folder, path, message) in
        [("missing", PATH, "No such file"), (".", "/tmp/deeper", "not directly below the root")]
    {
        let mount = Some(Mount { folder: dir.path(folder), path: path.into() });
        let error = spawn(Launch { mount, ..dir.launch(&["exit", "0"]) }).unwrap_err();
        assert_ne!(error.kind(), std::io::ErrorKind::NotFound);
        assert!(error.to_string().contains(message), "{error}");
    }
}

#[test]
#[ignore = "needs Linux with user namespaces"]
fn what_the_command_leaves_running_is_killed() {
    let dir = TestDir::new();
    assert_eq!(run(mounted(dir.launch(&["family", "exit"]))).report.leftovers, FAMILY_SIZE);
    assert!(dir.all_exited() && !dir.path("record").exists());

    let dir = TestDir::new();
    let output = unprivileged(&dir, &["mounting-worker", PATH, "./child", "family", "exit"]);
    assert_eq!(output, "Exited(0)\n");
    assert!(dir.all_exited());
}

#[test]
#[ignore = "needs Linux with user namespaces"]
fn the_root_is_writable_only_if_the_real_one_is_and_keeps_nothing() {
    let script = "LC_ALL=C mkdir /toki-written 2>&1";
    let could_write = rustix::fs::access("/", rustix::fs::Access::WRITE_OK).is_ok();
    let dir = TestDir::new();
    assert_eq!(run(mounted(dir.shell(script))).report.end == End::Exited(0), could_write);
    assert!(!Path::new("/toki-written").exists());

    let output = unprivileged(&dir, &["mounting-worker", PATH, "/bin/sh", "-c", script]);
    assert!(output.ends_with("Exited(1)\n"), "{output}");
}

#[test]
#[ignore = "needs Linux with user namespaces"]
fn an_ordinary_user_keeps_its_identity_and_gains_no_capability() {
    let user = if geteuid().is_root() { ORDINARY } else { geteuid().as_raw() };
    let script = "id -u; grep -h CapPrm /proc/self/status /proc/$PPID/status";
    let output = unprivileged(&TestDir::new(), &["mounting-worker", PATH, "/bin/sh", "-c", script]);
    let none = "CapPrm:\t0000000000000000\n";
    assert_eq!(output, format!("{user}\n{none}{none}Exited(0)\n"));
}

#[test]
#[ignore = "needs Linux with user namespaces"]
fn a_worker_inside_a_mount_can_make_another() {
    for inner in [PATH, "/toki-0000beef"] {
        let (outer_program, inner_program) = (format!("{PATH}.exe"), format!("{inner}.exe"));
        let nested = ["mounting-worker", inner, &inner_program, "directory"];
        let args = [&["mounting-worker", PATH, &outer_program], &nested[..]].concat();
        let expected = format!("{inner}\nExited(0)\nExited(0)\n");
        assert_eq!(TestDir::new().start(&args).finish(), expected);
        assert_eq!(unprivileged(&TestDir::new(), &args), expected);
    }
}

#[test]
#[ignore = "needs Linux with user namespaces"]
fn the_check_passes_where_mounts_work_and_names_the_remedy_where_not() {
    assert_eq!(unprivileged(&TestDir::new(), &["check-mount"]), "Ok(())\n");

    // The limit belongs to a user namespace of this test's own.
    let script = "echo 0 > /proc/sys/user/max_user_namespaces && \
                  exec setpriv --bounding-set=-all --inh-caps=-all \"$0\" check-mount";
    let args = ["--map-root-user", "sh", "-c", script, TEST_CHILD];
    let output = TestDir::new().start_with(Command::new("unshare"), &args).finish();
    assert!(output.starts_with("Err(\"cannot create a user namespace"), "{output}");
    assert!(output.contains("user.max_user_namespaces"), "{output}");
}
