//! A property test: makes random changes to a checkout, and packs each step against the one before.

use std::fs;

use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};

use crate::fixture::{Fixture, GitFolder};

const PATHS: &[&str] = &["a", "b", "a/a", "a/b", "b/a/a", "extra", "extra/a", "lib/a", "lib/b/a"];

/// One random change to the checkout.
#[derive(Clone, Debug)]
enum Step {
    Write(&'static str, u8),
    Executable(&'static str),
    Link(&'static str, &'static str),
    Remove(&'static str),
    Git(&'static str, &'static str),
}

fn step() -> impl Strategy<Value = Step> {
    let path = || select(PATHS);
    let git = select(&["add --all", "commit -a --allow-empty -m step", "reset --quiet"][..]);
    prop_oneof![
        3 => (path(), 0..3u8).prop_map(|(path, text)| Step::Write(path, text)),
        1 => path().prop_map(Step::Executable),
        1 => (path(), path()).prop_map(|(path, target)| Step::Link(path, target)),
        1 => path().prop_map(Step::Remove),
        2 => (select(&["", "lib"][..]), git).prop_map(|(folder, words)| Step::Git(folder, words)),
    ]
}

/// Removes whatever is at `path`, and makes sure that its ancestors are real folders.
fn clear(app: &GitFolder, path: &str) {
    for (end, _) in path.match_indices('/') {
        _ = fs::remove_file(app.0.join(&path[..end]));
    }
    let path = app.0.join(path);
    _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
    fs::create_dir_all(path.parent().unwrap()).unwrap();
}

fn apply(app: &GitFolder, step: &Step) {
    if let Step::Write(path, _)
    | Step::Executable(path)
    | Step::Link(path, _)
    | Step::Remove(path) = step
    {
        clear(app, path);
    }
    match *step {
        Step::Write(path, text) => app.write(&[(path, &text.to_string())]),
        Step::Executable(path) => {
            app.write(&[(path, "0")]);
            app.make_executable(path);
        }
        Step::Link(path, target) => app.link(path, target),
        Step::Remove(_) => {}
        // Git refuses some of these when a file and a folder conflict, which is harmless here.
        Step::Git(folder, words) => drop(app.below(folder).command(words).output().unwrap()),
    }
}

proptest! {
    #![proptest_config(Config {
        cases: std::env::var("TOKI_SOURCE_HISTORIES").map_or(4, |cases| cases.parse().unwrap()),
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 60,
        ..Config::default()
    })]

    #[test]
    fn a_chain_of_packs_always_gives_the_clients_tree(steps in vec(step(), 1..24)) {
        let mut fixture = Fixture::new();
        fixture.options.include = vec!["extra".into()];
        fixture.repository("lib", &[("a", "0")]);
        let app = fixture.repository("app", &[(".gitignore", "extra")]);
        app.add_submodule("../lib", "lib");
        let mut bases = Vec::new();
        for step in &steps {
            apply(&app, step);
            let snapshot = fixture.snapshot(&app);
            fixture.import(&snapshot.pack(&bases).unwrap());
            let placed = fixture.place(fixture.store.tree(snapshot.source()).unwrap());
            prop_assert_eq!(placed.root.contents(), app.contents());
            let dirty = !placed.root.git("status --porcelain").is_empty();
            prop_assert_eq!(dirty, snapshot.source().uncommitted);
            bases = vec![snapshot.source().clone()];
        }
    }
}
