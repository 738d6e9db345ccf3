//! Regenerates `docs/reference`, by running the test that checks it in its writing mode.
//!
//! The code is in that test because only the `toki` crate knows its own command line.

use anyhow::Result;

use crate::{cargo::cargo, tools::output};

pub(crate) fn run() -> Result<()> {
    let mut test = cargo();
    test.args(["test", "--package", "toki", "--lib", "the_references_are_current"]);
    output(test.env("TOKI_WRITE_REFERENCE", "1")).map(drop)
}
