//! The launcher: the program that Cargo starts in place of a build script.
//!
//! It is compiled on the worker by the project's own rustc, so it uses only old features of Rust.

use std::{
    env::{self, consts::EXE_SUFFIX},
    io,
    path::PathBuf,
    process::Command,
};

fn main() -> io::Result<()> {
    let script = env::current_exe()?.with_file_name(format!("build-script-real{}", EXE_SUFFIX));
    // A Cargo that does not use the hooks may build in the same folder.
    let wrapper = env::var_os("RUSTC_WRAPPER").map(PathBuf::from);
    let mut command = match wrapper {
        Some(ref hook) if hook.ends_with(format!("toki-rustc{}", EXE_SUFFIX)) => {
            let mut command =
                Command::new(hook.with_file_name(format!("toki-script{}", EXE_SUFFIX)));
            command.arg(script);
            command
        }
        _ => Command::new(script),
    };
    run(command.args(env::args_os().skip(1)))
}

#[cfg(unix)]
fn run(command: &mut Command) -> io::Result<()> {
    Err(std::os::unix::process::CommandExt::exec(command))
}

#[cfg(not(unix))]
fn run(command: &mut Command) -> io::Result<()> {
    std::process::exit(command.status()?.code().unwrap_or(1))
}
