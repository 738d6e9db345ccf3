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
    /// Writes a file whose contents are the number `contents`.
    Write { path: &'static str, contents: u8 },
    /// Writes an executable file.
    Executable { path: &'static str },
    /// Creates a symbolic link.
    Link { path: &'static str, target: &'static str },
    /// Removes a file, link or folder.
    Remove { path: &'static str },
    /// Runs Git in `folder`, which is the root (empty) or the submodule.
    Git { folder: &'static str, args: &'static str },
}

fn step() -> impl Strategy<Value = Step> {
    let path = || select(PATHS);
    let git = select(&["add --all", "commit -a --allow-empty -m step", "reset --quiet"][..]);
    prop_oneof![
        3 => (path(), 0..3u8).prop_map(|(path, contents)| Step::Write { path, contents }),
        1 => path().prop_map(|path| Step::Executable { path }),
        1 => (path(), path()).prop_map(|(path, target)| Step::Link { path, target }),
        1 => path().prop_map(|path| Step::Remove { path }),
        2 => (select(&["", "lib"][..]), git).prop_map(|(folder, args)| Step::Git { folder, args }),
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
    if let Step::Write { path, .. }
    | Step::Executable { path }
    | Step::Link { path, .. }
    | Step::Remove { path } = step
    {
        clear(app, path);
    }
    match *step {
        Step::Write { path, contents } => app.write(&[(path, &contents.to_string())]),
        Step::Executable { path } => {
            app.write(&[(path, "0")]);
            app.make_executable(path);
        }
        Step::Link { path, target } => app.link(path, target),
        Step::Remove { .. } => {}
        // Git refuses some of these when a file and a folder conflict, which is harmless here.
        Step::Git { folder, args } => _ = app.below(folder).command(args).output().unwrap(),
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
