//! The programs that stand between Cargo and each unit of a build in a warm workspace.
//!
//! ```text
//! cargo ─▶ toki-rustc ─▶ rustc                        (as `build.rustc-wrapper`)
//! cargo ─▶ launcher ─▶ toki-script ─▶ build script    (the launcher takes the script's place)
//! ```
//!
//! Each hook is a link to Toki's own executable, which learns its job from that name. It runs the
//! real program, and writes a [`Trace`] of the paths that it used. Cargo itself is not
//! traced, so a run that builds nothing pays nothing.
//!
//! Cargo finds the wrapper in a configuration file above the source. So a test's environment is as
//! under plain Cargo, and a Cargo that a test starts in the workspace uses the hooks too.

mod hidden_reads;
mod install;
mod launcher;
mod progress;
mod recorder;
mod rustc;
mod rustc_args;
mod script;
mod settings;
mod side_outputs;
mod trace;

use std::{env, path::PathBuf, process::ExitCode};

pub use self::install::BuildHooks;
use self::settings::{HookFolder, RESPONDER, RUSTC_HOOK, SCRIPT_HOOK};
pub(crate) use self::{
    install::{HookRequest, copy_state, hide_from_cargo},
    progress::BuildProgress,
    settings::HookSettings,
    side_outputs::{SideOutputs, UnitName},
    trace::{
        ASSEMBLY_GAP, Access, Compilation, Trace, UsedPath, read_all_traces, read_traces,
        remove_traces,
    },
};

/// Does a build hook's job if this process was started as one. Call it at the start of `main`, and
/// exit with the code if there is one.
pub fn intercept() -> Option<ExitCode> {
    let mut args = env::args_os();
    let program = PathBuf::from(args.next()?);
    let folder = HookFolder(program.parent()?.to_owned());
    let ended = match program.file_stem()?.to_str()? {
        RUSTC_HOOK => rustc::run(&folder, args.collect()),
        SCRIPT_HOOK => script::run(&folder, args.collect()),
        RESPONDER => {
            toki_contain::respond();
            return Some(ExitCode::SUCCESS);
        }
        _ => return None,
    };
    Some(ended.map(toki_contain::exit_like).unwrap_or_else(|problem| {
        eprintln!("error: {problem}");
        ExitCode::FAILURE
    }))
}
