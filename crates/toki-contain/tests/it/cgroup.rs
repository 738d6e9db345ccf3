//! What only a cgroup gives. These tests make cgroups, so they run only in `cargo xtask guest`.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use rustix::process::{Pid, Signal, kill_process};
use toki_contain::{Boundary, Containment, End, Launch, Limits, kill_leftovers};

use crate::fixture::{Actor, FAMILY, PUPPET, Stage, run, spawn};

/// A new cgroup of this account's, below the one that the guest lends to the tests.
fn new_cgroup(name: &str) -> PathBuf {
    let lent = env::var_os("TOKI_GUEST_CGROUP").expect("run this through `cargo xtask guest`");
    let cgroup = Path::new(&lent).join(name);
    fs::create_dir(&cgroup).unwrap();
    cgroup
}

fn actor_in(cgroup: &Path, stage: &Stage, args: &[&str]) -> Actor {
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"echo 0 >"$0/cgroup.procs" && exec "$@""#]).arg(cgroup).arg(PUPPET);
    stage.actor_from(shell, args)
}

fn children(cgroup: &Path) -> Vec<String> {
    let entries = fs::read_dir(cgroup).unwrap().map(Result::unwrap);
    let folders = entries.filter(|entry| entry.path().is_dir());
    folders.map(|entry| entry.file_name().into_string().unwrap()).collect()
}

/// A command that prints the folder of its cgroup, and goes on to `rest`.
fn locating(stage: &Stage, rest: &str) -> Launch {
    stage.shell(&format!("own=/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup); echo $own; {rest}"))
}

#[test]
fn the_owner_of_a_cgroup_can_enforce_every_limit() {
    let containment = Containment::establish();
    assert_eq!((containment.boundary(), containment.shortfall()), (Boundary::Cgroup, None));
}

#[test]
fn a_cgroup_without_controllers_is_a_boundary_all_the_same() {
    let (stage, cgroup) = (Stage::new(), new_cgroup("bare"));
    let inner = cgroup.join("inner");
    fs::create_dir(&inner).unwrap();
    assert_eq!(actor_in(&inner, &stage, &["establish"]).finish(), "Cgroup\n");
    assert_eq!(children(&inner), ["toki-worker"]);
}

#[test]
fn a_cgroup_with_a_stranger_in_or_below_it_is_left_alone() {
    for (name, place) in [("shared", "."), ("shared-below", "theirs")] {
        let (stage, cgroup) = (Stage::new(), new_cgroup(name));
        fs::create_dir_all(cgroup.join(place)).unwrap();
        let _hold = stage.hold();
        let _stranger = actor_in(&cgroup.join(place), &stage, &["await-release"]).ready();
        let before = children(&cgroup);
        assert_eq!(actor_in(&cgroup, &stage, &["establish"]).finish(), "ProcessGroup\n");
        assert_eq!(children(&cgroup), before);
    }
}

#[test]
fn the_task_limit_counts_threads_and_says_whether_it_was_hit() {
    let limits = Limits { tasks: Some(5), ..Limits::default() };
    for (wanted, hit) in [("4", false), ("50", true)] {
        let finished = run(Launch { limits, ..Stage::new().launch(&["threads", wanted]) });
        assert_eq!(finished.text(), "4\n");
        assert_eq!((finished.report.task_limit_hit, finished.report.limits), (hit, limits));
    }
}

#[test]
fn limits_are_reported_as_the_kernel_keeps_them() {
    let stage = Stage::new();
    let limits =
        Limits { cpu_millis: Some(9), memory_bytes: Some((1 << 30) + 1), tasks: Some(u32::MAX) };
    let running = spawn(Launch { limits, ..stage.launch(&["exit", "0"]) }).unwrap();
    running.killer().kill();
    assert_eq!(
        running.wait(|_, _| {}).unwrap().limits,
        Limits { memory_bytes: Some(1 << 30), tasks: Some(4 << 20), ..limits }
    );
}

#[test]
fn a_child_that_escapes_its_session_and_the_cgroups_top_is_killed_and_the_cgroup_removed() {
    let stage = Stage::new();
    let hide = format!("mkdir $own/below; echo 0 >$own/below/cgroup.procs; {PUPPET} family exit");
    let finished = run(locating(&stage, &hide));
    let (report, cgroup) = (finished.report, finished.text().trim_end());
    assert_eq!((report.end, report.leftovers), (End::Exited(0), FAMILY));
    assert!(stage.is_empty());
    assert!(cgroup.contains("/toki-attempt-") && !Path::new(cgroup).exists(), "{cgroup}");
}

#[test]
fn a_child_that_moves_out_of_the_cgroup_is_killed_too() {
    let (stage, elsewhere) = (Stage::new(), new_cgroup("elsewhere"));
    let leave = format!("echo 0 >{}/cgroup.procs && {PUPPET} family exit", elsewhere.display());
    let report = run(stage.shell(&leave)).report;
    assert_eq!((report.end, report.leftovers), (End::Exited(0), FAMILY));
    assert!(stage.is_empty());
}

#[test]
fn the_cgroup_alone_finds_the_tree_when_worker_and_supervisor_were_killed() {
    let (stage, cgroup) = (Stage::new(), new_cgroup("crashed"));
    let worker = actor_in(&cgroup, &stage, &["worker", PUPPET, "family", "stay"]).ready();
    kill_process(worker.pid(), Signal::STOP).unwrap();
    worker.await_freeze();
    let supervisor = fs::read_to_string(stage.path("supervisor")).unwrap();
    kill_process(Pid::from_raw(supervisor.parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    drop(worker);

    // The header and the cgroup, without the clues that serve where there is none.
    let path = stage.path("worker-record");
    let record = fs::read_to_string(&path).unwrap();
    let is_other = |line: &&str| line.starts_with("mark") || line.starts_with("process");
    let kept: String = record.split_inclusive('\n').filter(|line| !is_other(line)).collect();
    fs::write(&path, kept).unwrap();

    assert_eq!(kill_leftovers(&path).unwrap(), FAMILY + 1);
    assert!(stage.is_empty());
    assert_eq!(children(&cgroup), ["toki-worker"]);
}

mod as_root {
    use rustix::fs::{XattrFlags, setxattr};

    use super::{Stage, actor_in, children, new_cgroup};

    #[test]
    fn being_able_to_write_is_not_delegation() {
        let cgroup = new_cgroup("unmarked");
        assert_eq!(actor_in(&cgroup, &Stage::new(), &["establish"]).finish(), "ProcessGroup\n");
        assert!(children(&cgroup).is_empty());
    }

    #[test]
    fn either_of_systemds_marks_is() {
        for mark in ["trusted.delegate", "user.delegate"] {
            let cgroup = new_cgroup(mark);
            setxattr(&cgroup, mark, b"1", XattrFlags::empty()).unwrap();
            assert_eq!(actor_in(&cgroup, &Stage::new(), &["establish"]).finish(), "Cgroup\n");
        }
    }
}
