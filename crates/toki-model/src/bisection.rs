//! The rule of `toki bisect`: which commits to try next, how often, and which is the first bad one.
//!
//! A failure proves that a commit is bad, but a pass does not prove it good, since the fault may be a
//! flake. So the search keeps a probability for each pair of a first bad commit and a failure rate,
//! and ends when no commit that builds is in doubt.

use std::collections::BTreeMap;

use crate::Rate;

/// The most commits that can be searched. Their ancestry takes the square of this in bits.
pub const MAX_BISECTED: usize = 20_000;

/// The failure rates that are considered, each with its probability before any run.
const RATES: [(f64, f64); 8] = [
    (1.0, 0.72),
    (0.9, 0.04),
    (0.7, 0.04),
    (0.5, 0.04),
    (0.3, 0.04),
    (0.2, 0.04),
    (0.1, 0.04),
    (0.05, 0.04),
];
/// A commit is in doubt until the probability that it is bad is this near to 0 or 1.
const DOUBT: f64 = 0.005;
/// The probability of missing a failure at which a commit is left for another. A run is cheaper than
/// a build, but the search can come back.
const MISS: f64 = 0.1;
/// The likelihood that a bad commit lacks the failing test, which would have to be removed and put back.
const LACKS_TEST: f64 = 1e-9;

/// What runs on one commit showed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommitResult {
    /// How often the fault showed.
    Ran(Rate),
    /// The commit does not have the failing test, so it is good.
    LacksTest,
    /// The commit does not build, or gives no result.
    Unusable,
}

/// A search among commits, which are numbered so that parents come first. Commit 0 is the one that
/// is said to be good; it too may turn out bad.
#[derive(Clone, Debug)]
pub struct Bisection {
    /// For each commit, a bit for itself and for each of its ancestors.
    ancestry: Vec<Vec<u64>>,
    results: BTreeMap<usize, CommitResult>,
}

impl Bisection {
    /// Starts a search, given the parents of commit 1 and of each later one.
    pub fn new(parents: &[Vec<usize>]) -> Self {
        let mut ancestry = vec![vec![1]];
        for (commit, parents) in (1..).zip(parents) {
            let mut bits = vec![0; commit / 64 + 1];
            bits[commit / 64] = 1 << (commit % 64);
            for &parent in parents.iter().chain([&0]) {
                bits.iter_mut()
                    .zip(&ancestry[parent])
                    .for_each(|(own, inherited)| *own |= inherited);
            }
            ancestry.push(bits);
        }
        Self { ancestry, results: BTreeMap::new() }
    }

    /// Adds the result of some runs on a commit. A commit that has failed stays bad.
    pub fn add(&mut self, commit: usize, result: CommitResult) {
        match (self.results.get_mut(&commit), result) {
            (Some(CommitResult::Ran(earlier)), CommitResult::Ran(more)) => *earlier += more,
            (Some(CommitResult::Ran(earlier)), _) if earlier.failures > 0 => {}
            _ => _ = self.results.insert(commit, result),
        }
    }

    /// Returns up to `count` commits that divide the suspects evenly; none if the search has ended.
    pub fn next_commits(&self, count: usize) -> Vec<usize> {
        let suspects = self.suspects();
        let is_unusable =
            |commit: &usize| self.results.get(commit) == Some(&CommitResult::Unusable);
        let unusable = Vec::from_iter(self.results.keys().copied().filter(is_unusable));
        let with_badness = |commit| {
            let reaching = suspects.iter().filter(|(suspect, _)| self.contains(commit, *suspect));
            (commit, reaching.map(|(_, probability)| probability).sum::<f64>())
        };
        let usable = (0..self.ancestry.len()).filter(|commit| !is_unusable(commit));
        let mut open = Vec::from_iter(usable.map(with_badness));
        open.retain(|(_, badness)| (DOUBT..1.0 - DOUBT).contains(badness));

        let mut chosen = Vec::new();
        for part in 1..=count {
            let cost = |&(commit, badness): &(usize, f64)| {
                // Commits that do not build come in series.
                let distance = unusable.iter().map(|it| it.abs_diff(commit)).min();
                (badness - part as f64 / (count + 1) as f64).abs()
                    + distance.map_or(0.0, |it| 0.25 / it as f64)
            };
            chosen.extend(open.iter().min_by(|a, b| cost(a).total_cmp(&cost(b))).map(|it| it.0));
        }
        chosen.sort_unstable();
        chosen.dedup();
        chosen
    }

    /// Returns how often to run a commit that keeps passing, before trying another.
    pub fn passes_needed(&self) -> u32 {
        let weights = RATES.map(|(rate, prior)| {
            prior * (0..self.ancestry.len()).map(|it| self.likelihood(it, rate)).sum::<f64>()
        });
        let missed = |passes: i32| {
            let rates = RATES.iter().zip(weights);
            rates.map(|((rate, _), weight)| weight * (1.0 - rate).powi(passes)).sum::<f64>()
        };
        (1..).find(|&passes| missed(passes) <= MISS * missed(0)).unwrap_or(1).unsigned_abs()
    }

    /// Returns the commits that may be the first bad one: several if unusable ones are among them.
    pub fn candidates(&self) -> Vec<usize> {
        let suspects = self.suspects();
        let best = suspects.iter().map(|it| it.1).fold(0.0, f64::max);
        // Commits that no run can tell apart have exactly the same probability.
        suspects.into_iter().filter(|(_, it)| *it >= best / 2.0).map(|(commit, _)| commit).collect()
    }

    /// Returns the latest ancestor of `commit` that is known to lack the test.
    pub fn last_without_test(&self, commit: usize) -> Option<usize> {
        let mut lacking = self.results.iter().filter(|it| *it.1 == CommitResult::LacksTest);
        lacking.rfind(|it| self.contains(commit, *it.0)).map(|it| *it.0)
    }

    /// Returns how often the fault has shown on the commits that have `first_bad`.
    pub fn rate_since(&self, first_bad: usize) -> Rate {
        let mut total = Rate::default();
        for (&commit, result) in &self.results {
            if let (CommitResult::Ran(rate), true) = (result, self.contains(commit, first_bad)) {
                total += *rate;
            }
        }
        total
    }

    /// Returns each commit that can still be the first bad one, with the probability that it is.
    fn suspects(&self) -> Vec<(usize, f64)> {
        let weight =
            |commit| RATES.iter().map(|&(rate, prior)| prior * self.likelihood(commit, rate)).sum();
        let weights: Vec<f64> = (0..self.ancestry.len()).map(weight).collect();
        let total: f64 = weights.iter().sum();
        let possible = weights.into_iter().enumerate().filter(|(_, weight)| *weight > 0.0);
        possible.map(|(commit, weight)| (commit, weight / total)).collect()
    }

    /// Returns the probability of all results so far, if the fault came with `first_bad` at this rate.
    fn likelihood(&self, first_bad: usize, rate: f64) -> f64 {
        let of = |(&commit, result): (&usize, &CommitResult)| match (
            *result,
            self.contains(commit, first_bad),
        ) {
            (CommitResult::Ran(Rate { failures, tries }), true) => {
                rate.powf(failures.into()) * (1.0 - rate).powf((tries - failures).into())
            }
            (CommitResult::Ran(Rate { failures: 1.., .. }), false) => 0.0,
            (CommitResult::LacksTest, true) => LACKS_TEST,
            _ => 1.0,
        };
        self.results.iter().map(of).product()
    }

    /// Returns whether `commit` is `ancestor` or descends from it.
    fn contains(&self, commit: usize, ancestor: usize) -> bool {
        self.ancestry[commit]
            .get(ancestor / 64)
            .is_some_and(|bits| bits >> (ancestor % 64) & 1 == 1)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        sample::Index,
        test_runner::{RngAlgorithm, TestRng},
    };

    use super::*;

    fn line(commits: usize) -> Vec<Vec<usize>> {
        (0..commits).map(|parent| vec![parent]).collect()
    }

    /// Searches with `jobs` commits at once. `fails` runs a commit, and gives none if it does not
    /// build. Returns the candidates, and how many different commits were run.
    fn search(
        parents: &[Vec<usize>],
        jobs: usize,
        mut fails: impl FnMut(&Bisection, usize) -> Option<bool>,
    ) -> (Vec<usize>, usize) {
        let mut search = Bisection::new(parents);
        let mut run = |search: &mut Bisection, commit| {
            let result = fails(search, commit);
            let ran = |failed: bool| CommitResult::Ran(Rate { failures: failed.into(), tries: 1 });
            search.add(commit, result.map_or(CommitResult::Unusable, ran));
            result
        };
        while run(&mut search, parents.len()) == Some(false) {}
        (0..4).for_each(|_| _ = run(&mut search, parents.len()));
        while let commits @ [_, ..] = &search.next_commits(jobs)[..] {
            let passes = search.passes_needed();
            for &commit in commits {
                (0..passes).all(|_| run(&mut search, commit) == Some(false));
            }
        }
        (search.candidates(), search.results.len())
    }

    #[test]
    fn a_steady_fault_among_64_commits_takes_at_most_eight_builds() {
        for first_bad in 0..=64 {
            let (found, builds) = search(&line(64), 1, |_, commit| Some(commit >= first_bad));
            assert_eq!(found, [first_bad]);
            assert!(builds <= 8, "{first_bad}: {builds}");
        }
    }

    #[test]
    fn a_flake_is_found_nearly_always() {
        let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
        for (percent, jobs) in [(30, 1), (30, 3), (10, 1), (70, 1)] {
            let is_found = |&first_bad: &usize| {
                let mut fails = |commit| commit >= first_bad && random.next_u32() % 100 < percent;
                search(&line(64), jobs, |_, commit| Some(fails(commit))).0 == [first_bad]
            };
            let found = (1..=64).filter(is_found).count();
            assert!(found >= 62, "{percent}% with {jobs} jobs: {found}");
        }
    }

    #[test]
    fn commits_that_do_not_build_are_candidates_only_if_they_are_in_the_way() {
        let with_broken = |first_bad| {
            search(&line(20), 1, |_, it| (!(9..12).contains(&it)).then_some(it >= first_bad)).0
        };
        assert_eq!(with_broken(10), [9, 10, 11, 12]);
        assert_eq!(with_broken(12), [9, 10, 11, 12]);
        assert_eq!(with_broken(13), [13]);
        assert_eq!(with_broken(8), [8]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_steady_fault_is_among_the_candidates_of_any_history(
            merges in prop::collection::vec(any::<Option<Index>>(), 1..40),
            first_bad in any::<Index>(),
            broken in any::<(u64, u64)>(),
            jobs in 1..4_usize,
        ) {
            // Each commit continues or forks, and the last one merges them all.
            let parent = |(at, fork): (usize, &Option<Index>)| vec![fork.map_or(at, |it| it.index(at + 1))];
            let mut parents = Vec::from_iter(merges.iter().enumerate().map(parent));
            parents.push((1..=parents.len()).collect());
            let first_bad = 1 + first_bad.index(parents.len());
            let builds = |commit: usize| commit == parents.len() || (broken.0 & broken.1) >> commit & 1 == 0;
            let (found, _) =
                search(&parents, jobs, |search, it| builds(it).then(|| search.contains(it, first_bad)));
            prop_assert!(found.contains(&first_bad));
            prop_assert!(found.iter().filter(|it| builds(**it)).count() <= 1);
        }
    }
}
