//! A trace reports every use of a path by a process tree, or says that it could not.

use std::{fs, path::Path, process::Command};

use toki_contain::{PathEvent, PathUse, Traced, trace};

use crate::fixture::TEST_CHILD;

/// Traces a command in a new folder that holds `folder/file`. Returns the events with paths in it.
fn traced(program: &str, args: &[&str]) -> (Traced, Vec<(String, PathUse)>) {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    fs::create_dir(root.join("folder")).unwrap();
    fs::write(root.join("folder/file"), "").unwrap();
    let mut command = Command::new(program);
    command.args(args).current_dir(&root);
    let mut events = Vec::new();
    let traced = trace(command, Path::new("true"), None, |PathEvent { path, usage, .. }| {
        let relative = path.strip_prefix(&root).unwrap_or(&path);
        events.push((relative.display().to_string(), usage));
    });
    (traced.unwrap(), events)
}

#[test]
#[ignore = "needs Linux with seccomp"]
fn each_kind_of_use_by_a_descendant_is_reported() {
    let line = "cat folder/file absent; test -x tool; ls folder; mkdir made; echo >new; mv new moved; exit 3";
    let (traced, events) = traced("sh", &["-c", &format!("({line}) >/dev/null 2>&1")]);
    assert_eq!((traced.status.code(), traced.gap), (Some(3), None));
    for (path, usage) in [
        ("folder/file", PathUse::Read),
        ("absent", PathUse::Read),
        ("tool", PathUse::Lookup),
        ("folder", PathUse::List),
        ("made", PathUse::Create),
        ("new", PathUse::Write),
        ("moved", PathUse::RenameTo),
    ] {
        assert!(events.contains(&(path.to_owned(), usage)), "{path} {usage:?}: {events:?}");
    }
}

#[test]
#[ignore = "needs Linux with seccomp"]
fn raw_calls_are_reported_and_a_new_view_of_the_file_system_is_a_gap() {
    let (traced, events) = traced(TEST_CHILD, &["raw-calls"]);
    let long = format!("folder/{}{}", "x".repeat(200), "/x".repeat(400));
    assert!(events.contains(&(long, PathUse::Read)), "{events:?}");
    assert!(events.iter().any(|(path, _)| path.ends_with("/cwd/own") && !path.contains("self")));
    assert_eq!(traced.gap.as_deref(), Some("it changed its view of the file system"));
}
