//! Tests that the stat cache and layout updates give the same results as doing the work in full.

use std::{fs, os::unix::fs::MetadataExt};

use walkdir::WalkDir;

use crate::fixture::{Fixture, GitFolder, listed, long_ago};

/// Returns the tree that `git add -A` records, using an index whose stat data is reset.
fn recorded_by_git(fixture: &Fixture, app: &GitFolder) -> String {
    let index = fixture.top.join("index");
    let git = |words, input: &str| {
        app.run_with_input(app.command(words).env("GIT_INDEX_FILE", &index), input.as_bytes())
    };
    fs::copy(app.0.join(".git/index"), &index).unwrap();
    git("update-index --index-info", &(app.git("ls-files --stage -- :!bulk") + "\n"));
    git("-c core.excludesFile=../rules add --all", "");
    git("write-tree", "")
}

/// Returns the inode and change time of the stat cache's file. Rebuilding the cache changes them.
fn stat_cache_version(fixture: &Fixture) -> Option<(u64, i64)> {
    let mut files = WalkDir::new(&fixture.options.cache_folder).into_iter().flatten();
    let file = files.find(|file| file.path().extension().is_some_and(|it| it == "census"))?;
    file.metadata().ok().map(|status| (status.ino(), status.ctime_nsec()))
}

#[test]
fn edits_hit_the_stat_cache_and_every_other_change_takes_a_full_snapshot() {
    let fixture = Fixture::new();
    let app = fixture.repository("app", &[("dos.txt", "a\r\n"), ("run.sh", ""), ("a/b/c.rs", "1")]);
    for n in 0..140 {
        app.write(&[(&format!("bulk/{}/{n:0>240}", n % 130), "")]);
    }
    app.link("link", "run.sh");
    app.write(&[
        (".gitignore", "*.log\nmade/\n"),
        (".gitattributes", "*.txt text=auto\n*.id ident\n"),
    ]);
    app.write(&[("logs/a.log", ""), ("cache/.gitignore", "*\n"), ("cache/kept", ""), ("x.id", "")]);
    fs::create_dir_all(app.0.join("empty/deeper")).unwrap();
    app.write(&[("made/kept.rs", "")]);
    app.git("add -f made");
    app.commit(&[("gone.rs", ""), ("a/d.rs", "")]);

    let replace = |path: &str| {
        app.write(&[("new.log", "replaced")]);
        fs::rename(app.0.join("new.log"), app.0.join(path)).unwrap();
    };
    let backdate = |text| {
        app.write(&[("a/b/c.rs", text)]);
        app.set_modified("a/b/c.rs", long_ago());
    };
    let changes: [(&str, bool, &dyn Fn()); _] = [
        ("nothing", true, &|| ()),
        ("an edit", true, &|| backdate("2")),
        ("an edit that keeps the size and time", true, &|| backdate("3")),
        ("the same edit again", true, &|| backdate("3")),
        ("an earlier edit", true, &|| backdate("2")),
        ("a file saved by renaming", true, &|| replace("a/d.rs")),
        ("an edit under an attribute", true, &|| app.write(&[("x.id", "$Id: old $")])),
        ("an edit to an ignored file", true, &|| app.write(&[("logs/a.log", "more")])),
        ("carriage returns", false, &|| app.write(&[("dos.txt", "b\r\n")])),
        ("no more of them", true, &|| app.write(&[("dos.txt", "b\n")])),
        ("a file in an empty folder", false, &|| app.write(&[("empty/deeper/new.rs", "")])),
        ("a file among ignored ones", false, &|| app.write(&[("logs/new.rs", "")])),
        ("a rename", false, &|| fs::rename(app.0.join("gone.rs"), app.0.join("here.rs")).unwrap()),
        ("a mode", false, &|| app.make_executable("run.sh")),
        ("an ignored file that is added", false, &|| _ = app.git("add -f logs/a.log")),
        ("an ignored folder's last file", false, &|| app.remove("made/kept.rs")),
        ("its return", false, &|| app.write(&[("made/kept.rs", "again")])),
        ("a private rule", false, &|| app.write(&[(".git/info/exclude", "here.rs\n")])),
        ("a setting", false, &|| _ = app.git("config core.excludesFile ../rules")),
        ("the file that it names", false, &|| app.write(&[("../rules", "new.rs\n")])),
        ("a rule that ignores itself", false, &|| app.write(&[("cache/.gitignore", ".*\n")])),
        ("a link", false, &|| (app.remove("link"), app.link("link", "x.id")).1),
    ];
    let mut before = None;
    for (what, is_cache_hit, change) in changes {
        // The cache is built once the files have been unchanged for long enough.
        while before == stat_cache_version(&fixture) {
            fixture.snapshot(&app);
        }
        before = stat_cache_version(&fixture);
        change();
        assert_eq!(fixture.source(&app).tree.as_str(), recorded_by_git(&fixture, &app), "{what}");
        if is_cache_hit {
            assert_eq!(stat_cache_version(&fixture), before.take(), "{what} took a full snapshot");
        }
    }
    assert_eq!(fixture.send(&app).root.read("a/d.rs"), "replaced");
}

#[test]
fn a_build_keeps_the_stat_cache_valid_and_its_folder_is_examined_on_each_hit() {
    let fixture = Fixture::new();
    let app = fixture.repository("app", &[]);
    for n in 0..40 {
        app.write(&[(&format!("{n:0>240}"), "")]);
    }
    app.commit(&[]);
    let clean = fixture.source(&app);
    let await_new_cache = || {
        let before = stat_cache_version(&fixture);
        while before == stat_cache_version(&fixture) {
            fixture.snapshot(&app);
        }
        stat_cache_version(&fixture)
    };
    let take = || {
        let snapshot = fixture.snapshot(&app);
        (*snapshot.source() == clean, snapshot.unignored_build_output().count())
    };
    app.write(&[("target/.rustc_info.json", ""), ("target/debug/app", "")]);
    let cache = await_new_cache();

    app.write(&[("target/release/app", "")]);
    assert_eq!((take(), stat_cache_version(&fixture)), ((true, 1), cache));

    app.remove("target/.rustc_info.json");
    assert!(listed(&fixture.snapshot(&app)).contains(&"target/debug/app".to_owned()));

    app.write(&[("target/.rustc_info.json", "")]);
    // Rewriting the index makes the next snapshot rebuild the cache.
    app.git("read-tree HEAD");
    await_new_cache();
    app.write(&[("target/.gitignore", "*")]);
    assert_eq!(take(), (true, 0));
}

#[test]
fn an_updated_layout_equals_one_that_is_resolved_in_full() {
    let fixture = Fixture::new();
    let files = [(".gitattributes", "*.txt eol=crlf"), ("a/b.txt", "1\n"), ("a-b", ""), ("c", "")];
    let app = fixture.repository("app", &files);
    let mut earlier = fixture.send(&app).tree.placed().identity;
    let changes: [(Option<usize>, &dyn Fn()); _] = [
        (Some(2), &|| app.write(&[("a/b.txt", "2\n"), ("a-b", "new")])),
        (Some(0), &|| _ = app.commit(&[])),
        (None, &|| app.write(&[(".gitattributes", "")])),
        (None, &|| app.make_executable("c")),
        (None, &|| app.remove("c")),
    ];
    for (edits, change) in changes {
        change();
        let (snapshot, other) = (fixture.snapshot(&app), Fixture::new());
        let (updated, resolved) =
            (fixture.send_snapshot(&snapshot), other.send_snapshot(&snapshot));
        assert_eq!(updated.tree.edits_since(earlier).map(<[_]>::len), edits);
        assert_eq!(updated.tree.entries(), resolved.tree.entries());
        assert_eq!(updated.tree.placed(), resolved.tree.placed());
        assert_eq!(updated.root.git("status --porcelain"), resolved.root.git("status --porcelain"));
        earlier = updated.tree.placed().identity;
    }
}
