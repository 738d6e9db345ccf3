//! A command gets exactly what its launch says, or an error that names the cause.

use std::{
    env, fs,
    io::ErrorKind,
    path::Path,
    process::{Command, Stdio},
};

use toki_contain::{End, Launch, SUPERVISE, Supervisor};

use crate::fixture::{TEST_CHILD, TestDir, run, spawn};

#[test]
fn arguments_arrive_unchanged() {
    let dir = TestDir::new();
    let args = ["args", "", "two words", "$HOME *", "\"quoted\\\"", "end\\", "line\nbreak", "時"];
    assert_eq!(run(dir.launch(&args)).text(), format!("{:?}\n", &args[1..]));
}

#[test]
fn the_environment_is_only_the_launchs_and_its_last_value_counts() {
    let dir = TestDir::new();
    let environment = [("A", "first"), ("A", "last")].map(|(a, b)| (a.into(), b.into())).into();
    let printed = run(Launch { environment, ..dir.launch(&["environment"]) });
    let is_added = |line: &&str| cfg!(windows) && line.starts_with("_MSPDBSRV_ENDPOINT_=");
    assert_eq!(Vec::from_iter(printed.text().lines().filter(|it| !is_added(it))), ["A=last"]);
}

#[cfg(windows)]
#[test]
fn no_two_commands_share_a_server_for_debug_information() {
    let dir = TestDir::new();
    let endpoint = || {
        let mut launch = dir.launch(&["environment"]);
        launch.environment.push(("_MSPDBSRV_ENDPOINT_".into(), "shared".into()));
        let printed = run(launch);
        let value = printed.text().lines().find_map(|it| it.strip_prefix("_MSPDBSRV_ENDPOINT_="));
        value.unwrap().to_owned()
    };
    assert_ne!(endpoint(), endpoint());
}

#[test]
fn the_command_starts_in_its_directory_with_empty_input() {
    let dir = TestDir::new();
    let reported = run(dir.launch(&["directory"]));
    let canonical = |path: &Path| fs::canonicalize(path).unwrap();
    assert_eq!(canonical(reported.text().trim_end().as_ref()), canonical(&dir.path(".")));

    let copied = run(dir.launch(&["copy-input"]));
    assert_eq!((copied.report.end, copied.text()), (End::Exited(0), ""));
}

#[test]
fn a_program_is_looked_up_only_in_the_launchs_path() {
    let dir = TestDir::new();
    let test_child = Path::new(TEST_CHILD);
    let with_path = |program: &std::ffi::OsStr, folder: &Path| Launch {
        program: program.into(),
        environment: vec![("PATH".into(), folder.into())],
        ..dir.launch(&["exit", "3"])
    };
    let found = with_path(test_child.file_stem().unwrap(), test_child.parent().unwrap());
    assert_eq!(run(found).report.end, End::Exited(3));

    let error = spawn(with_path("git".as_ref(), &dir.path("."))).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound);
    assert_eq!(error.to_string(), "`git` is not on the command's PATH");
}

#[test]
fn the_search_starts_from_the_launchs_directory_and_skips_what_cannot_be_run() {
    let dir = TestDir::new();
    for folder in ["scripts", "bin"] {
        fs::create_dir(dir.path(folder)).unwrap();
    }
    for script in ["scripts/tool", "scripts/tool.cmd"] {
        fs::write(dir.path(script), "").unwrap();
    }
    fs::copy(TEST_CHILD, dir.path(&format!("bin/tool{}", env::consts::EXE_SUFFIX))).unwrap();
    let path = env::join_paths(["scripts", "bin"]).unwrap();
    let environment = vec![("PATH".into(), path)];
    let launch = Launch { program: "tool".into(), environment, ..dir.launch(&["exit", "3"]) };
    assert_eq!(run(launch).report.end, End::Exited(3));
}

#[test]
fn only_a_missing_program_is_not_found() {
    let dir = TestDir::new();
    let missing = dir.path("missing").join("thing");
    let launch = || dir.launch(&["exit", "0"]);

    let error = spawn(Launch { program: missing.clone().into(), ..launch() }).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound);
    assert!(!dir.path("record").exists());

    for (error, doing) in [
        (spawn(Launch { directory: missing.clone(), ..launch() }).err(), "run a command in"),
        (spawn(Launch { record: missing.clone(), ..launch() }).err(), "write the process record"),
        (Supervisor::start(&missing, None).err(), "start the supervisor"),
    ] {
        let error = error.unwrap();
        assert_ne!(error.kind(), ErrorKind::NotFound);
        assert!(error.to_string().contains(&format!("{doing} {}", missing.display())), "{error}");
    }
}

#[test]
fn a_nul_in_an_argument_is_refused() {
    let error = spawn(TestDir::new().launch(&["args", "a\0b"])).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}

#[cfg(unix)]
#[test]
fn a_file_that_is_not_executable_is_refused() {
    let dir = TestDir::new();
    let error = spawn(Launch { program: "./alive".into(), ..dir.launch(&[]) }).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::PermissionDenied);
    assert!(error.to_string().starts_with("cannot start `./alive`"), "{error}");
}

#[test]
fn a_supervisor_started_by_hand_says_that_it_has_no_worker() {
    let dir = TestDir::new();
    let mut supervisor = Command::new(TEST_CHILD);
    supervisor.arg(SUPERVISE).current_dir(dir.path(".")).stdin(Stdio::null());
    let output = supervisor.output().unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot reach a worker"));
}
