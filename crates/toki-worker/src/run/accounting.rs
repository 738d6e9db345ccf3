//! Converts `toki-contain`'s report on a command into the types of a receipt.

use toki_contain::{End, ExitReport};
use toki_model::{
    Boundary, Cleanup, Completeness, Containment, Exit, Figure, Limits, Scope, Usage, millis,
};

/// Returns the command's exit status, or `None` if the worker killed it.
pub(super) fn exit_of(end: End) -> Option<Exit> {
    match end {
        End::Exited(code) => Some(Exit::exited(code)),
        End::Signalled(signal) => Some(Exit::signalled(signal)),
        End::TimedOut => Some(Exit::TIMED_OUT),
        End::OutOfMemory => Some(Exit::OUT_OF_MEMORY),
        End::Killed => None,
    }
}

/// Returns the receipt's account of how the command was contained, and what it used.
pub(super) fn containment(report: &ExitReport) -> Containment {
    let boundary = match report.boundary {
        toki_contain::Boundary::Cgroup => Boundary::Cgroup,
        toki_contain::Boundary::JobObject => Boundary::JobObject,
        toki_contain::Boundary::ProcessGroup => Boundary::ProcessGroup,
        toki_contain::Boundary::Tracking => Boundary::Tracking,
    };
    let is_cleanup_complete =
        matches!(boundary, Boundary::Cgroup | Boundary::JobObject) && report.survivors == 0;
    let toki_contain::Limits { cpu_millis, memory_bytes, tasks } = report.limits;
    let toki_contain::Usage { wall, cpu, peak_memory, read_bytes, written_bytes } = report.usage;
    Containment {
        boundary,
        cleanup: if is_cleanup_complete { Cleanup::Complete } else { Cleanup::BestEffort },
        leftovers: report.leftovers,
        survivors: report.survivors,
        limits: Limits { cpu_millis, memory_bytes, tasks },
        task_limit_hit: report.task_limit_hit,
        usage: Usage {
            wall_ms: figure(Some(wall), millis),
            cpu_ms: figure(cpu, millis),
            peak_memory_bytes: figure(peak_memory, u64::from),
            read_bytes: figure(read_bytes, u64::from),
            written_bytes: figure(written_bytes, u64::from),
        },
    }
}

/// Converts one usage measurement, if it was taken. `number` converts its value.
fn figure<T>(taken: Option<toki_contain::Figure<T>>, number: fn(T) -> u64) -> Figure {
    let Some(toki_contain::Figure { value, scope, complete }) = taken else {
        return Figure::default();
    };
    Figure {
        value: Some(number(value)),
        scope: Some(match scope {
            toki_contain::Scope::MainProcess => Scope::MainProcess,
            toki_contain::Scope::Tree => Scope::Tree,
            toki_contain::Scope::Collected => Scope::Collected,
            toki_contain::Scope::LargestProcess => Scope::LargestProcess,
        }),
        completeness: if complete { Completeness::Complete } else { Completeness::Partial },
    }
}
