//! Matches a printed report against the tests that were listed.
//!
//! The summary says how many tests failed and how many were ignored. The lines before it only say
//! which, since tests' own output can hide or imitate one of them.

use std::collections::{BTreeSet, HashMap};

use toki_model::{TestOutcome, TestRecord};

use super::{
    Listing, Report, Schedule,
    durations::{Arrival, infer_durations},
    listing::without_kind,
    report::PrintedResult,
};

/// What libtest prints after the name of a test that is not simply run.
const MODES: [&str; 3] = [" - should panic", " - compile fail", " - compile"];

/// The reason why a report does not account for the listed tests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    /// The harness never began to run tests.
    NoReport,
    /// It printed no summary.
    CutShort,
    /// Its summary, its results and its listing disagree.
    Mismatch,
}

/// Places among the listed tests.
type Places = BTreeSet<usize>;

/// The listed tests, by each form of their names that a harness prints.
struct Index {
    places: HashMap<String, Vec<usize>>,
}

/// Returns one record for each listed test, and the report's fault if it has one. With no listing,
/// the tests are those that the report names.
pub(crate) fn printed_results(
    report: &Report,
    listing: Option<&Listing>,
    schedule: Schedule,
) -> (Vec<TestRecord>, Option<Fault>) {
    let Some(listing) = listing else {
        // The order in which these tests started is unknown.
        let schedule = Schedule { shuffled: true, ..schedule };
        return printed_results(report, Some(&listing_from(report)), schedule);
    };
    let index = Index::of(&listing.names);
    let unreported = |name| TestRecord::new(name, TestOutcome::Missing);
    let mut tests: Vec<_> = listing.names.iter().map(unreported).collect();

    let (mut named, mut arrivals) = (Places::new(), Vec::new());
    // The suite's own results go first. Among those in a nested report, only some are the suite's.
    let (own, nested): (Vec<_>, Vec<_>) = report.results.iter().partition(|it| !it.is_nested);
    let has_names = own.iter().any(|result| !index.labelled(result).is_empty());
    let nested = nested.into_iter().filter(|_| report.totals().is_some());
    for result in own.into_iter().chain(nested) {
        let Some(&test) = index.labelled(result).iter().find(|place| !named.contains(place)) else {
            continue;
        };
        named.insert(test);
        tests[test].output.clone_from(&result.output);
        if let Some(outcome) = result.outcome {
            tests[test].outcome = outcome;
            arrivals.push(Arrival { test, opened_us: result.opened_us, at_us: result.at_us });
        }
    }

    let fault = if !report.has_begun() {
        Some(Fault::NoReport)
    } else if report.is_cut_short() {
        Some(Fault::CutShort)
    } else if has_names && named.len() < tests.len() {
        // The terse format names no test, and the others name each.
        Some(Fault::Mismatch)
    } else {
        apply_summary(&mut tests, report, listing, &index).err()
    };
    arrivals.sort_by_key(|arrival| arrival.at_us);
    infer_durations(&mut tests, &arrivals, schedule, |_, places| places.sort());
    (tests, fault)
}

/// Gives every test its outcome, if the tests that failed and those that were ignored can be named
/// in the numbers that the summary has.
fn apply_summary(
    tests: &mut [TestRecord],
    report: &Report,
    listing: &Listing,
    index: &Index,
) -> Result<(), Fault> {
    let totals = report.totals().filter(|it| it.sum() == tests.len()).ok_or(Fault::Mismatch)?;
    let printed_as =
        |outcome| Places::from_iter((0..tests.len()).filter(|it| tests[*it].outcome == outcome));
    let of_size = |size, candidates: Vec<Places>| {
        let mut candidates = candidates.into_iter().chain([Places::new()]);
        candidates.find(|places| places.len() == size).ok_or(Fault::Mismatch)
    };

    let printed_failures = printed_as(TestOutcome::Failed);
    let listed_failures = index.named(&report.failures, &printed_failures);
    // A list of failures has no kinds, so only the results tell cases of one name apart.
    let is_guess = |place: &usize| {
        let namesakes = &index.places[&unpadded(without_kind(&listing.names[*place]))];
        !printed_failures.contains(place)
            && namesakes.iter().any(|it| !listed_failures.contains(it))
    };
    if listed_failures.iter().any(is_guess) {
        return Err(Fault::Mismatch);
    }
    let failed = of_size(totals.failed, vec![listed_failures, printed_failures])?;
    let others = |places: Places| &places - &failed;
    let candidates = [
        printed_as(TestOutcome::Skipped),
        index.named(&listing.ignored, &Places::new()),
        (0..tests.len()).collect(),
    ];
    let ignored = of_size(totals.ignored, candidates.map(others).into())?;

    for (place, test) in tests.iter_mut().enumerate() {
        test.outcome = match (failed.contains(&place), ignored.contains(&place)) {
            (true, _) => TestOutcome::Failed,
            (_, true) => TestOutcome::Skipped,
            _ => TestOutcome::Passed,
        };
        test.output.take_if(|_| test.outcome != TestOutcome::Failed);
    }
    Ok(())
}

/// Returns the tests that a report names as its own.
fn listing_from(report: &Report) -> Listing {
    let own = report.results.iter().filter(|result| !result.is_nested);
    let names = own.filter_map(|result| Some(unpadded(result.label.split_once("test ")?.1)));
    Listing { names: names.collect(), ignored: Vec::new() }
}

/// Returns a name without the spaces that align a column of names.
fn unpadded(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join(" ")
}

impl Index {
    fn of(names: &[String]) -> Self {
        let mut places = HashMap::<_, Vec<_>>::new();
        for (place, name) in names.iter().enumerate() {
            places.entry(unpadded(name)).or_default().push(place);
        }
        for (place, name) in names.iter().enumerate() {
            if without_kind(name) != name {
                places.entry(unpadded(without_kind(name))).or_default().push(place);
            }
        }
        Self { places }
    }

    /// Returns the tests that a result may be of.
    fn labelled(&self, result: &PrintedResult) -> &[usize] {
        // A name may have the word in it too, but not many times.
        let endings = result.label.rmatch_indices("test ").take(8);
        let found = endings.filter_map(|(at, word)| {
            let name = unpadded(&result.label[at + word.len()..]);
            let without_mode = MODES.iter().find_map(|mode| name.strip_suffix(mode));
            self.places.get(&name).or_else(|| self.places.get(without_mode?))
        });
        found.last().map_or(&[], Vec::as_slice)
    }

    /// Returns one test for each of `names`. Among tests of one name, those in `preferred` go first.
    fn named(&self, names: &[String], preferred: &Places) -> Places {
        let mut chosen = Places::new();
        for places in names.iter().filter_map(|name| self.places.get(&unpadded(name))) {
            let free = places.iter().filter(|place| !chosen.contains(place));
            let best = free.min_by_key(|place| !preferred.contains(place)).copied();
            chosen.extend(best);
        }
        chosen
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select};

    use super::{TestOutcome::*, *};

    fn judge(names: &[&str], ignored: &[&str], stdout: &str) -> (Vec<TestOutcome>, Option<Fault>) {
        let owned = |names: &[&str]| names.iter().map(|name| (*name).to_owned()).collect();
        let listing = Listing { names: owned(names), ignored: owned(ignored) };
        let mut report = Report::default();
        stdout.as_bytes().chunks(5).for_each(|chunk| report.push(chunk, 0));
        let schedule = Schedule { threads: 2, shuffled: false };
        let (tests, fault) = printed_results(&report, Some(&listing), schedule);
        (tests.iter().map(|test| test.outcome).collect(), fault)
    }

    fn summary(passed: usize, failed: usize, ignored: usize) -> String {
        format!(
            "\ntest result: ok. {passed} passed; {failed} failed; {ignored} ignored; 0 measured; \
             0 filtered out; finished in 0.00s\n\n"
        )
    }

    #[test]
    fn padding_kinds_modes_and_colours_do_not_hide_a_name() {
        let stdout = "\nrunning 4 tests\n\
            test [ui]  a test b ... \x1b[32mok\x1b(B\x1b[m\r\n\
            test [run] a test b ... FAILED\n\
            test c - should panic ... ok\n\
            50%\rtest d          ... ignored, not yet\n\
            \nfailures:\n\n---- a test b ----\n    why\n\nfailures:\n    a test b\n";
        let names = ["[ui] a test b", "[run] a test b", "c", "d"];
        let judged = judge(&names, &[], &(stdout.to_owned() + &summary(2, 1, 1)));
        assert_eq!(judged, (vec![Passed, Failed, Passed, Skipped], None));
    }

    #[test]
    fn the_terse_format_takes_its_names_from_the_listing_and_the_failures() {
        let stdout = "\nrunning 3 tests\n.Fi\nfailures:\n    b\n".to_owned() + &summary(1, 1, 1);
        let names = ["a", "b", "c"];
        assert_eq!(judge(&names, &["c"], &stdout), (vec![Passed, Failed, Skipped], None));
        assert_eq!(judge(&names, &[], &stdout).1, Some(Fault::Mismatch));
    }

    #[test]
    fn a_childs_report_neither_ends_the_suites_nor_changes_its_results() {
        let start = "\nrunning 2 tests\n\nrunning 1 test\ntest child ... FAILED\n";
        let child = format!("{start}\nfailures:\n    child\n{}", summary(0, 1, 0));
        let rest = "test child ... ignored\ntest parent ... ok\n".to_owned() + &summary(1, 0, 1);
        let names = ["child", "parent"];
        for before in [start, &child] {
            let judged = judge(&names, &["child"], &format!("{before}{rest}"));
            assert_eq!(judged, (vec![Skipped, Passed], None));
            assert_eq!(
                judge(&names, &["child"], before),
                (vec![Missing; 2], Some(Fault::CutShort))
            );
        }
    }

    #[test]
    fn a_missing_result_a_wrong_count_or_a_second_summary_is_a_mismatch() {
        let (one, two) =
            ("\nrunning 1 test\ntest a ... ok\n", "\nrunning 2 tests\ntest a ... ok\n");
        for (names, stdout) in [
            (&["a", "b"][..], format!("{two}{}", summary(2, 0, 0))),
            (&["a", "b"], format!("{one}{}", summary(1, 0, 0))),
            (&["a"], format!("{one}{0}{0}", summary(1, 0, 0))),
            (&["a"], format!("{one}{}", summary(1, 0, 0)).repeat(2)),
        ] {
            assert_eq!(judge(names, &[], &stdout).1, Some(Fault::Mismatch), "{stdout}");
        }
    }

    /// A report of tests `t0`, `t1` and so on, each of which prints something around its name.
    fn report_of(tests: &[(TestOutcome, &str, &str)]) -> String {
        let mut stdout = format!("\nrunning {} tests\n", tests.len());
        let mut failures = "\nfailures:\n".to_owned();
        for (number, (outcome, before, after)) in tests.iter().enumerate() {
            let word = match outcome {
                Passed => "ok",
                Failed => "FAILED",
                _ => "ignored",
            };
            stdout += &format!("{before}test t{number} ... {after}{word}\n");
            if *outcome == Failed {
                failures += &format!("    t{number}\n");
            }
        }
        let count = |wanted| tests.iter().filter(|(outcome, ..)| *outcome == wanted).count();
        stdout + &failures + &summary(count(Passed), count(Failed), count(Skipped))
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn tests_own_output_changes_no_outcome_and_a_cut_report_always_has_a_fault(
            tests in prop::collection::vec(
                (select(vec![Passed, Failed, Skipped]), noise(), noise()),
                0..6,
            ),
            cut in any::<prop::sample::Index>(),
        ) {
            let names = Vec::from_iter((0..tests.len()).map(|number| format!("t{number}")));
            let names = Vec::from_iter(names.iter().map(String::as_str));
            let ignored = names.iter().zip(&tests).filter(|(_, test)| test.0 == Skipped);
            let ignored = Vec::from_iter(ignored.map(|(name, _)| *name));
            let stdout = report_of(&tests);
            let outcomes = tests.iter().map(|test| test.0).collect();
            prop_assert_eq!(judge(&names, &ignored, &stdout), (outcomes, None));
            let cut_short = &stdout[..cut.index(stdout.trim_end().len())];
            prop_assert!(judge(&names, &ignored, cut_short).1.is_some());
        }
    }

    fn noise() -> impl Strategy<Value = &'static str> {
        select(vec![
            "",
            "",
            "no end of line",
            "a test of ... nothing\n",
            "ok\n",
            "FAILED\n",
            "10%\r20%\r",
            "\nrunning 9 tests\n",
            "\ntest result: ok. 8 passed; 0 failed; 0 ignored; 0 measured\n",
        ])
    }
}
