//! Tests of containment in a cgroup. They create cgroups, so they run only in `cargo xtask guest`.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use rustix::process::{Pid, Signal, kill_process};
use toki_contain::{Boundary, Containment, End, Launch, Limits, kill_leftovers};

use crate::fixture::{FAMILY_SIZE, TEST_CHILD, TestDir, TestProcess, run, spawn};

/// Creates a cgroup owned by this account, below the one that the guest provides for the tests.
fn new_cgroup(name: &str) -> PathBuf {
    let parent = env::var_os("TOKI_GUEST_CGROUP").expect("run this through `cargo xtask guest`");
    let cgroup = Path::new(&parent).join(name);
    fs::create_dir(&cgroup).unwrap();
    cgroup
}

fn start_in(cgroup: &Path, dir: &TestDir, args: &[&str]) -> TestProcess {
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"echo 0 >"$0/cgroup.procs" && exec "$@""#]).arg(cgroup).arg(TEST_CHILD);
    dir.start_with(shell, args)
}

fn children(cgroup: &Path) -> Vec<String> {
    let entries = fs::read_dir(cgroup).unwrap().map(Result::unwrap);
    let folders = entries.filter(|entry| entry.path().is_dir());
    folders.map(|entry| entry.file_name().into_string().unwrap()).collect()
}

/// Returns a command that prints the folder of its cgroup and then runs `rest`.
fn printing_its_cgroup(dir: &TestDir, rest: &str) -> Launch {
    dir.shell(&format!("own=/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup); echo $own; {rest}"))
}

#[test]
fn the_owner_of_a_cgroup_can_enforce_every_limit() {
    let containment = Containment::establish();
    assert_eq!((containment.boundary(), containment.shortfall()), (Boundary::Cgroup, None));
}

#[test]
fn a_cgroup_without_controllers_is_a_boundary_all_the_same() {
    let (dir, cgroup) = (TestDir::new(), new_cgroup("bare"));
    let inner = cgroup.join("inner");
    fs::create_dir(&inner).unwrap();
    assert_eq!(start_in(&inner, &dir, &["establish"]).finish(), "Cgroup\n");
    assert_eq!(children(&inner), ["toki-worker"]);
}

#[test]
fn a_cgroup_with_another_process_in_or_below_it_is_left_alone() {
    for (name, subfolder) in [("shared", "."), ("shared-below", "theirs")] {
        let (dir, cgroup) = (TestDir::new(), new_cgroup(name));
        fs::create_dir_all(cgroup.join(subfolder)).unwrap();
        let _hold = dir.hold();
        let _other_process = start_in(&cgroup.join(subfolder), &dir, &["await-release"]).ready();
        let before = children(&cgroup);
        assert_eq!(start_in(&cgroup, &dir, &["establish"]).finish(), "ProcessGroup\n");
        assert_eq!(children(&cgroup), before);
    }
}

#[test]
fn the_task_limit_counts_threads_and_says_whether_it_was_hit() {
    let limits = Limits { tasks: Some(5), ..Limits::default() };
    for (wanted, hit) in [("4", false), ("50", true)] {
        let finished = run(Launch { limits, ..TestDir::new().launch(&["threads", wanted]) });
        assert_eq!(finished.text(), "4\n");
        assert_eq!((finished.report.task_limit_hit, finished.report.limits), (hit, limits));
    }
}

#[test]
fn limits_are_reported_as_the_kernel_keeps_them() {
    let dir = TestDir::new();
    let limits =
        Limits { cpu_millis: Some(9), memory_bytes: Some((1 << 30) + 1), tasks: Some(u32::MAX) };
    let running = spawn(Launch { limits, ..dir.launch(&["exit", "0"]) }).unwrap();
    running.kill_handle().kill();
    assert_eq!(
        running.wait(|_, _| {}).unwrap().limits,
        Limits { memory_bytes: Some(1 << 30), tasks: Some(4 << 20), ..limits }
    );
}

#[test]
fn a_child_that_escapes_its_session_and_the_cgroups_top_is_killed_and_the_cgroup_removed() {
    let dir = TestDir::new();
    let hide =
        format!("mkdir $own/below; echo 0 >$own/below/cgroup.procs; {TEST_CHILD} family exit");
    let finished = run(printing_its_cgroup(&dir, &hide));
    let (report, cgroup) = (finished.report, finished.text().trim_end());
    assert_eq!((report.end, report.leftovers), (End::Exited(0), FAMILY_SIZE));
    assert!(dir.all_exited());
    assert!(cgroup.contains("/toki-attempt-") && !Path::new(cgroup).exists(), "{cgroup}");
}

#[test]
fn a_child_that_moves_out_of_the_cgroup_is_killed_too() {
    let (dir, elsewhere) = (TestDir::new(), new_cgroup("elsewhere"));
    let leave = format!("echo 0 >{}/cgroup.procs && {TEST_CHILD} family exit", elsewhere.display());
    let report = run(dir.shell(&leave)).report;
    assert_eq!((report.end, report.leftovers), (End::Exited(0), FAMILY_SIZE));
    assert!(dir.all_exited());
}

#[test]
fn the_cgroup_alone_finds_the_tree_when_worker_and_supervisor_were_killed() {
    let (dir, cgroup) = (TestDir::new(), new_cgroup("crashed"));
    let worker = start_in(&cgroup, &dir, &["worker", TEST_CHILD, "family", "stay"]).ready();
    kill_process(worker.pid(), Signal::STOP).unwrap();
    worker.wait_until_stopped();
    let supervisor = fs::read_to_string(dir.path("supervisor")).unwrap();
    kill_process(Pid::from_raw(supervisor.parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    drop(worker);

    // Keep only the header and the cgroup, so that no other selector can find the processes.
    let path = dir.path("worker-record");
    let record = fs::read_to_string(&path).unwrap();
    let is_other = |line: &&str| line.starts_with("mark") || line.starts_with("process");
    let kept: String = record.split_inclusive('\n').filter(|line| !is_other(line)).collect();
    fs::write(&path, kept).unwrap();

    assert_eq!(kill_leftovers(&path).unwrap(), FAMILY_SIZE + 1);
    assert!(dir.all_exited());
    assert_eq!(children(&cgroup), ["toki-worker"]);
}

mod as_root {
    use rustix::fs::{XattrFlags, setxattr};

    use super::{TestDir, children, new_cgroup, start_in};

    #[test]
    fn being_able_to_write_is_not_delegation() {
        let cgroup = new_cgroup("unmarked");
        assert_eq!(start_in(&cgroup, &TestDir::new(), &["establish"]).finish(), "ProcessGroup\n");
        assert!(children(&cgroup).is_empty());
    }

    #[test]
    fn either_of_systemds_attributes_is_delegation() {
        for mark in ["trusted.delegate", "user.delegate"] {
            let cgroup = new_cgroup(mark);
            setxattr(&cgroup, mark, b"1", XattrFlags::empty()).unwrap();
            assert_eq!(start_in(&cgroup, &TestDir::new(), &["establish"]).finish(), "Cgroup\n");
        }
    }
}
