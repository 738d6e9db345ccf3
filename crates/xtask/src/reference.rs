//! Has the test that checks `docs/reference` write it. Only that crate knows its command line.

use std::process::Command;

use anyhow::Result;

use crate::{tools::output, workspace_root};

pub(crate) fn run() -> Result<()> {
    let mut test = Command::new(env!("CARGO"));
    test.args(["test", "--package", "toki", "--lib", "the_references_are_current"]);
    output(test.env("TOKI_WRITE_REFERENCE", "1").current_dir(workspace_root())).map(drop)
}
