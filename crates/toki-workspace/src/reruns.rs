//! Foresees which build scripts Cargo will run again. Cargo would let each of them find what it
//! wrote to `OUT_DIR` the last time, and a file that it no longer writes would stay in use.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use toki_cargo::{Trigger, Unit, normalize};

use crate::{disk, reads, record::Record};

/// The script runs that a change to these paths will repeat, and that left something behind.
pub(crate) fn due<'a>(
    base: &Path,
    record: &Record,
    units: &'a [Unit],
    paths: &[&Path],
) -> Vec<&'a Unit> {
    let has_leftovers =
        |out_dir: PathBuf| disk::children(&out_dir).is_ok_and(|all| !all.is_empty());
    let runs: Vec<_> = (units.iter())
        .filter(|unit| {
            record.packages.is_local(unit.package()) && unit.out_dir().is_some_and(has_leftovers)
        })
        .collect();
    if runs.is_empty() {
        return runs;
    }
    let holders = |paths: &mut dyn Iterator<Item = &&Path>| -> BTreeSet<&str> {
        paths.filter_map(|path| Some(record.packages.around(path).next()?.name.as_str())).collect()
    };
    let edited = holders(&mut paths.iter());
    let is_compiled = |path: &&&Path| record.files.get(**path).is_none_or(|file| file.compiled);
    let recompiled = with_dependents(record, holders(&mut paths.iter().filter(is_compiled)));

    let is_due = |run: &&Unit| {
        let name = run.package();
        let script = (units.iter().filter(|unit| unit.package() == name))
            .filter_map(Unit::script_dep_info)
            .flat_map(|dep_info| reads::inputs(&dep_info, base, record));
        let mut watched: Vec<_> = script.collect();
        for (folder, package) in record.packages.iter().filter(|(_, package)| package.name == name)
        {
            if package.build_dependencies.iter().any(|used| recompiled.contains(used.as_str())) {
                return true;
            }
            match run.trigger() {
                Trigger::Package if edited.contains(name) => return true,
                Trigger::Package => {}
                Trigger::Paths(named) => watched.extend(named.iter().filter_map(|path| {
                    Some(
                        normalize(&base.join(folder).join(path))
                            .strip_prefix(base)
                            .ok()?
                            .to_owned(),
                    )
                })),
            }
        }
        paths.iter().any(|path| watched.iter().any(|watched| path.starts_with(watched)))
    };
    runs.into_iter().filter(is_due).collect()
}

fn with_dependents<'a>(record: &'a Record, mut names: BTreeSet<&'a str>) -> BTreeSet<&'a str> {
    loop {
        let known = names.len();
        for (_, package) in record.packages.iter() {
            let mut used = package.dependencies.iter().chain(&package.build_dependencies);
            if used.any(|name| names.contains(name.as_str())) {
                names.insert(&package.name);
            }
        }
        if names.len() == known {
            return names;
        }
    }
}
