//! Ends a wrapper process in the way that the program it ran has ended.

use std::process::{ExitCode, ExitStatus};

/// Returns the exit code that repeats `status`. If that is death by a signal, this process dies of
/// the same signal instead.
#[cfg(unix)]
pub fn exit_like(status: ExitStatus) -> ExitCode {
    use std::os::unix::process::ExitStatusExt;

    use rustix::process::{Resource, Rlimit, setrlimit};

    if let Some(signal) = status.signal() {
        // A core dump of this process would replace the program's.
        _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
        _ = signal_hook::low_level::emulate_default_handler(signal);
        _ = signal_hook::low_level::raise(signal);
    }
    status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}

/// Exits with the code of `status`. An `ExitCode` is too narrow for one such as an access
/// violation's.
#[cfg(windows)]
pub fn exit_like(status: ExitStatus) -> ExitCode {
    std::process::exit(status.code().unwrap_or(1))
}
