//! Tests `toki bisect` on histories with a planted fault.

use serde_json::json;

use crate::fixture::{Lab, Repo};

const GOOD: &str = "#[test] fn t() {}";
const BAD: &str = "#[test] fn t() { panic!() }";

/// Creates a library with a commit for each of `sources`. Returns it and those commits.
fn history(lab: &Lab, sources: &[&str]) -> (Repo, Vec<String>) {
    let repo = lab.library("");
    let commit = |(number, source)| {
        repo.write("src/lib.rs", format!("// {number}\n{source}"));
        repo.commit()
    };
    let commits = sources.iter().enumerate().map(commit).collect();
    (repo, commits)
}

#[test]
fn a_fault_is_found_without_touching_the_checkout_or_history() {
    let lab = Lab::new();
    // Another test fails throughout, and one commit that is not in the way does not build.
    let [good, bad] = [GOOD, BAD].map(|it| format!("#[test] fn always() {{ panic!() }} {it}"));
    let (repo, commits) =
        history(&lab, &[&good, &good, &good, "broken", &good, &good, &bad, &bad, &bad]);
    repo.write("src/lib.rs", "edited");
    let state = || {
        [repo.git("status --porcelain --ignored"), repo.git("reflog"), repo.git("worktree list")]
    };
    let (toki, before) = (lab.home("user").within(&repo), state());
    let found = toki.json(&format!("bisect --good {} cargo test", commits[0]));
    assert_eq!(
        (&found["firstBad"], &found["test"]["name"]),
        (&json!(commits[6]), &json!("t")),
        "{found}"
    );
    assert_eq!(state(), before);
    assert_eq!(toki.json("tests list"), json!([]));
    toki.assert_fails_with("show last", "not_found");
}

#[test]
fn commits_that_do_not_build_and_are_in_the_way_are_candidates() {
    let lab = Lab::new();
    let (repo, commits) = history(&lab, &[GOOD, GOOD, "broken", "still broken", BAD, BAD]);
    let toki = lab.home("user").within(&repo);
    let found = toki.json("bisect --good HEAD~5 cargo test");
    assert_eq!((&found["firstBad"], &found["candidates"]), (&json!(null), &json!(commits[2..5])));

    let text = toki.run("bisect --good HEAD~5 --bad HEAD~2 cargo test").succeeded();
    assert!(
        text.stdout.starts_with(&format!("The first bad commit is\n  {} change", commits[2])),
        "{text}"
    );
    assert_eq!(toki.json("bisect --good HEAD~5 --bad HEAD~2 cargo check")["firstBad"], commits[2]);
}

#[test]
fn a_flake_is_found_and_so_is_a_test_that_failed_from_the_start() {
    let lab = Lab::new();
    let flaky = lab.flaky_test("t", 3);
    let (repo, commits) = history(&lab, &[GOOD, GOOD, GOOD, &flaky, &flaky, &flaky, &flaky]);
    let toki = lab.home("user").within(&repo);
    assert_eq!(toki.json("bisect --jobs 1 --good HEAD~6 cargo test")["firstBad"], commits[3]);

    repo.write("src/lib.rs", GOOD);
    repo.commit();
    repo.write("tests/added.rs", BAD);
    let added = repo.commit();
    repo.commit();
    assert_eq!(toki.json("bisect --good HEAD~3 cargo test --test added")["firstBad"], added);
}

#[test]
fn a_renamed_test_is_followed_and_so_is_a_crash_beside_an_old_failure() {
    let lab = Lab::new();
    let renamed = BAD.replace("fn t", "fn renamed");
    let crashing = format!("{renamed} #[test] fn z() {{ std::process::abort() }}");
    let (repo, commits) =
        history(&lab, &[GOOD, GOOD, BAD, BAD, &renamed, &renamed, &crashing, &crashing]);
    let toki = lab.home("user").within(&repo);
    let found = toki.json("bisect --good HEAD~7 --bad HEAD~2 cargo test");
    assert_eq!((&found["firstBad"], &found["test"]["name"]), (&json!(commits[2]), &json!("t")));
    let found = toki.json("bisect --good HEAD~3 cargo test -- --test-threads=1");
    assert_eq!(found["firstBad"], commits[6], "{found}");
}

#[test]
fn probes_that_clash_on_one_machine_do_not_mislead_the_search() {
    let lab = Lab::new();
    // It fails if two ever run at once, and is slow enough for that to happen.
    let clashing = format!(
        "#[test] fn t() {{
             let lock = std::fs::File::create({:?}).unwrap();
             lock.try_lock().unwrap();
             std::thread::sleep(std::time::Duration::from_millis(500));
         }}",
        lab.path("port")
    );
    let mut sources = [&*clashing; 9];
    sources[7..].fill(BAD);
    let (repo, commits) = history(&lab, &sources);
    let found = lab.home("user").within(&repo).json("bisect --jobs 3 --good HEAD~8 cargo test");
    assert_eq!(found["firstBad"], commits[7], "{found}");
}

#[test]
fn ends_that_are_not_as_they_were_said_to_be_are_reported() {
    let lab = Lab::new();
    let (repo, _) = history(&lab, &[GOOD, GOOD, BAD, BAD, BAD]);
    let toki = lab.home("user").within(&repo);
    for (line, said) in [
        ("--good HEAD~2", "shop t fails on the good commit too"),
        ("--good HEAD~4 --bad HEAD~3 --runs 2", "never failed in 2 runs"),
        ("--good HEAD --bad HEAD~4", "not an ancestor"),
        ("--good HEAD", "the same commit"),
    ] {
        let problem = toki.assert_fails_with(&format!("bisect {line} cargo test"), "cannot_bisect");
        assert!(problem["message"].as_str().unwrap().contains(said), "{problem}");
    }
    toki.assert_fails_with("bisect --good=--all cargo test", "unknown_commit");
    toki.assert_fails_with("bisect --good HEAD~4 --failed cargo test", "usage");
}
