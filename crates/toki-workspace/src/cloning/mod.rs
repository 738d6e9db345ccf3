//! Copies the valid build output of one workspace, the *origin*, to an empty slot.
//!
//! A clone gets no source. Its record lists the origin's, so its first preparation restores each file
//! with the time that the origin's builds saw, as if a test had deleted them all.
//!
//! The origin's command may be running, and is neither stopped nor locked out. A clone takes only the
//! units that had finished when it began, and none of whose files has been written since.

mod copier;
mod units;

use std::{fs, path::PathBuf};

use toki_cargo::Unit;
use toki_model::{Problem, Result};

use self::{copier::Copier, units::UnitCopier};
use crate::{
    files::{CLOCK_WENT_BACK, Slot, disk, storage},
    hooks,
    output::{BuildOutput, Preserved, is_cargo_state},
    record::WorkspaceRecord,
    review::Review,
    source::Scan,
    staleness::Invalidation,
};

/// What a clone takes from its origin.
#[derive(Default)]
pub(crate) struct CloneOptions<'a> {
    /// The paths of the `keep` option, relative to the base.
    pub(crate) kept: Vec<PathBuf>,
    /// Whether to take the units of nested target folders, which tests built.
    pub(crate) with_nested: bool,
    /// How the clone's variables differ from the origin's, if they do.
    pub(crate) other_variables: Option<&'a str>,
}

/// A slot that has been given build output.
pub(crate) struct Cloned {
    /// Its record, which is not saved.
    pub(crate) record: WorkspaceRecord,
    pub(crate) unit_count: usize,
    /// Which finished units were not taken, and why.
    pub(crate) invalidated: Option<String>,
}

/// Fills the empty slot `clone`. Nothing may prepare the origin meanwhile.
pub(crate) fn clone(origin: &Slot, clone: &Slot, options: &CloneOptions) -> Result<Cloned> {
    let (base, clock) = (origin.base(), clone.clock());
    let mut record: WorkspaceRecord = (storage::load(&origin.record()))
        .ok_or_else(|| Problem::internal("the workspace to clone has no record"))?;
    let copier = Copier::new(base.clone(), clone.base(), clock.tick()?)?;

    let mut preserved = Preserved { side_outputs: record.inputs.side_outputs(), ..<_>::default() };
    let review = Review::read(origin, &record, &mut preserved)?;
    let activity = review.activity(&record);
    if !clock.pass(activity.end.max(origin.clock().last_reading()))? {
        return Err(Problem::internal(CLOCK_WENT_BACK));
    }
    let mut invalidation = Invalidation::new(&base, "".as_ref(), &review.output);
    invalidation.consider_only(|unit| {
        copier.had_finished(unit)
            && (options.with_nested || !review.output.is_nested(unit.profile()))
    });
    invalidation.check_out_dirs(&activity);
    let unwanted = review.unwanted(&activity)?;
    if review.has_builds(&activity) {
        let scan = Scan::of_busy(&base, &record.source)?;
        review.add_builds(&mut record, &scan, &activity, &unwanted, &preserved);
    }
    if let Some(cause) = options.other_variables {
        invalidation.check_variables(&record.inputs, cause);
    }

    let units = UnitCopier::new(&copier, &record, &review.output, &unwanted.disposable)?
        .copy(invalidation.valid())?;
    // A side output that is missing or altered makes its unit stale in the clone.
    for path in record.inputs.retain(&units, &base) {
        copier.copy_entry(&base.join(path), |_| false)?;
    }
    copy_profiles(&copier, &review.output, &units)?;
    copy_kept(&copier, &record, &preserved, &options.kept)?;
    hooks::copy_state(origin, clone)?;
    record.checked_at = clock.tick()?;
    Ok(Cloned { record, unit_count: units.len(), invalidated: invalidation.reason() })
}

/// Copies what the profiles of these units have besides units: Cargo's own files, and rustc's
/// incremental state.
fn copy_profiles(copier: &Copier, output: &BuildOutput, units: &[&Unit]) -> Result<()> {
    let is_used = |profile: &&PathBuf| units.iter().any(|unit| unit.profile() == *profile);
    for profile in output.profiles.iter().filter(is_used) {
        for folder in profile.ancestors().take_while(|folder| *folder != copier.origin()) {
            // Cargo makes `tmp` only when it compiles a test.
            let is_wanted =
                |it: &fs::DirEntry| it.file_name() == "tmp" || is_cargo_state(&it.file_name());
            for entry in disk::children(folder)?.into_iter().filter(is_wanted) {
                copier.copy_entry(&entry.path(), |_| false)?;
            }
        }
        for crate_state in disk::children(&profile.join("incremental"))? {
            copier.copy_sessions(&crate_state.path())?;
        }
    }
    Ok(())
}

/// Copies the files of the `keep` option.
fn copy_kept(
    copier: &Copier,
    record: &WorkspaceRecord,
    preserved: &Preserved,
    kept: &[PathBuf],
) -> Result<()> {
    let base = copier.origin();
    for path in kept.iter().filter(|it| !it.ancestors().any(|it| base.join(it).is_symlink())) {
        let is_kept = |entry: &walkdir::DirEntry| {
            entry.path().strip_prefix(base).is_ok_and(|path| {
                !(preserved.profiles.iter().any(|profile| path.starts_with(profile))
                    || record.source.files.contains_key(path)
                    || record.source.metadata.holds(path))
            })
        };
        let entries = walkdir::WalkDir::new(base.join(path)).into_iter().filter_entry(is_kept);
        for entry in entries.flatten() {
            copier.copy_entry(entry.path(), |_| false)?;
        }
    }
    Ok(())
}
