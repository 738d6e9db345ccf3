//! After any history, a warm run gives what a fresh one does.
//!
//! `TOKI_DIFFERENTIAL_STEPS` and `TOKI_DIFFERENTIAL_SEED` choose the history.

mod shop;

use std::{
    collections::{BTreeMap, HashMap},
    env,
    io::{BufRead, BufReader},
    process::Stdio,
    thread,
    time::Duration,
};

use fastrand::Rng;
use rustix::process::{Pid, Signal, kill_process_group};
use toki_model::WorkspaceMode;
use toki_source::Tree;

use crate::{
    fixture::{Worker, write},
    placing::inventory,
};

/// All that a user could tell about a run.
#[derive(Debug, PartialEq)]
struct Observed {
    succeeded: bool,
    printed: String,
    files: BTreeMap<String, String>,
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(name)
        .map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

#[test]
fn warm_equals_fresh_after_every_step_of_a_random_history() {
    let (seed, steps) =
        (setting("TOKI_DIFFERENTIAL_SEED", 1), setting("TOKI_DIFFERENTIAL_STEPS", 12));
    let mut random = Rng::with_seed(seed);
    let (repository, mut worker) = (shop::repository(), Worker::new());
    let sees_reads = worker.sees_first_reads();
    let (mut flavour, mut fresh_results, mut passes) = (0, HashMap::new(), 0);
    for step in 1..=steps {
        let mut story = vec![shop::change(&repository, &mut random, sees_reads)];
        match random.u8(..16) {
            0 => flavour = 1 - flavour,
            1 => worker = worker.restarted(u64::MAX),
            2..=4 => story.push(shop::change(&repository, &mut random, sees_reads)),
            _ => {}
        }
        worker.set("FLAVOUR", flavour.to_string());
        let tree = worker.receive(&repository);
        worker.mode = WorkspaceMode::Warm;
        if random.u8(..6) == 0 {
            story.push(interrupt(&mut worker, &*tree, &mut random));
            // Half of the time the source moves on before any run has finished.
            if random.bool() {
                story.push(shop::change(&repository, &mut random, sees_reads));
            }
        }

        let tree = worker.receive(&repository);
        let mischief = random.u8(..4 * shop::MISCHIEFS);
        let (warm, remark) = observe(&worker, &*tree, mischief);
        println!(
            "{step}: {}; flavour {flavour}, mischief {mischief} -> {remark}",
            story.join(", ")
        );
        worker.mode = WorkspaceMode::Fresh;
        let fresh = (fresh_results.entry((tree.placed().identity, tree.metadata_key(), flavour)))
            .or_insert_with(|| observe(&worker, &*tree, u8::MAX).0);
        assert_eq!(&warm, fresh, "at step {step} of seed {seed}");
        passes += u64::from(warm.succeeded);
    }
    assert!(
        passes * 2 > steps,
        "only {passes} of {steps} builds succeeded, so little was compared"
    );
    println!("{steps} steps agreed, with {} fresh builds", fresh_results.len());
}

fn observe(worker: &Worker, tree: &dyn Tree, mischief: u8) -> (Observed, String) {
    let mut files = BTreeMap::new();
    let run = worker.run_tree("shop", tree, |root| {
        files = inventory(root);
        shop::make_mischief(root, mischief);
    });
    let remark = format!("{} compiled, {:?}", run.aftermath.compiled, run.invalidated);
    // How far a failing build gets with its other crates is a matter of timing.
    files.retain(|path, _| run.succeeded || !path.contains("generated"));
    (Observed { succeeded: run.succeeded, printed: run.printed, files }, remark)
}

/// Runs a command that does not end as the observed one will.
fn interrupt(worker: &mut Worker, tree: &dyn Tree, random: &mut Rng) -> String {
    let (how, delay) = (random.u8(..4), Duration::from_millis(random.u64(..250)));
    worker.args = if how == 0 { "check" } else { "build" };
    let workspace = worker.prepare_tree("shop", tree).unwrap();
    let trap = worker.folder.join("home/kill");
    if how == 1 {
        write(&trap, "");
    }
    let mut cargo = worker.cargo(&workspace).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(cargo.stderr.take().unwrap()).lines();
    if how > 1 && lines.any(|line| line.unwrap().contains("Compiling")) {
        // The delay only picks the moment. Cargo may have ended by then, and is not yet reaped.
        thread::sleep(delay);
        _ = kill_process_group(Pid::from_child(&cargo), Signal::KILL);
    }
    lines.for_each(drop);
    let status = cargo.wait().unwrap();
    _ = std::fs::remove_file(trap);
    let story = format!("cargo {} first ({status})", worker.args);
    worker.args = "build";
    story
}
