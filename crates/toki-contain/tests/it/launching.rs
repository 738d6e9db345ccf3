//! A command gets exactly what its launch says, or an error that names the cause.

use std::{
    fs,
    io::ErrorKind,
    path::Path,
    process::{Command, Stdio},
};

use toki_contain::{Containment, End, Launch, SUPERVISE};

use crate::fixture::{PUPPET, Stage, run, spawn};

#[test]
fn arguments_arrive_unchanged() {
    let stage = Stage::new();
    let args = ["args", "", "two words", "$HOME *", "\"quoted\\\"", "end\\", "line\nbreak", "時"];
    assert_eq!(run(stage.launch(&args)).text(), format!("{:?}\n", &args[1..]));
}

#[test]
fn the_environment_is_only_the_launchs_and_its_last_value_counts() {
    let stage = Stage::new();
    let environment = [("A", "first"), ("A", "last")].map(|(a, b)| (a.into(), b.into())).into();
    assert_eq!(run(Launch { environment, ..stage.launch(&["environment"]) }).text(), "A=last\n");
}

#[test]
fn the_command_starts_in_its_directory_with_empty_input() {
    let stage = Stage::new();
    let reported = run(stage.launch(&["directory"]));
    let canonical = |path: &Path| fs::canonicalize(path).unwrap();
    assert_eq!(canonical(reported.text().trim_end().as_ref()), canonical(&stage.path(".")));

    let copied = run(stage.launch(&["copy-input"]));
    assert_eq!((copied.report.end, copied.text()), (End::Exited(0), ""));
}

#[test]
fn a_program_is_looked_up_only_in_the_launchs_path() {
    let stage = Stage::new();
    let puppet = Path::new(PUPPET);
    let with_path = |program: &std::ffi::OsStr, folder: &Path| Launch {
        program: program.into(),
        environment: vec![("PATH".into(), folder.into())],
        ..stage.launch(&["exit", "3"])
    };
    let found = with_path(puppet.file_stem().unwrap(), puppet.parent().unwrap());
    assert_eq!(run(found).report.end, End::Exited(3));

    let error = spawn(with_path("git".as_ref(), &stage.path("."))).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound);
    assert_eq!(error.to_string(), "`git` is not on the command's PATH");
}

#[test]
fn only_a_missing_program_is_not_found() {
    let stage = Stage::new();
    let missing = stage.path("missing").join("thing");
    let launch = || stage.launch(&["exit", "0"]);

    let error = spawn(Launch { program: missing.clone().into(), ..launch() }).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound);
    assert!(!stage.path("record").exists());

    for (result, doing) in [
        (spawn(Launch { directory: missing.clone(), ..launch() }), "run a command in"),
        (spawn(Launch { record: missing.clone(), ..launch() }), "write the process record"),
        (Containment::establish().spawn(&missing, launch()), "start the supervisor"),
    ] {
        let error = result.unwrap_err();
        assert_ne!(error.kind(), ErrorKind::NotFound);
        assert!(error.to_string().contains(&format!("{doing} {}", missing.display())), "{error}");
    }
}

#[test]
fn a_nul_in_an_argument_is_refused() {
    let error = spawn(Stage::new().launch(&["args", "a\0b"])).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}

#[cfg(unix)]
#[test]
fn a_file_that_is_not_executable_is_refused() {
    let stage = Stage::new();
    let error = spawn(Launch { program: "./alive".into(), ..stage.launch(&[]) }).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::PermissionDenied);
    assert!(error.to_string().starts_with("cannot start `./alive`"), "{error}");
}

#[test]
fn a_supervisor_started_by_hand_says_that_it_has_no_worker() {
    let stage = Stage::new();
    let mut supervisor = Command::new(PUPPET);
    supervisor.arg(SUPERVISE).current_dir(stage.path(".")).stdin(Stdio::null());
    let output = supervisor.output().unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot reach a worker"));
}
