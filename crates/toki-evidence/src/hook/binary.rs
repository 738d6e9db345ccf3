//! The runner under `cargo test`: finds a test binary's suite, and hands it to the executor.

use std::{env, ffi::OsString, io, process::ExitStatus};

use super::{
    BinaryEntry, SuiteIndex, TestBinary, parallel, status,
    suite::{Harness, Suite},
};
use crate::records::Gap;

pub(super) fn run(binary: &TestBinary<'_>) -> io::Result<ExitStatus> {
    let context = binary.context;
    // A build script or a macro may start a Cargo of its own, which finds this runner in a variable.
    // Only a compiler and what it starts have this one.
    if context.is_in_build_script() || env::var_os("CARGO_CRATE_NAME").is_some() {
        return status(binary.command());
    }
    match suite_of(binary) {
        Ok(suite) => parallel::queue_or_run(context, &suite),
        Err(gap) => {
            context.journal.writer().append(&BinaryEntry::Gap(gap));
            let shard = context.settings.shard.as_ref();
            if shard.is_some_and(|shard| !shard.plan.is(1)) {
                return Ok(ExitStatus::default());
            }
            status(binary.command())
        }
    }
}

fn suite_of(binary: &TestBinary<'_>) -> Result<Suite, Gap> {
    let mut index = SuiteIndex::load(binary.context.folder)?;
    let executable = binary.executable.to_owned();
    let built = index.binaries.remove(&executable).ok_or_else(|| {
        let name = executable.file_name().unwrap_or_default().display();
        format!("the test binary {name} ran without Cargo announcing it")
    })?;
    let mut words = binary.runner.iter().map(OsString::from).chain([executable.clone().into()]);
    Ok(Suite {
        is_plain: index.plain.contains(&built.name),
        is_serial: index.serial.contains(&built.name),
        cargo_options: built.cargo_options,
        name: built.name,
        runner: binary.runner.first().cloned(),
        program: words.next().unwrap_or_default().into(),
        leading_args: words.collect(),
        args: binary.args.to_vec(),
        harness: match built.own_harness {
            Some(target) => Harness::Own { executable, target },
            None => Harness::Libtest { executable },
        },
    })
}
