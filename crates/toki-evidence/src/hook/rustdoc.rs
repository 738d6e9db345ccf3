//! The rustdoc under `cargo test`: works out the command that plain Cargo would have run, and hands
//! the doctests to the executor.

use std::{
    env,
    ffi::{OsStr, OsString},
    io,
    path::Path,
    process::ExitStatus,
};

use toki_cargo::expand_argument_files;

use super::{
    Context, Hook, SuiteIndex, doctest_suite, parallel, status,
    suite::{Harness, Suite},
};

pub(super) fn run(context: &Context<'_>, args: &[OsString]) -> io::Result<ExitStatus> {
    let runs_doctests = |words: &Vec<String>| words.iter().any(|word| word == "--test");
    // Build scripts are told of this rustdoc too.
    let Some(words) =
        expand_argument_files(args).filter(|it| runs_doctests(it) && !context.is_in_build_script())
    else {
        let mut command = context.command(&context.settings.rustdoc);
        command.args(args);
        return status(command);
    };
    let (own_args, test_args) = split_test_args(without_hooks(context, words));
    let value = |options: &[&str]| {
        own_args.windows(2).find(|pair| options.contains(&&*pair[0])).map(|pair| pair[1].clone())
    };
    let package = env::var("CARGO_PKG_NAME").unwrap_or_default();
    let name = doctest_suite(&package, &value(&["--crate-name"]).unwrap_or_default());
    let needs_argument_file = args.iter().any(|arg| arg.as_encoded_bytes().starts_with(b"@"));
    let index = SuiteIndex::load(context.folder).unwrap_or_default();
    let suite = Suite {
        is_plain: index.plain.contains(&name),
        is_serial: index.serial.contains(&name),
        cargo_options: format!("-p {package} --doc"),
        name,
        harness: Harness::Rustdoc { needs_argument_file },
        runner: value(&["--test-runtool", "--runtool"]),
        program: context.settings.rustdoc.clone(),
        leading_args: own_args.into_iter().map(Into::into).collect(),
        args: test_args,
    };
    parallel::queue_or_run(context, &suite)
}

/// Returns the arguments that plain Cargo would have given.
fn without_hooks(context: &Context<'_>, given: Vec<String>) -> Vec<String> {
    let mut args = Vec::<String>::new();
    for arg in given {
        let option = args.last().cloned().unwrap_or_default();
        let hook = Path::new(&arg).file_stem().and_then(OsStr::to_str).and_then(Hook::named);
        match hook {
            // With any runner, rustdoc runs the doctests of edition 2024 in one process.
            Some(Hook::Runner(index)) if option.ends_with("runtool") => {
                args.pop();
                let words = context.settings.runners.get(index).into_iter().flatten();
                for (place, word) in words.enumerate() {
                    let suffix = if place == 0 { "" } else { "-arg" };
                    args.extend([format!("{option}{suffix}"), word.clone()]);
                }
            }
            _ if option == "--error-format" => {
                args.push(context.settings.messages.error_format().to_owned());
            }
            _ => args.push(arg),
        }
    }
    args
}

/// Separates rustdoc's own arguments from the words that it passes on to libtest.
fn split_test_args(args: Vec<String>) -> (Vec<String>, Vec<OsString>) {
    let (mut args, mut own, mut passed_on) = (args.into_iter(), Vec::new(), Vec::new());
    while let Some(arg) = args.next() {
        let value = match arg.strip_prefix("--test-args=") {
            Some(value) => value.to_owned(),
            None if arg == "--test-args" => args.next().unwrap_or_default(),
            None => {
                own.push(arg);
                continue;
            }
        };
        passed_on.extend(value.split_whitespace().map(OsString::from));
    }
    (own, passed_on)
}
