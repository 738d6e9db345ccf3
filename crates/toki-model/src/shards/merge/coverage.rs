//! Checks that a group's shards ran one command, and each of its tests exactly once.

use std::collections::BTreeSet;

use crate::{FullReceipt, NotRunReason, Partition, Portion, ShardDetails, SuitePart};

/// The shards' receipts, and the partition that they were to follow.
pub(super) struct Coverage<'a> {
    pub(super) shards: &'a [FullReceipt],
    pub(super) partition: &'a Partition,
}

impl Coverage<'_> {
    /// Returns why the receipts are not those of one whole run, if they are not.
    pub(super) fn gap(&self) -> Option<String> {
        let (expected, found) = (self.partition.shards(), self.shards.len());
        if found != expected as usize {
            return Some(format!("there are receipts of {found} shards, and not of {expected}"));
        }
        for (number, shard) in (1..).zip(self.shards) {
            if let Some(what) = self.mismatch(number, shard) {
                return Some(format!("shard {number} had another {what} than the run"));
            }
        }
        // A shard that failed may have stopped early, and the run has not passed anyway.
        if self.shards.iter().any(|shard| !shard.exit.is_success()) {
            return None;
        }
        let accounts = self.shards.iter().filter_map(|shard| shard.details.shard.as_ref());
        let suites = BTreeSet::from_iter(accounts.flat_map(ShardDetails::suites));
        let suite = suites.into_iter().find(|suite| !self.is_covered(suite))?;
        Some(format!(
            "the shards did not run each test of {suite} exactly once; it may list other tests on \
             another worker"
        ))
    }

    /// Returns whether each test of the suite was in a shard that did not stop before it.
    pub(super) fn has_reached(&self, suite: &str) -> bool {
        let has_stopped = |shard: &FullReceipt| {
            let mut not_run = shard.details.not_run.iter();
            not_run.any(|it| it.suite == suite && it.reason == NotRunReason::FailFast)
        };
        let reached = self.shards.iter().filter(|shard| !has_stopped(shard));
        is_each_test_taken_once(reached.filter_map(|shard| portion(shard, suite)))
    }

    /// Returns what the shard with this number does not share with the run, if anything.
    fn mismatch(&self, number: u32, shard: &FullReceipt) -> Option<&'static str> {
        let first = &self.shards[0];
        let account = shard.details.shard.as_ref().map(|it| (it.number, it.partition));
        let configurations =
            [first, shard].map(|it| it.evidence.run.as_ref().map(|run| &run.configuration));
        let checks = [
            ("partition", account == Some((number, self.partition.digest()))),
            ("source", shard.source == first.source),
            ("platform or toolchain", shard.platform == first.platform),
            ("command", shard.asked.command == first.asked.command),
            ("configuration", configurations[0] == configurations[1]),
        ];
        checks.into_iter().find(|(_, is_same)| !is_same).map(|(what, _)| what)
    }

    /// Returns whether every shard came to the suite, and has the results of its own portion.
    fn is_covered(&self, suite: &str) -> bool {
        let portions = self.shards.iter().map(|shard| {
            portion(shard, suite).filter(|portion| match *portion {
                Portion::Whole => true,
                Portion::Part(part) => accounted_for(shard, suite) == part.taken,
                Portion::Elsewhere => accounted_for(shard, suite) == 0,
            })
        });
        portions.collect::<Option<Vec<_>>>().is_some_and(is_each_test_taken_once)
    }
}

fn portion(shard: &FullReceipt, suite: &str) -> Option<Portion> {
    shard.details.shard.as_ref()?.portion(suite)
}

/// Returns how many tests of the suite have a record in this shard, or had passed earlier.
fn accounted_for(shard: &FullReceipt, suite: &str) -> usize {
    let suites = shard.evidence.run.iter().flat_map(|run| &run.suites);
    let recorded = suites.filter(|it| it.name == suite).map(|it| it.tests.len());
    let left_out = shard.details.not_run.iter().filter(|it| it.suite == suite);
    recorded.chain(left_out.filter_map(|it| it.tests)).sum()
}

/// Returns whether these portions add up to one suite. A test that is in two parts while another is
/// in none has two records, which the verdict's own rule refuses.
fn is_each_test_taken_once(portions: impl IntoIterator<Item = Portion>) -> bool {
    let (mut wholes, mut parts) = (0, Vec::<SuitePart>::new());
    for portion in portions {
        match portion {
            Portion::Whole => wholes += 1,
            Portion::Part(part) => parts.push(part),
            Portion::Elsewhere => {}
        }
    }
    let Some(first) = parts.first() else { return wholes == 1 };
    wholes == 0
        && parts.iter().all(|part| (part.listing, part.listed) == (first.listing, first.listed))
        && parts.iter().map(|part| part.taken).sum::<usize>() == first.listed
}
