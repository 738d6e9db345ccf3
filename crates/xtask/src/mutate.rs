//! Shows that the simulation can fail: it must catch each safeguard's removal, in a copy.

use std::{fs, path::Path};

use anyhow::{Context, Result, bail, ensure};

use crate::{simulate::simulation, workspace_root};

const SEEDS: u64 = 200;

/// All that Cargo needs to load the workspace.
const COPIED: [&str; 4] = ["Cargo.lock", "Cargo.toml", "crates", "src"];

struct Mutation {
    safeguard: &'static str,
    file: &'static str,
    original: &'static str,
    mutant: &'static str,
}

const MUTATIONS: [Mutation; 3] = [
    Mutation {
        safeguard: "the intent's journal write",
        file: "crates/toki-worker/src/machine.rs",
        original: "self.journal.intend(&job.grant)",
        mutant: "toki_model::Result::<()>::Ok(())",
    },
    Mutation {
        safeguard: "the outcome's journal write",
        file: "crates/toki-worker/src/machine.rs",
        original: "self.journal.record(&job.grant, &outcome)",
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
    COPIED.iter().try_for_each(|name| duplicate(&workspace_root().join(name), &copy.join(name)))?;

    // A folder of its own, so that no real build ever meets a mutant's output.
    let simulate = || {
        let mut cargo = simulation(&copy, 0, SEEDS);
        let output = cargo.env("CARGO_TARGET_DIR", folder.join("target")).output()?;
        anyhow::Ok((output.status.code(), String::from_utf8_lossy(&output.stderr).into_owned()))
    };
    let (status, said) = simulate()?;
    ensure!(status == Some(0), "the simulation fails with nothing removed:\n{said}");

    for mutation in &MUTATIONS {
        let (file, safeguard) = (copy.join(mutation.file), mutation.safeguard);
        let original = fs::read_to_string(&file)?;
        fs::write(&file, mutation.apply(&original)?)?;
        match simulate()? {
            (Some(0), _) => bail!("{SEEDS} seeds pass without {safeguard}"),
            (Some(1), said) => {
                let mut from_panic = said.lines().skip_while(|line| !line.contains("panicked at"));
                println!("caught without {safeguard}: {}", from_panic.nth(1).unwrap_or(&said));
            }
            (_, said) => bail!("the simulation does not run without {safeguard}:\n{said}"),
        }
        fs::write(&file, original)?;
    }
    Ok(())
}

impl Mutation {
    fn apply(&self, source: &str) -> Result<String> {
        let Self { safeguard, file, original, mutant } = self;
        let found = source.matches(original).count();
        ensure!(
            found == 1,
            "{file} holds `{original}` {found} times; say where {safeguard} is now"
        );
        Ok(source.replace(original, mutant))
    }
}

/// Writes new files, whose times make Cargo forget the last run's mutants.
fn duplicate(from: &Path, to: &Path) -> Result<()> {
    if from.is_file() {
        let copied = fs::read(from).and_then(|bytes| fs::write(to, bytes));
        return copied.with_context(|| format!("cannot copy {}", from.display()));
    }
    fs::create_dir(to)?;
    for entry in fs::read_dir(from).with_context(|| format!("cannot list {}", from.display()))? {
        let name = entry?.file_name();
        if name != "node_modules" {
            duplicate(&from.join(&name), &to.join(&name))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_safeguard_is_where_its_mutation_looks() {
        for mutation in &MUTATIONS {
            let source = fs::read_to_string(workspace_root().join(mutation.file)).unwrap();
            let mutant = mutation.apply(&source).unwrap();
            assert!(mutation.apply(&mutant).is_err());
        }
    }
}
