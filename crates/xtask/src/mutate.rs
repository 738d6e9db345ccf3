//! Mutation tests of the simulation: removes each safeguard from a copy of the workspace, and
//! checks that the simulation then fails.

use std::{fs, path::Path};

use anyhow::{Context, Result, bail, ensure};

use crate::{simulate::simulation, workspace_root};

const SEEDS: u64 = 200;

/// The files and folders that Cargo needs to load the workspace.
const COPIED: [&str; 4] = ["Cargo.lock", "Cargo.toml", "crates", "src"];

/// A text replacement that removes one safeguard.
struct Mutation {
    safeguard: &'static str,
    file: &'static str,
    original: &'static str,
    mutant: &'static str,
}

const MUTATIONS: [Mutation; 3] = [
    Mutation {
        safeguard: "the intent's journal write",
        file: "crates/toki-worker/src/state_machine.rs",
        original: "self.journal.record_intent(&current.grant)",
        mutant: "toki_model::Result::<()>::Ok(())",
    },
    Mutation {
        safeguard: "the outcome's journal write",
        file: "crates/toki-worker/src/state_machine.rs",
        original: "self.journal.record(&current.grant, &outcome)",
        mutant: "toki_model::Result::<()>::Ok(())",
    },
    Mutation {
        safeguard: "the fence",
        file: "crates/toki-model/src/lease.rs",
        original: "self.id == fence.lease && self.epoch == fence.epoch && self.holder == *writer",
        mutant: "true",
    },
];

pub(crate) fn run() -> Result<()> {
    let folder = workspace_root().join("target/mutate");
    let copy = folder.join("workspace");
    if copy.exists() {
        fs::remove_dir_all(&copy).with_context(|| format!("cannot remove {}", copy.display()))?;
    }
    fs::create_dir_all(&copy).with_context(|| format!("cannot create {}", copy.display()))?;
    for name in COPIED {
        copy_tree(&workspace_root().join(name), &copy.join(name))?;
    }

    // A separate folder, so that no real build uses a mutant's output.
    let simulate = || {
        let mut cargo = simulation(&copy, 0, SEEDS);
        let output = cargo.env("CARGO_TARGET_DIR", folder.join("target")).output()?;
        anyhow::Ok((output.status.code(), String::from_utf8_lossy(&output.stderr).into_owned()))
    };
    let (status, stderr) = simulate()?;
    ensure!(status == Some(0), "the simulation fails with nothing removed:\n{stderr}");

    for mutation in &MUTATIONS {
        let (file, safeguard) = (copy.join(mutation.file), mutation.safeguard);
        let original = fs::read_to_string(&file)?;
        fs::write(&file, mutation.apply(&original)?)?;
        match simulate()? {
            (Some(0), _) => bail!("{SEEDS} seeds pass without {safeguard}"),
            (Some(1), stderr) => {
                let mut from_panic =
                    stderr.lines().skip_while(|line| !line.contains("panicked at"));
                println!("caught without {safeguard}: {}", from_panic.nth(1).unwrap_or(&stderr));
            }
            (_, stderr) => bail!("the simulation does not run without {safeguard}:\n{stderr}"),
        }
        fs::write(&file, original)?;
    }
    Ok(())
}

impl Mutation {
    /// Returns `source` with the mutation applied. The original text must occur exactly once.
    fn apply(&self, source: &str) -> Result<String> {
        let Self { safeguard, file, original, mutant } = self;
        let found = source.matches(original).count();
        ensure!(
            found == 1,
            "{file} contains `{original}` {found} times; update the mutation of {safeguard}"
        );
        Ok(source.replace(original, mutant))
    }
}

/// Copies a file or folder. The copies get new modification times, so Cargo rebuilds what the
/// last run mutated.
fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    if from.is_file() {
        let copied = fs::read(from).and_then(|bytes| fs::write(to, bytes));
        return copied.with_context(|| format!("cannot copy {}", from.display()));
    }
    fs::create_dir(to)?;
    for entry in fs::read_dir(from).with_context(|| format!("cannot list {}", from.display()))? {
        let name = entry?.file_name();
        if name != "node_modules" {
            copy_tree(&from.join(&name), &to.join(&name))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_mutation_applies_exactly_once() {
        for mutation in &MUTATIONS {
            let source = fs::read_to_string(workspace_root().join(mutation.file)).unwrap();
            let mutant = mutation.apply(&source).unwrap();
            assert!(mutation.apply(&mutant).is_err());
        }
    }
}
