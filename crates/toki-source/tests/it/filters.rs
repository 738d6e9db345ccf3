//! Tests files that Git stores through a filter.

use toki_model::Code;

use crate::fixture::{Fixture, listed};

#[cfg(unix)]
#[test]
fn a_filtered_file_arrives_as_the_user_sees_it() {
    let fixture = Fixture::new();
    let app = fixture.repository("app", &[]);
    app.git_with("config filter.shout.clean", &["tr a-z A-Z"]);
    app.git_with("config filter.shout.smudge", &["tr A-Z a-z"]);
    app.commit(&[(".gitattributes", "*.txt filter=shout"), ("a.txt", "quiet")]);
    assert_eq!(app.git("cat-file blob HEAD:a.txt"), "QUIET");

    let placed = fixture.send(&app);
    assert_eq!(placed.root.read("a.txt"), "quiet");
    assert_eq!(placed.root.git("status --porcelain"), "");
    assert_eq!(fixture.snapshot_head(&app).unwrap().source(), &fixture.source(&app));
}

#[test]
fn an_lfs_pointer_without_its_contents_is_refused_by_name() {
    let fixture = Fixture::new();
    let version = "version https://git-lfs.github.com/spec/v1";
    let pointer = format!("{version}\noid sha256:{}\nsize 5\n", "a".repeat(64));
    let app =
        fixture.repository("app", &[(".gitattributes", "*.bin filter=lfs"), ("x.bin", &pointer)]);
    for problem in
        [fixture.try_snapshot(&app).unwrap_err(), fixture.snapshot_head(&app).unwrap_err()]
    {
        assert_eq!(problem.code, Code::SourceUnavailable);
        assert!(problem.message.contains("x.bin") && problem.hint.contains("git lfs"), "{problem}");
    }
}

#[test]
#[ignore = "needs git-lfs"]
fn lfs_contents_arrive_and_are_part_of_the_identity() {
    let fixture = Fixture::new();
    let app = fixture.repository("app", &[]);
    app.use_lfs();
    app.commit(&[("data/x.bin", "first"), ("empty.bin", "")]);
    assert!(app.git("cat-file blob HEAD:data/x.bin").starts_with("version"));
    let clean = fixture.snapshot(&app);
    assert_eq!(listed(&clean), [".gitattributes", "data/x.bin", "empty.bin"]);
    assert_eq!(fixture.send_snapshot(&clean).root.git("status --porcelain"), "");

    app.write(&[("data/x.bin", "other"), ("new.bin", "untracked")]);
    let before = app.contents_with_git();
    let edited = fixture.snapshot(&app);
    assert_ne!(edited.source().identity(), clean.source().identity());
    assert_eq!(fixture.send_snapshot(&edited).root.contents(), app.contents());
    let committed = fixture.snapshot_head(&app).unwrap();
    assert_eq!(committed.source(), clean.source());
    assert_eq!(fixture.send_snapshot(&committed).root.read("data/x.bin"), "first");
    assert_eq!(app.contents_with_git(), before);
}
