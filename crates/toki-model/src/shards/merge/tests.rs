//! Tests that only the receipts of one whole run merge to a pass.

use proptest::{prelude::*, sample::Index};
use serde_json::json;

use super::*;
use crate::{
    AttemptId, Digest, Durations, Exit, NotRun, Portion, ReceiptId, RelativePath, RequestId,
    ShardDetails, TestId, TestOutcome, TestRecord,
};

/// Returns the receipt of a shard in which its tests of these suites passed. The suite `sN` has the
/// tests `t0`, `t1` and so on, as many as `sizes[N]`, and is divided if it has more than two.
fn shard(number: u32, partition: &Partition, sizes: &[usize]) -> FullReceipt {
    let (mut account, mut run) = (ShardDetails::new(number, partition), TestRun::default());
    for (place, &size) in sizes.iter().enumerate() {
        let name = format!("s{place}");
        let all = Vec::from_iter((0..size).map(|test| format!("t{test}")));
        let all = Vec::from_iter(all.iter().map(String::as_str));
        let is_own = |test: &&&str| match size {
            ..=2 => partition.home(&name) == number,
            _ => partition.shard_of(&name, test) == number,
        };
        let passed = |test: &&str| TestRecord::new(*test, TestOutcome::Passed);
        let tests = Vec::from_iter(all.iter().filter(is_own).map(passed));
        let portion = match size {
            ..=2 if tests.is_empty() => Portion::Elsewhere,
            ..=2 => Portion::Whole,
            _ => Portion::part(&all, tests.len()),
        };
        account.add(name.clone(), portion);
        run.selected += tests.len();
        run.suites.extend((!tests.is_empty()).then_some(Suite {
            name,
            durations: Durations::Measured,
            tests,
        }));
    }
    run.gaps.push(TestRun::PARTIAL.to_owned());

    let Execution { source, toolchain, action_key, containment, .. } = Execution::example();
    let receipt = json!({
        "schema": "toki.execution", "version": "1.1", "trust": "observational",
        "receipt": ReceiptId::from(&AttemptId::from_bits(number.into())),
        "request": RequestId::from_bits(number.into()), "subject": "ada", "project": "shop",
        "command": crate::Command::new("cargo", ["test"]), "directory": RelativePath::root(),
        "inputs": { "declared": [], "observed": [] }, "submittedAt": 0, "publishedAt": 0,
        "source": source, "workspace": "warm", "compiled": 1, "worker": "big#1",
        "platform": { "os": "linux", "arch": "x86_64", "toolchainDigest": toolchain.digest },
        "toolchain": toolchain, "action": crate::ActionId::from(&action_key), "actionKey": action_key,
        "hermeticity": "non-hermetic", "ending": "exited", "exitCode": 0, "attempts": [],
        "evidence": { "verdict": "passed", "run": run }, "containment": containment,
        "changedFiles": [], "artifacts": [], "log": { "href": "", "bytes": 0 },
        "timingsMs": { "snapshot": 0, "queued": 0, "prepare": 0, "command": 0, "publish": 0 },
        "partial": true, "shard": account,
    });
    serde_json::from_value(receipt).unwrap()
}

fn all_shards(partition: &Partition, sizes: &[usize]) -> Vec<FullReceipt> {
    (1..=partition.shards()).map(|number| shard(number, partition, sizes)).collect()
}

fn merged(partition: &Partition, shards: &[FullReceipt]) -> Execution {
    GroupReceipts { build: None, shards, partition, selection: None, wall_ms: 1 }.merge().unwrap()
}

fn run_mut(shard: &mut FullReceipt) -> &mut TestRun {
    shard.evidence.run.as_mut().unwrap()
}

#[test]
fn the_whole_is_not_partial_and_must_have_the_required_tests() {
    let partition = &Partition::new(3, true);
    let shards = &all_shards(partition, &[1, 9]);
    let Execution { evidence, details, compiled, .. } = merged(partition, shards);
    assert_eq!((evidence.run.unwrap().gaps, details.partial, compiled), (vec![], false, Some(3)));
    assert_eq!((details.shards.len(), details.shard_receipts.len()), (3, 3));

    for (test, verdict) in [("t8", Verdict::Passed), ("t9", Verdict::Incomplete)] {
        let selection = Some(&Selection { tests: vec![TestId::new("s1", test)] });
        let group = GroupReceipts { build: None, shards, partition, selection, wall_ms: 1 };
        assert_eq!(group.merge().unwrap().evidence.verdict, Some(verdict));
    }
}

#[test]
fn a_shard_that_stops_at_a_failure_leaves_only_its_own_suites_unreached() {
    let partition = &Partition::new(2, true);
    let mut shards = all_shards(partition, &[1; 8]);
    let suites = (0..8).map(|place| format!("s{place}"));
    let own = Vec::from_iter(suites.clone().filter(|suite| partition.home(suite) == 1));
    shards[0] = shard(1, partition, &[]);
    shards[0].exit = Exit::exited(101);
    shards[0].details.not_run = suites.map(|it| NotRun::new(it, NotRunReason::FailFast)).collect();

    let Execution { evidence, details, exit, .. } = merged(partition, &shards);
    assert_eq!((evidence.verdict, exit), (Some(Verdict::Failed), Exit::exited(101)));
    assert_eq!(Vec::from_iter(details.not_run.into_iter().map(|it| it.suite)), own);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_dropped_doubled_or_mismatched_shard_never_merges_to_a_pass(
        count in 2..5_u32,
        sizes in prop::collection::vec(1..8_usize, 1..5),
        (which, other) in any::<(Index, Index)>(),
    ) {
        let partition = &Partition::new(count, true);
        let shards = all_shards(partition, &sizes);
        let whole = merged(partition, &shards).evidence;
        prop_assert_eq!(whole.verdict, Some(Verdict::Passed));
        prop_assert_eq!(whole.run.unwrap().records().count(), sizes.iter().sum::<usize>());

        let at = which.index(shards.len());
        let (number, next) = (at as u32 + 1, (at + 1) % shards.len());
        let mut longer = sizes.clone();
        longer[other.index(sizes.len())] += 8;
        type Fault<'a> = &'a dyn Fn(&mut Vec<FullReceipt>);
        let faults: [Fault<'_>; 11] = [
            &|shards| _ = shards.remove(at),
            &|shards| shards.push(shards[at].clone()),
            &|shards| shards[at] = shards[next].clone(),
            &|shards| shards[at] = shard(number, &Partition::new(count + 1, true), &sizes),
            &|shards| shards[at] = shard(number, partition, &sizes[..sizes.len() - 1]),
            &|shards| shards[at] = shard(number, partition, &longer),
            &|shards| shards[at].source.identity.digest = Digest::of(b"other"),
            &|shards| shards[at].platform.toolchain_digest = Digest::of(b"other"),
            &|shards| run_mut(&mut shards[at]).configuration.profile = Some("release".into()),
            &|shards| run_mut(&mut shards[at]).selected += 1,
            &|shards| shards[at].evidence.run = None,
        ];
        for (place, fault) in faults.iter().enumerate() {
            let mut faulty = shards.clone();
            fault(&mut faulty);
            let verdict = merged(partition, &faulty).evidence.verdict;
            prop_assert_eq!(verdict, Some(Verdict::Incomplete), "fault {}", place);
        }
    }
}
