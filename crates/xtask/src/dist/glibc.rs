//! Checks that a Linux executable starts on the oldest glibc that the manual promises.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

use crate::{
    tools::{output, require},
    workspace_root,
};

/// The page that states the oldest glibc, as `glibc VERSION or later`.
const MANUAL: &str = "docs/operations.md";

/// Fails if `executable` needs a newer glibc than the manual states.
pub(super) fn check(executable: &Path) -> Result<()> {
    let manual = fs::read_to_string(workspace_root().join(MANUAL))
        .with_context(|| format!("cannot read {MANUAL}"))?;
    let mut readelf = Command::new(require("readelf", "binutils")?);
    readelf.args(["--version-info", "--wide"]).arg(executable).env("LC_ALL", "C");
    compare(&output(&mut readelf)?, promised(&manual)?)
}

fn promised(manual: &str) -> Result<&str> {
    (manual.split("glibc ").skip(1))
        .filter_map(|rest| Some(rest.split_once(" or later")?.0))
        .find(|version| numbers(version).is_some())
        .with_context(|| format!("{MANUAL} does not say `glibc VERSION or later`"))
}

/// Compares the symbol versions that `readelf` listed with the promised version.
fn compare(listing: &str, promised: &str) -> Result<()> {
    let needed: Vec<_> = (listing.split("Name: GLIBC_").skip(1))
        .filter_map(|rest| rest.split_whitespace().next())
        .collect();
    ensure!(!needed.is_empty(), "the executable is not linked to glibc");
    // A name with no number, such as `ABI_DT_RELR`, is a feature that only newer loaders have.
    let too_new: Vec<_> = (needed.into_iter())
        .filter(|version| numbers(version).is_none() || numbers(version) > numbers(promised))
        .collect();
    ensure!(
        too_new.is_empty(),
        "the executable needs glibc {}, but {MANUAL} promises {promised}; build it on an older system",
        too_new.join(" and ")
    );
    Ok(())
}

fn numbers(version: &str) -> Option<Vec<u32>> {
    version.split('.').map(|part| part.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accepts(names: &[&str]) -> bool {
        let line = |name| format!("  0x0010:   Name: {name}  Flags: none  Version: 4\n");
        compare(&names.iter().map(line).collect::<String>(), "2.34").is_ok()
    }

    #[test]
    fn versions_up_to_the_promised_one_pass() {
        assert!(accepts(&["GCC_4.2.0", "GLIBC_2.2.5", "GLIBC_2.9", "GLIBC_2.34"]));
    }

    #[test]
    fn a_newer_version_or_loader_feature_fails() {
        assert!(!accepts(&["GLIBC_2.39", "GLIBC_2.2.5"]));
        assert!(!accepts(&["GLIBC_2.34", "GLIBC_ABI_DT_RELR"]));
    }

    #[test]
    fn an_executable_without_glibc_fails() {
        assert!(!accepts(&["GCC_3.0"]));
    }

    #[test]
    fn the_manual_states_a_version() {
        assert_eq!(promised("glibc is needed: glibc 2.31 or later").unwrap(), "2.31");
        assert!(promised("any glibc or later").is_err());
        promised(&fs::read_to_string(workspace_root().join(MANUAL)).unwrap()).unwrap();
    }
}
