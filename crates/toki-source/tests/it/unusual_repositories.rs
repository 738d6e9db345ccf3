//! Tests unusual repositories: empty, shallow, sparse, mid-merge, SHA-256 and others.

use toki_model::{Code, ObjectFormat};

use crate::fixture::Fixture;

#[test]
fn a_repository_with_no_commit_arrives() {
    let fixture = Fixture::new();
    let app = fixture.folder("app");
    app.git("init");
    assert_eq!(fixture.send(&app).root.contents(), app.contents());

    app.write(&[("src/lib.rs", "")]);
    let placed = fixture.send(&app);
    assert_eq!(placed.root.contents(), app.contents());
    assert_eq!(placed.root.git("status --porcelain"), "A  src/lib.rs");
    assert_eq!(placed.tree.placed().commit, None);
}

#[test]
fn a_linked_worktree_has_its_own_head_and_edits() {
    let fixture = Fixture::new();
    fixture.repository("app", &[("a", "main")]).git("worktree add ../linked");
    let linked = fixture.folder("linked");
    let commit = linked.commit(&[("a", "branch")]);
    linked.write(&[("b", "untracked")]);
    let placed = fixture.send(&linked);
    assert_eq!(placed.root.contents(), linked.contents());
    assert_eq!(placed.root.git("rev-parse HEAD"), commit);
}

#[test]
fn a_shallow_clone_arrives_with_as_much_history_as_it_has() {
    let mut fixture = Fixture::new();
    let app = fixture.repository("app", &[("a", "1")]);
    app.commit(&[("a", "2")]);
    app.commit(&[("a", "3")]);
    let shallow = fixture.clone("--depth=2", &app, "shallow");
    assert_eq!(fixture.source(&shallow), fixture.source(&app));
    assert_eq!(fixture.send(&shallow).root.git("rev-list --count HEAD"), "1");
    fixture.options.history = true;
    assert_eq!(fixture.send(&shallow).root.git("rev-list --count HEAD"), "2");
}

#[test]
fn a_sparse_checkouts_absent_files_are_not_deletions() {
    for (clone, sparse) in [("", ""), ("", "--sparse-index"), ("--filter=blob:none", "")] {
        let fixture = Fixture::new();
        let app = fixture.repository("app", &[("in/a", "1"), ("out/b", "2"), ("out/c", "3")]);
        app.git("config uploadpack.allowFilter true");
        let part = fixture.clone(&format!("--sparse {clone}"), &app, "part");
        part.git(&format!("sparse-checkout set {sparse} in"));
        let edits = [("in/a", "edited"), ("out/b", "put back"), ("elsewhere/new", "")];
        part.write(&edits);
        let (before, committed) = (part.contents_with_git(), app.contents());
        app.write(&edits);

        assert_eq!(fixture.send(&part).root.contents(), app.contents(), "{clone} {sparse}");
        assert_eq!(
            fixture.send_snapshot(&fixture.snapshot_head(&part).unwrap()).root.contents(),
            committed
        );
        assert_eq!(part.contents_with_git(), before);
    }
}

#[test]
fn a_merge_in_progress_arrives_with_its_markers() {
    let fixture = Fixture::new();
    let app = fixture.repository("app", &[("a", "base\n"), ("b", "base\n")]);
    app.git("checkout -b side");
    app.commit(&[("a", "side\n"), ("b", "side\n")]);
    app.git("checkout main");
    app.remove("b");
    app.commit(&[("a", "main\n")]);
    assert!(!app.command("merge side").output().unwrap().status.success());

    let before = app.contents_with_git();
    let placed = fixture.send(&app);
    assert!(placed.root.read("a").starts_with("<<<<<<<"));
    assert_eq!(placed.root.contents(), app.contents());
    assert_eq!(app.contents_with_git(), before);
}

#[test]
fn a_sha256_repository_arrives_under_another_identity() {
    let mut fixture = Fixture::new();
    let old = fixture.source(&fixture.repository("old", &[("a", "1")]));
    let app = fixture.folder("app");
    app.git("init --object-format=sha256");
    let commit = app.commit(&[("a", "1")]);
    let clean = fixture.source(&app);
    assert_eq!(clean.tree.format(), ObjectFormat::Sha256);
    assert_ne!(clean.identity(), old.identity());
    assert_eq!(fixture.snapshot_head(&app).unwrap().source(), &clean);

    app.write(&[("b", "2")]);
    fixture.options.outside = vec![fixture.top.join("old")];
    let placed = fixture.send(&app);
    assert_eq!(placed.root.git("status --porcelain"), "A  b");
    assert_eq!(placed.root.git("rev-parse HEAD"), commit);
    assert_eq!(placed.root.read("../old/a"), "1");
}

#[test]
fn replaced_objects_are_sent_as_they_really_are() {
    let fixture = Fixture::new();
    let app = fixture.repository("app", &[("a", "real")]);
    let real = app.git("rev-parse HEAD");
    let other = app.commit(&[("a", "replacement")]);
    app.git_with("replace", &[&real, &other]);
    let snapshot = app.checkout().commit(&real, &fixture.options).unwrap();
    assert_eq!(fixture.send_snapshot(&snapshot).root.read("a"), "real");
}

#[test]
fn an_inner_repository_with_no_commit_is_refused_by_name() {
    let fixture = Fixture::new();
    let app = fixture.repository("app", &[]);
    fixture.folder("app/inner").git("init");
    let problem = fixture.try_snapshot(&app).unwrap_err();
    assert_eq!(problem.code, Code::SourceUnavailable);
    assert!(problem.message.contains("inner"), "{problem}");
}

#[cfg(target_os = "linux")]
#[test]
fn links_modes_and_odd_names_arrive_from_an_odd_folder() {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

    let mut fixture = Fixture::new();
    let app = fixture.repository("a: \"b\" \u{e9}", &[(".gitignore", "ignored/")]);
    fixture.options.include = vec!["ignored".into()];
    for folder in ["", "ignored/"] {
        for name in
            ["a b", "-rf", "new\nline", "tab\t\"quote\\", ":(top)*", "\u{1f980}", "aux", "A"]
        {
            app.write(&[(&format!("{folder}{name}"), name)]);
        }
        std::fs::write(app.0.join(folder).join(OsStr::from_bytes(b"\xff\xfe")), "bytes").unwrap();
        app.make_executable(&format!("{folder}A"));
        for (link, target) in [("a", "A"), ("up", ".."), ("dangling", "/no/such/file")] {
            app.link(&format!("{folder}{link}"), target);
        }
    }
    assert_eq!(fixture.send(&app).root.contents(), app.contents());
    app.commit(&[]);
    assert_eq!(fixture.send(&app).root.git("status --porcelain"), "");
}

#[test]
#[ignore = "needs jj"]
fn a_workspace_of_jj_without_git_arrives_and_belongs_to_the_same_project() {
    let fixture = Fixture::new();
    let app = fixture.repository("app", &[("a", "one"), ("gone", ""), (".gitignore", "*.log")]);
    for line in ["git init --colocate", "workspace add ../second"] {
        let mut jj = std::process::Command::new("jj");
        jj.args(line.split(' ')).current_dir(&app.0).env("JJ_CONFIG", "");
        assert!(
            jj.env("XDG_CONFIG_HOME", &fixture.top).output().unwrap().status.success(),
            "{line}"
        );
    }
    // The first workspace's index says nothing of the second.
    app.git("update-index --skip-worktree gone");
    let second = fixture.folder("second");
    std::fs::remove_file(second.0.join("gone")).unwrap();
    second.write(&[("a", "two"), ("src/b", "new"), ("run.log", "")]);
    let placed = fixture.send(&fixture.folder("second/src"));
    assert_eq!(placed.root.git("ls-files"), ".gitignore\na\nsrc/b");
    assert_eq!((placed.root.read("a"), placed.tree.placed().commit), ("two".to_owned(), None));
    assert_eq!(second.checkout().project(), app.checkout().project());
    assert_eq!(app.read("a"), "one");
}

#[test]
fn a_submodule_that_git_is_told_to_ignore_is_recorded_at_its_own_commit() {
    let fixture = Fixture::new();
    let library = fixture.repository("library", &[("a", "one")]);
    let app = fixture.repository("app", &[("b", "")]);
    app.add_submodule(&library.url(), "library");
    app.git("config --file .gitmodules submodule.library.ignore all");
    app.commit(&[]);
    fixture.folder("app/library").commit(&[("a", "two")]);
    let tree = fixture.source(&app).tree;
    app.git("add --force library");
    assert_eq!(tree.as_str(), app.git("write-tree"));
}

#[test]
#[ignore = "needs Git 2.45 or later"]
fn the_branch_of_a_repository_with_reftables_is_known() {
    let fixture = Fixture::new();
    let app = fixture.folder("app");
    app.git("init --ref-format=reftable -b topic");
    assert_eq!(app.checkout().branch(), "topic".parse().ok());
}

#[test]
fn files_that_are_saved_by_renaming_meanwhile_do_not_fail_a_snapshot() {
    let fixture = Fixture::new();
    let app = fixture.repository("app", &[("a", "")]);
    std::thread::scope(|scope| {
        let snapshots =
            scope.spawn(|| (0..10).try_for_each(|_| fixture.try_snapshot(&app).map(drop)));
        while !snapshots.is_finished() {
            app.write(&[(".a.tmp", "saved")]);
            app.git("rev-parse HEAD");
            std::fs::rename(app.0.join(".a.tmp"), app.0.join("a")).unwrap();
            app.git("rev-parse HEAD");
        }
        assert_eq!(snapshots.join().unwrap(), Ok(()));
    });
}

#[test]
#[cfg(unix)]
fn a_large_untracked_file_is_read_once_and_again_when_it_or_its_conversion_changes() {
    let fixture = Fixture::new();
    let app = fixture.repository("app", &[("a", "")]);
    // Git renews the time of a loose object whenever it hashes the same bytes again.
    let is_read = || {
        let (tree, blob) = (fixture.source(&app).tree, app.git("hash-object large"));
        let files = walkdir::WalkDir::new(&fixture.top).into_iter().flatten();
        let object = files.map(|it| it.into_path()).find(|it| it.ends_with(&blob[2..])).unwrap();
        let object = std::fs::File::open(object).unwrap();
        let (old, time) = (std::time::UNIX_EPOCH, object.metadata().unwrap().modified().unwrap());
        object.set_modified(old).unwrap();
        (time != old, tree)
    };
    let mut trees = Vec::new();
    let [a, b] = ["a\r\n", "b\r\n"].map(|line| line.repeat(2 << 20));
    for edit in [("large", a.as_str()), ("large", &b), (".git/info/attributes", "large text")] {
        app.write(&[edit]);
        let (was_read, tree) = is_read();
        assert!(was_read && !trees.contains(&tree));
        // It counts as unchanged once its times could show another edit.
        assert!((0..2000).any(|_| is_read() == (false, tree.clone())));
        trees.push(tree);
    }
}
