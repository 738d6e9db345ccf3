//! Tests what a snapshot of an ordinary working tree holds, and that taking it changes nothing.

use std::{fs, thread};

use toki_model::Code;
use toki_source::Checkout;

use crate::fixture::{Fixture, listed, long_ago};

#[test]
fn the_worker_sees_exactly_the_clients_tree() {
    let fixture = Fixture::new();
    let app = fixture.repository("app", &[("gone.bin", "\0\u{1}"), ("a.rs", "old"), ("swap", "")]);
    let commit = app.commit(&[("src/target/mod.rs", "kept"), (".cargo/config.toml", "[build]")]);
    app.remove("gone.bin");
    app.remove("swap");
    app.write(&[("a.rs", "new"), ("untracked.rs", "here"), ("swap/inner", "a folder now")]);

    let placed = fixture.send(&app);
    assert_eq!(placed.root.contents(), app.contents());
    assert_eq!(placed.root.git("rev-parse HEAD"), commit);
    assert_eq!(placed.root.git("rev-parse --abbrev-ref HEAD"), "HEAD");
    assert_eq!(
        placed.root.git("status --porcelain --no-renames"),
        "M  a.rs\nD  gone.bin\nD  swap\nA  swap/inner\nA  untracked.rs"
    );
    assert!(placed.tree.placed().uncommitted);
}

#[test]
fn a_clean_checkout_has_its_commits_identity_whichever_commit_holds_the_tree() {
    let fixture = Fixture::new();
    let app = fixture.repository("app", &[("a", "1")]);
    let first = fixture.source(&app);
    assert_eq!(&first, fixture.snapshot_head(&app).unwrap().source());
    assert!(!first.uncommitted);

    app.commit(&[]);
    let second = fixture.source(&app);
    assert_eq!(first.identity(), second.identity());
    assert_ne!(first.objects_key(), second.objects_key());
}

#[test]
fn a_commit_is_sent_without_later_work() {
    let mut fixture = Fixture::new();
    fixture.options.include = vec!["ignored".into()];
    let app = fixture.repository("app", &[("a", "first"), (".gitignore", "ignored")]);
    let (commit, expected) = (app.git("rev-parse HEAD"), app.contents());
    app.commit(&[("a", "second")]);
    app.write(&[("b", "untracked"), ("ignored", "")]);
    let snapshot = app.checkout().commit(&commit.to_uppercase(), &fixture.options).unwrap();
    assert_eq!(fixture.send_snapshot(&snapshot).root.contents(), expected);
}

#[test]
fn only_the_full_name_of_a_commit_is_accepted() {
    let fixture = Fixture::new();
    let app = fixture.repository("app", &[("a", "1")]);
    app.git("tag -a v1 -m v1");
    let code = |name: &str| app.checkout().commit(name, &fixture.options).unwrap_err().code;
    for name in ["HEAD", "main", "v1", "", &app.git("rev-parse --short HEAD"), &"a".repeat(64)] {
        assert_eq!(code(name), Code::InvalidCommit, "{name}");
    }
    for name in ["a".repeat(40), app.git("rev-parse v1"), app.git("rev-parse HEAD^{tree}")] {
        assert_eq!(code(&name), Code::UnknownCommit, "{name}");
    }
}

#[test]
fn a_checkout_records_the_folder_that_it_was_discovered_from() {
    let fixture = Fixture::new();
    let app = fixture.repository("app", &[("rust/crates/a/lib.rs", "")]);
    let checkout = app.below("rust/crates").checkout();
    assert_eq!((checkout.root(), checkout.directory().as_str()), (&*app.0, "rust/crates"));
    // The temporary folder may itself lie in a checkout, but a Git folder is never part of one.
    assert_eq!(Checkout::discover(&app.0.join(".git")).unwrap_err().code, Code::NotARepository);
}

#[test]
fn a_snapshot_changes_nothing_in_the_repository() {
    let mut fixture = Fixture::new();
    fixture.options.history = true;
    let app =
        fixture.repository("app", &[("a", "1"), ("b", "2"), ("c", "3"), (".gitignore", "*.lock")]);
    app.write(&[("a", "stashed")]);
    app.git("stash");
    app.write(&[("a", "staged")]);
    app.git("add a");
    app.git("config core.splitIndex true");
    app.git("config core.untrackedCache true");
    app.git("update-index --split-index --assume-unchanged b");
    app.write(&[("a", "edited"), ("b", "hidden"), ("Cargo.toml", ""), ("Cargo.lock", "")]);
    app.write(&[(".git/hooks/post-index-change", "#!/bin/sh\necho ran > hook-ran\n")]);
    #[cfg(unix)]
    app.make_executable(".git/hooks/post-index-change");
    let state = || (app.contents_with_git(), app.modified(".git/index"), app.modified("a"));

    let before = state();
    let snapshot = fixture.snapshot(&app);
    snapshot.files().unwrap();
    fixture.snapshot_head(&app).unwrap().pack(&[]).unwrap();
    app.checkout().object_of(&"b".parse().unwrap()).unwrap();
    assert_eq!(fixture.send_snapshot(&snapshot).root.contents(), app.contents());
    assert_eq!(state(), before);
}

#[test]
fn an_edit_that_keeps_the_size_and_time_of_a_just_staged_file_is_seen() {
    let fixture = Fixture::new();
    let app = fixture.repository("app", &[("a", "pass")]);
    let staged = app.modified("a");
    app.set_modified(".git/index", staged);
    app.write(&[("a", "fail")]);
    app.set_modified("a", staged);
    assert_eq!(fixture.send(&app).root.read("a"), "fail");
    app.write(&[("a", "oops")]);
    app.set_modified("a", long_ago());
    assert_eq!(fixture.send(&app).root.read("a"), "oops");
}

#[cfg(unix)]
#[test]
fn an_edit_that_restores_an_old_time_in_the_second_of_staging_is_seen() {
    let fixture = Fixture::new();
    let app = fixture.repository("app", &[]);
    let edit = |text| {
        app.write(&[("a", text)]);
        app.set_modified("a", long_ago());
    };
    edit("pass");
    app.git("add a");
    edit("fail");
    assert_eq!(fixture.send(&app).root.read("a"), "fail");
    let object = app.checkout().object_of(&"a".parse().unwrap()).unwrap();
    assert_eq!(object.unwrap().as_str(), app.git("hash-object a"));
}

#[test]
fn flags_in_the_index_hide_no_edit() {
    let fixture = Fixture::new();
    let app = fixture.repository("app", &[("assumed", "1"), ("skipped", "1"), ("deleted", "1")]);
    app.git("update-index --assume-unchanged assumed deleted");
    app.git("update-index --skip-worktree skipped");
    app.write(&[("assumed", "edited"), ("skipped", "edited"), ("intended", "new")]);
    app.git("add --intent-to-add intended");
    app.remove("deleted");
    assert_eq!(fixture.send(&app).root.contents(), app.contents());
}

#[test]
fn ignored_files_are_sent_only_as_a_lock_file_or_by_include() {
    let mut fixture = Fixture::new();
    let ignore = "Cargo.lock\ntarget/\nassets/\n*.env\n";
    let app = fixture.repository("app", &[(".gitignore", ignore), ("rust/Cargo.toml", "")]);
    let clean = fixture.source(&app);
    app.write(&[("rust/Cargo.lock", "a\r\n"), ("target/Cargo.lock", ""), ("target/a.env", "")]);
    app.write(&[("assets/deep/x.bin", "x"), ("test.env", "y")]);
    fixture.options.include = ["assets/", "*.env", "absent", "rust/**"].map(String::from).into();

    let snapshot = fixture.snapshot(&app);
    assert_eq!(
        listed(&snapshot),
        [".gitignore", "+assets/deep/x.bin", "+rust/Cargo.lock", "rust/Cargo.toml", "+test.env"]
    );
    assert_ne!(snapshot.source().identity(), clean.identity());
    let placed = fixture.send_snapshot(&snapshot);
    assert_eq!(placed.root.read("rust/Cargo.lock"), "a\r\n");
    assert_eq!(placed.root.git("status --porcelain"), "");

    for pattern in ["../secret", "", "a[b"] {
        fixture.options.include = vec![pattern.into()];
        assert_eq!(fixture.try_snapshot(&app).unwrap_err().code, Code::InvalidConfiguration);
    }
}

#[test]
fn a_source_past_a_limit_is_refused_and_its_largest_folder_named() {
    let mut fixture = Fixture::new();
    let app = fixture.repository("app", &[("a", "1"), ("data/1", "12345"), ("data/2", "12345")]);
    for (files, bytes, fits) in [(3, 11, true), (2, 11, false), (3, 10, false)] {
        (fixture.options.max_files, fixture.options.max_bytes) = (files, bytes);
        for result in [fixture.try_snapshot(&app), fixture.snapshot_head(&app)] {
            assert_eq!(result.is_ok(), fits);
            if let Err(problem) = result {
                assert_eq!(problem.code, Code::SourceTooLarge);
                assert!(problem.message.contains("data/"), "{problem}");
            }
        }
    }
}

#[test]
fn the_object_of_a_file_is_the_one_that_the_worker_got() {
    let fixture = Fixture::new();
    let app = fixture.repository("app", &[("old.txt", "crlf\r\n"), (".gitignore", "Cargo.lock")]);
    app.write(&[(".gitattributes", "* text=auto"), ("new.txt", "a\r\n"), ("old.txt", "b\r\n")]);
    app.write(&[("deep/Cargo.toml", ""), ("deep/Cargo.lock", "c\r\n")]);
    #[cfg(unix)]
    app.link("link", "new.txt");
    let object = |path: &str| app.checkout().object_of(&path.parse().unwrap()).unwrap();

    let tree = fixture.send(&app).tree;
    let entries = tree.entries().unwrap();
    for entry in &entries {
        let path = entry.path.strip_prefix(tree.root()).unwrap().to_str().unwrap();
        assert_eq!(object(&path.replace('\\', "/")), entry.object, "{path}");
    }
    let verbatim = app.git("hash-object --no-filters new.txt").parse().unwrap();
    let holds = || app.checkout().holds(&"new.txt".parse().unwrap(), Some(&verbatim)).unwrap();
    assert!(holds());
    app.write(&[("new.txt", "edited")]);
    assert!(!holds());
    assert!(entries.iter().all(|entry| entry.object != object("new.txt")));
    assert_eq!(object("absent/file"), None);
}

#[test]
fn simultaneous_snapshots_share_an_object_cache_and_a_store() {
    let fixture = Fixture::new();
    let app = fixture.repository("app", &[("a", "1")]);
    app.write(&[("b", "2")]);
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert_eq!(fixture.send(&app).root.contents(), app.contents()));
        }
    });
}

#[test]
fn a_damaged_object_cache_is_replaced() {
    let fixture = Fixture::new();
    let app = fixture.repository("app", &[("a", "1")]);
    app.write(&[("b", "2")]);
    // The first snapshot creates the object cache.
    drop(fixture.snapshot(&app));
    let cache = fixture.folder("scratch");
    for path in
        cache.contents_with_git().keys().filter(|path| path.iter().any(|it| it == "objects"))
    {
        fs::remove_file(cache.0.join(path)).unwrap();
        fs::write(cache.0.join(path), "").unwrap();
    }
    assert!(fixture.try_snapshot(&app).and_then(|snapshot| snapshot.pack(&[])).is_err());
    assert_eq!(fixture.send(&app).root.contents(), app.contents());
}
