//! A limit is either in force or refused.

use std::io::ErrorKind;

use toki_contain::{Containment, Launch, Limits};

use crate::fixture::{TestDir, spawn};

const NONE: Limits = Limits { cpu_millis: None, memory_bytes: None, tasks: None };

#[test]
fn a_limit_is_applied_if_enforceable_and_otherwise_refused_with_the_reason() {
    let containment = Containment::establish();
    let can = containment.enforceable();
    for (limits, enforceable) in [
        (Limits { cpu_millis: Some(1000), ..NONE }, can.cpu),
        (Limits { memory_bytes: Some(1 << 30), ..NONE }, can.memory),
        (Limits { tasks: Some(64), ..NONE }, can.tasks),
    ] {
        let dir = TestDir::new();
        let started = spawn(Launch { limits, ..dir.launch(&["write", "ran"]) });
        if enforceable {
            assert_ne!(started.unwrap().wait(|_, _| {}).unwrap().limits, NONE);
        } else {
            let error = started.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Unsupported);
            assert!(error.to_string().ends_with(containment.shortfall().unwrap()), "{error}");
        }
        assert_eq!(dir.path("ran").exists(), enforceable);
    }
}

#[test]
fn a_limit_of_zero_is_refused() {
    let limits = Limits { memory_bytes: Some(0), ..NONE };
    let error = spawn(Launch { limits, ..TestDir::new().launch(&["exit", "0"]) }).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}

#[cfg(target_os = "macos")]
#[test]
fn macos_enforces_nothing() {
    assert_eq!(Containment::establish().enforceable(), toki_contain::Enforceable::default());
}

#[cfg(any(windows, all(target_os = "linux", feature = "guest-tests")))]
mod enforced {
    use toki_contain::{End, Launch, Limits, Scope};

    use super::NONE;
    use crate::fixture::{TestDir, run};

    const MEMORY: Limits = Limits { memory_bytes: Some(48 << 20), ..NONE };

    #[test]
    fn a_child_past_the_memory_limit_ends_the_run_though_its_parent_would_carry_on() {
        let dir = TestDir::new();
        let launch = Launch { limits: MEMORY, ..dir.launch(&["ignoring", "allocate", "256"]) };
        let report = run(launch).report;
        assert_eq!((report.end, report.limits), (End::OutOfMemory, MEMORY));
    }

    #[test]
    fn a_command_within_the_memory_limit_keeps_its_own_ending() {
        let dir = TestDir::new();
        let report = run(Launch { limits: MEMORY, ..dir.launch(&["allocate", "8"]) }).report;
        let peak = report.usage.peak_memory.unwrap();
        assert_eq!((report.end, peak.scope, peak.complete), (End::Exited(0), Scope::Tree, true));
    }

    #[test]
    fn a_busy_command_is_held_to_its_share_of_a_processor() {
        let dir = TestDir::new();
        let limits = Limits { cpu_millis: Some(100), ..NONE };
        let report = run(Launch { limits, ..dir.launch(&["spin"]) }).report;
        assert_eq!(report.end, End::Exited(0));
        // A slow machine only lowers the share.
        assert!(report.usage.cpu.unwrap().value < report.usage.wall.value / 2, "{report:?}");
        if cfg!(target_os = "linux") {
            assert_eq!(report.limits, limits);
            assert!(!report.throttled.unwrap().is_zero(), "{report:?}");
        }
    }
}
