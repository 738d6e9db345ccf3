//! Checks the flaky and failing tests against a seeded history whose truth is known. It has flakes,
//! breakages and fixes, failures on one platform, and outages of whole machines.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use super::*;

on_both!(every_flake_is_found_and_no_stable_test_is_flagged);

const COMMITS: usize = 40;
const PLATFORMS: [&str; 2] = ["linux-x86_64", "windows-x86_64"];

/// How a synthetic test really behaves.
enum Behaviour {
    Stable,
    Flaky(f64),
    Broken(Range<usize>),
    BrokenOnWindows,
}

fn behaviours(random: &mut fastrand::Rng) -> Vec<Behaviour> {
    let behaviour = |number: u8| match number {
        0..15 => Behaviour::Flaky(0.01 + 0.29 * f64::from(number) / 14.0),
        15..30 => {
            let from = random.usize(1..COMMITS);
            Behaviour::Broken(from..from + random.usize(1..25))
        }
        // One commit breaks many tests at once, as an outage would.
        30..60 => Behaviour::Broken(20..23),
        60..65 => Behaviour::BrokenOnWindows,
        _ => Behaviour::Stable,
    };
    (0..150).map(behaviour).collect()
}

fn every_flake_is_found_and_no_stable_test_is_flagged(f: &Fixture) {
    let mut random = fastrand::Rng::with_seed(7);
    let behaviours = behaviours(&mut random);
    let mut seen = BTreeMap::<_, BTreeSet<bool>>::new();
    let mut outages = 0;
    for (commit, platform) in (0..COMMITS).flat_map(|commit| PLATFORMS.map(|it| (commit, it))) {
        let mut run = |random: &mut fastrand::Rng, down: f64| {
            let mut cases = String::new();
            for (test, behaviour) in behaviours.iter().enumerate() {
                let fails = random.f64() < down
                    || match behaviour {
                        Behaviour::Stable => false,
                        Behaviour::Flaky(rate) => random.f64() < *rate,
                        Behaviour::Broken(commits) => commits.contains(&commit),
                        Behaviour::BrokenOnWindows => platform == PLATFORMS[1],
                    };
                if down == 0.0 {
                    seen.entry((test, commit, platform)).or_default().insert(fails);
                }
                cases += &format!("{test}{} ", if fails { '-' } else { '+' });
            }
            let context =
                ReportContext { platform: platform.parse().ok(), ..on(&commit.to_string()) };
            f.report(&context, &cases);
        };
        if random.f64() < 0.1 {
            outages += 1;
            let down = [1.0, 0.6, 0.3][outages % 3];
            run(&mut random, down);
        }
        for _ in 0..random.usize(1..4) {
            run(&mut random, 0.0);
        }
    }

    let number = |test: toki_model::TestId| test.name.parse::<usize>().unwrap();
    let disagreed: BTreeSet<_> =
        seen.iter().filter(|(_, it)| it.len() > 1).map(|it| it.0.0).collect();
    let flaky = f.ledger.flaky_tests(&everything()).unwrap();
    assert!(outages >= 3 && disagreed.len() >= 12, "{outages} {disagreed:?}");
    assert_eq!(flaky.into_iter().map(|it| number(it.test)).collect::<BTreeSet<_>>(), disagreed);

    let failing = f.ledger.failing_tests(&everything()).unwrap().into_iter();
    let found: BTreeSet<_> = failing
        .map(|it| (number(it.test), it.latest.platform.unwrap().to_string(), it.first_bad.source))
        .collect();
    let mut broken = BTreeSet::new();
    for (test, behaviour) in behaviours.iter().enumerate() {
        let (platforms, since) = match behaviour {
            Behaviour::Broken(commits) if commits.end >= COMMITS => (&PLATFORMS[..], commits.start),
            Behaviour::BrokenOnWindows => (&PLATFORMS[1..], 0),
            _ => continue,
        };
        let since = Some(source(&since.to_string()));
        broken.extend(platforms.iter().map(|platform| (test, platform.to_string(), since)));
    }
    assert_eq!(found, broken);
}
