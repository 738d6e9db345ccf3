//! A measurement says which processes it covers, and one that could not be taken is absent.

use toki_contain::{Boundary, Containment, Scope};

use crate::fixture::{TestDir, run};

#[test]
fn no_measurement_of_a_busy_command_is_zero() {
    let usage = run(TestDir::new().launch(&["allocate", "64"])).report.usage;
    assert!(!usage.wall.value.is_zero());
    assert!(usage.cpu.is_none_or(|cpu| !cpu.value.is_zero()), "{usage:?}");
    assert!(usage.peak_memory.is_none_or(|peak| peak.value > 0), "{usage:?}");
}

#[test]
fn figures_are_complete_only_where_the_boundary_keeps_accounts() {
    let report = run(TestDir::new().launch(&["ignoring", "allocate", "1"])).report;
    assert_eq!(report.boundary, Containment::establish().boundary());
    let (cpu, peak) = (report.usage.cpu.unwrap(), report.usage.peak_memory.unwrap());
    let expected = match report.boundary {
        Boundary::Cgroup | Boundary::JobObject => [(Scope::Tree, true); 2],
        Boundary::ProcessGroup | Boundary::Tracking => {
            [(Scope::Collected, false), (Scope::LargestProcess, false)]
        }
    };
    assert_eq!([(cpu.scope, cpu.complete), (peak.scope, peak.complete)], expected);
}

// What Linux counts depends on the file system, and macOS counts no bytes.
#[cfg(windows)]
#[test]
fn a_childs_writes_are_counted() {
    let usage = run(TestDir::new().launch(&["ignoring", "write", "file"])).report.usage;
    assert!(usage.written_bytes.unwrap().value >= 1 << 20, "{usage:?}");
}
