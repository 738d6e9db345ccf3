//! Merges the receipts of a group's members into the result of the whole run.

mod coverage;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use self::coverage::Coverage;
use super::Partition;
use crate::{
    Artifact, ChangedFile, Cleanup, Completeness, Containment, Digester, Evidence, Execution,
    Figure, FullReceipt, NotRunReason, ObservedPasses, RunDetails, Selection, Suite, TestRun,
    Verdict,
};

/// The warning for a failure in shards that ran beside others on one machine.
const CLASH_HINT: &str = "shards ran side by side on one machine; if the tests that failed share a port, \
    a file or a database, add their suites to `serial-suites` in toki.toml";

/// The receipts of a group's members, with what the group asked of them.
#[derive(Clone, Copy)]
pub struct GroupReceipts<'a> {
    /// The receipt of the group's build, if it had one.
    pub build: Option<&'a FullReceipt>,
    /// The shards' receipts, in order. There are none if the build failed.
    pub shards: &'a [FullReceipt],
    /// The partition that the shards were to follow.
    pub partition: &'a Partition,
    /// The tests that the group required.
    pub selection: Option<&'a Selection>,
    /// How long the group ran, in milliseconds.
    pub wall_ms: u64,
}

impl GroupReceipts<'_> {
    /// Returns the result of the whole run; none if there is no receipt. It passes only if the shards
    /// had one source, toolchain and listing, and each test was in exactly one of them.
    pub fn merge(&self) -> Option<Execution> {
        let first = self.members().next()?;
        let failed = self.members().find(|member| !member.exit.is_success());
        let exit = failed.unwrap_or(first).exit;
        // Every member has Cargo's warnings, and one that failed may have its errors.
        let telling = failed.unwrap_or(first);

        let mut details = self.details(first);
        details.evidence = telling.details.evidence.clone();
        let run = self.test_run(&mut details);
        let mut evidence = Evidence { run, ..telling.evidence.clone() };
        // One shard's surplus record must not make up for another's missing one.
        let is_incomplete =
            |it: &FullReceipt| it.evidence.judge(it.exit) == Some(Verdict::Incomplete);
        if matches!(evidence.judge(exit), Some(Verdict::Passed | Verdict::NoTests))
            && let (Some(run), Some(at)) =
                (&mut evidence.run, self.shards.iter().position(is_incomplete))
        {
            run.gaps.push(format!("the results of shard {} are not whole", at + 1));
        }
        evidence.verdict = evidence.judge(exit);
        let has_failure = |run: &TestRun| run.failed_records().next().is_some();
        if details.overlapped && evidence.run.as_ref().is_some_and(has_failure) {
            details.warnings.push(CLASH_HINT.to_owned());
        }

        let mut action_key = Digester::new("toki.action.shards/v1");
        for member in self.members() {
            action_key.field(member.action_key.as_bytes());
        }
        Some(Execution {
            source: first.source.clone(),
            toolchain: first.toolchain.clone(),
            action_key: action_key.finish(),
            observed: first.asked.inputs.observed.clone(),
            exit,
            invalidated: self.members().find_map(|member| member.invalidated.clone()),
            compiled: self.members().map(|member| member.compiled).sum(),
            evidence,
            containment: self.containment(first),
            changed_files: self.changed_files(&mut details.warnings),
            artifacts: self.artifacts(),
            artifacts_problem: self.results().iter().find_map(|it| it.artifacts_problem.clone()),
            prepare_ms: 0,
            details,
            passes: ObservedPasses::default(),
        })
    }

    fn members(&self) -> impl Iterator<Item = &FullReceipt> {
        self.build.into_iter().chain(self.shards)
    }

    /// Returns the receipts that hold the run's results: the shards', or else the build's.
    fn results(&self) -> &[FullReceipt] {
        self.build.filter(|_| self.shards.is_empty()).map_or(self.shards, std::slice::from_ref)
    }

    /// Returns the details of the whole, but for those that depend on which tests were covered.
    fn details(&self, first: &FullReceipt) -> RunDetails {
        let RunDetails { observation, keep, start, seed, fixed_path, .. } = first.details.clone();
        let mut merged = RunDetails {
            observation,
            keep,
            start,
            seed,
            fixed_path,
            build_ms: self.members().map(|member| member.details.build_ms).sum(),
            shards: self.shards.iter().map(|shard| shard.asked.request.clone()).collect(),
            shard_receipts: self.shards.iter().map(|shard| shard.receipt.clone()).collect(),
            ..RunDetails::default()
        };
        for FullReceipt { details, .. } in self.results() {
            merged.overlapped |= details.overlapped;
            merged.parallel |= details.parallel;
            merged.judged_by.extend(details.judged_by.clone());
            add_new(&mut merged.warnings, &details.warnings);
            // Every shard has the same build.
            if merged.absent_paths.is_empty() {
                merged.absent_paths.clone_from(&details.absent_paths);
            }
            for (name, part) in &details.suites {
                let suite = merged.suites.entry(name.clone());
                suite.and_modify(|suite| suite.add_part(part)).or_insert_with(|| part.clone());
            }
            for (name, part) in &details.setups {
                let setup = merged.setups.entry(name.clone());
                setup.and_modify(|setup| setup.add_part(part)).or_insert_with(|| part.clone());
            }
            for entry in &details.not_run {
                let mut earlier = merged.not_run.iter_mut();
                match earlier.find(|it| (&it.suite, it.reason) == (&entry.suite, entry.reason)) {
                    Some(same) => same.tests = same.tests.zip(entry.tests).map(|(a, b)| a + b),
                    None => merged.not_run.push(entry.clone()),
                }
            }
        }
        merged
    }

    /// Returns all records, with a gap for whatever keeps them from being one whole run.
    fn test_run(&self, details: &mut RunDetails) -> Option<TestRun> {
        let runs = Vec::from_iter(self.results().iter().filter_map(|it| it.evidence.run.as_ref()));
        let mut merged = TestRun {
            configuration: runs.first()?.configuration.clone(),
            machine: runs[0].machine.clone(),
            selection: self.selection.cloned(),
            ..TestRun::default()
        };
        let mut suites = BTreeMap::<_, Suite>::new();
        for run in runs {
            merged.build_failed |= run.build_failed;
            merged.selected = merged.selected.saturating_add(run.selected);
            add_new(&mut merged.gaps, &run.gaps);
            for part in &run.suites {
                let add = |suite: &mut Suite| suite.tests.extend_from_slice(&part.tests);
                suites.entry(&part.name).and_modify(add).or_insert_with(|| part.clone());
            }
        }
        merged.suites = suites.into_values().collect();
        merged.gaps.retain(|gap| gap != TestRun::PARTIAL);

        let coverage = Coverage { shards: self.shards, partition: self.partition };
        if self.build.is_none_or(|build| build.exit.is_success()) {
            merged.gaps.extend(coverage.gap());
        }
        // A shard that stopped at a failure also names the suites that were never its own.
        (details.not_run)
            .retain(|it| it.reason != NotRunReason::FailFast || !coverage.has_reached(&it.suite));
        details.partial = details.not_run.iter().any(|it| it.reason != NotRunReason::FailFast);
        merged.gaps.extend(details.partial.then(|| TestRun::PARTIAL.to_owned()));
        Some(merged)
    }

    /// Returns the first member's version of each changed file, and warns if another has its own.
    fn changed_files(&self, warnings: &mut Vec<String>) -> Vec<ChangedFile> {
        let (mut kept, mut differing) = (BTreeMap::new(), None);
        for file in self.members().flat_map(|member| &member.changed_files) {
            if *kept.entry(&file.path).or_insert(file) != file {
                differing.get_or_insert(file.path.as_str());
            }
        }
        warnings.extend(differing.map(|path| {
            format!(
                "shards changed {path:?} in different ways, and this run keeps the first; to have \
                 every change, run with --shards 1"
            )
        }));
        kept.into_values().cloned().collect()
    }

    /// Returns the artefacts. Where shards left different files under one name, each is in a folder
    /// `shard-N`.
    fn artifacts(&self) -> Vec<Artifact> {
        let mut by_name = BTreeMap::<_, Vec<(u32, &Artifact)>>::new();
        for (number, shard) in (1..).zip(self.results()) {
            for artifact in &shard.artifacts {
                by_name.entry(&artifact.name).or_default().push((number, artifact));
            }
        }
        let in_own_folder = |(number, artifact): (u32, &Artifact)| {
            let name = format!("shard-{number}/{}", artifact.name.as_str()).parse().ok()?;
            Some(Artifact { name, ..artifact.clone() })
        };
        let of_name =
            |copies: Vec<(u32, &Artifact)>| match copies.iter().all(|it| it.1 == copies[0].1) {
                true => vec![copies[0].1.clone()],
                false => copies.into_iter().filter_map(in_own_folder).collect(),
            };
        by_name.into_values().flat_map(of_name).collect()
    }

    fn containment(&self, first: &FullReceipt) -> Containment {
        let mut merged = first.containment.clone();
        for other in self.members().skip(1).map(|member| &member.containment) {
            if other.cleanup != Cleanup::Complete {
                (merged.boundary, merged.cleanup) = (other.boundary, other.cleanup);
            }
            merged.leftovers = merged.leftovers.saturating_add(other.leftovers);
            merged.survivors = merged.survivors.saturating_add(other.survivors);
            merged.task_limit_hit |= other.task_limit_hit;
            let (all, one) = (&mut merged.usage, &other.usage);
            combine(&mut all.cpu_ms, one.cpu_ms, u64::saturating_add);
            combine(&mut all.read_bytes, one.read_bytes, u64::saturating_add);
            combine(&mut all.written_bytes, one.written_bytes, u64::saturating_add);
            combine(&mut all.peak_memory_bytes, one.peak_memory_bytes, u64::max);
        }
        merged.usage.wall_ms.value = Some(self.wall_ms);
        merged
    }
}

/// Combines two members' figures. If they were not measured alike, the result is unavailable.
fn combine(all: &mut Figure, one: Figure, combined: fn(u64, u64) -> u64) {
    match all.value.zip(one.value).filter(|_| all.scope == one.scope) {
        Some((earlier, value)) => all.value = Some(combined(earlier, value)),
        None => return *all = Figure::default(),
    }
    if one.completeness == Completeness::Partial {
        all.completeness = Completeness::Partial;
    }
}

fn add_new(list: &mut Vec<String>, more: &[String]) {
    for text in more {
        if !list.contains(text) {
            list.push(text.clone());
        }
    }
}
