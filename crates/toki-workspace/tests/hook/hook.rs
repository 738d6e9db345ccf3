//! The program that the tests' workspaces use as their build hooks, in place of `toki`.
//!
//! Started by its own name as `HOOK FOLDER PATH PROGRAM ARGS…`, it runs a program with the folder
//! mounted at the path, as a worker's supervisor does.

use std::{
    env,
    process::{Command, ExitCode},
};

use toki_contain::Mount;

fn main() -> ExitCode {
    toki_workspace::intercept().unwrap_or_else(run_with_mount)
}

fn run_with_mount() -> ExitCode {
    let args = Vec::from_iter(env::args_os().skip(1));
    let [folder, path, program, args @ ..] = &args[..] else { panic!("too few arguments") };
    Mount { folder: folder.into(), path: path.into() }.enter().expect("the mount is allowed");
    toki_contain::exit_like(Command::new(program).args(args).status().expect("the program starts"))
}
