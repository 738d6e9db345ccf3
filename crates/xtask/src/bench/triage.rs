//! Measures how often `toki triage` names the true cause, on generated changes with real flakes.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result};

use super::{
    contestant::{Contestant, Programs},
    project::{Project, git},
    report::Report,
    runs::Tool,
};

const CHANGES: u32 = 60;

/// One test: its body on the base and after the change, and the cause that is right for it.
struct Planted {
    kind: &'static str,
    bodies: [String; 2],
    right: &'static str,
}

/// Returns code that panics in this percentage of its runs, and in any run while `forced` exists.
pub(super) fn flake(percent: u32, forced: &Path) -> String {
    format!(
        "assert!(std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0) % 100 >= {percent} \
         && !std::path::Path::new({forced:?}).exists());"
    )
}

/// Returns the tests of one change. Every few changes mix several kinds.
fn planted(number: u32, forced: &Path) -> Vec<Planted> {
    let fails = |left: u32| format!("assert_eq!({left}, 0, \"in {{}}\", std::process::id());");
    let flaky = flake(5 + number / 6 * 5, forced);
    let test = |kind, base: &str, changed: &str, right| Planted {
        kind,
        bodies: [base.into(), changed.into()],
        right,
    };
    let own = || test("own breakage", "", &fails(1), "this-change");
    let broken = || test("broken base", &fails(1), &fails(1), "already-failing");
    let flakes = || test("flake of 5 to 50%", &flaky, &flaky, "flaky");
    match number % 6 {
        0 => vec![own(), flakes()],
        1 => vec![broken()],
        2 => vec![flakes()],
        3 => vec![broken(), own(), flakes()],
        4 => vec![test("own bug in a flaky test", &flaky, &fails(1), "this-change")],
        _ => vec![test("own bug in a broken test", &fails(1), &fails(2), "unclear")],
    }
}

pub(super) fn measure(report: &mut Report, programs: &Programs, project: &Project) -> Result<()> {
    report.begin(format_args!("Triage of {CHANGES} changes whose truth is known"));
    let toki = Contestant::new(Tool::Toki, &programs.toki, project)?;
    let (root, forced) = (&toki.first, toki.first.with_file_name("forced"));
    let (mut counts, mut excused, mut probes) = (BTreeMap::<_, [u32; 2]>::new(), 0, 0);
    for number in 0..CHANGES {
        let tests = planted(number, &forced);
        let write = |side: usize| {
            let test = |(at, it): (_, &Planted)| {
                format!("#[test]\nfn t{at}() {{ {} }}\n", it.bodies[side])
            };
            let tests = String::from_iter(tests.iter().enumerate().map(test));
            fs::write(
                root.join("src/lib.rs"),
                format!("{}#[test]\nfn sound() {{}}\n{tests}", "\n".repeat(side)),
            )
        };
        write(0)?;
        git(root, &["commit", "--all", "--allow-empty", "--message", "Base"])?;
        write(1)?;
        fs::write(&forced, "")?;
        toki.cargo(root, &["test".to_owned()]).output()?;
        fs::remove_file(&forced)?;
        let triaged = toki.ask_toki(root, &["triage", "--base", "HEAD"])?;
        for (at, Planted { kind, right, .. }) in tests.iter().enumerate() {
            let mut all = triaged.as_array().into_iter().flatten();
            let found =
                all.find(|it| it["name"] == format!("t{at}")).context("a test was not triaged")?;
            let count = counts.entry(*kind).or_default();
            *count = [count[0] + u32::from(found["cause"] == *right), count[1] + 1];
            let is_excused = found["cause"] == "flaky" || found["cause"] == "already-failing";
            excused += u32::from(kind.starts_with("own") && is_excused);
            probes += found["requests"].as_array().map_or(0, Vec::len);
        }
    }
    for (kind, [right, all]) in &counts {
        println!("  {kind}: {right} of {all} right");
    }
    let [right, all] = [0, 1].map(|at| counts.values().map(|it| it[at]).sum::<u32>());
    println!("  {:.1} probes for each test", probes as f64 / f64::from(all));
    report.target(
        "right in at least 95%",
        format_args!("{right} of {all}"),
        right * 100 >= all * 95,
    );
    report.target("no steady new failure is excused", format_args!("{excused} were"), excused == 0);
    Ok(())
}
