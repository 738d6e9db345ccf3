//! Tests submodules, and folders outside the repository.

use std::path::Path;

use toki_model::Code;

use crate::fixture::{Fixture, GitFolder, listed};

/// Creates the repository `app`, with the submodule `vendor/lib`, which has the submodule `deep`.
pub(crate) fn with_nested_submodules(fixture: &Fixture) -> GitFolder {
    fixture.repository("deep", &[("deep.rs", "deep")]);
    fixture.repository("lib", &[("lib.rs", "lib")]).add_submodule("../deep", "deep");
    let app = fixture.repository("app", &[("app.rs", "app")]);
    app.add_submodule("../lib", "vendor/lib");
    app.git("submodule update --init --recursive");
    app
}

#[test]
fn nested_submodules_arrive_as_repositories_of_their_own() {
    let fixture = Fixture::new();
    let app = with_nested_submodules(&fixture);
    assert_eq!(fixture.snapshot_head(&app).unwrap().source(), &fixture.source(&app));

    let placed = fixture.send(&app);
    assert_eq!(placed.root.contents(), app.contents());
    assert_eq!(placed.root.git("status --porcelain"), "");
    let head = |root: &GitFolder| root.below("vendor/lib/deep").git("rev-parse HEAD");
    assert_eq!(head(&placed.root), head(&app));
    assert_eq!(placed.tree.metadata_paths().len(), 3);
}

#[test]
fn an_edit_in_a_nested_submodule_arrives_and_changes_the_identity() {
    let fixture = Fixture::new();
    let app = with_nested_submodules(&fixture);
    let clean = fixture.source(&app);
    app.write(&[("vendor/lib/deep/deep.rs", "edited"), ("vendor/lib/new.rs", "untracked")]);
    let before = app.contents_with_git();

    let snapshot = fixture.snapshot(&app);
    assert_ne!(snapshot.source().identity(), clean.identity());
    assert!(snapshot.source().uncommitted);
    assert_eq!(fixture.send_snapshot(&snapshot).root.contents(), app.contents());
    assert_eq!(fixture.snapshot_head(&app).unwrap().source(), &clean);
    assert_eq!(app.contents_with_git(), before);
    let object = app.checkout().object_of(&"vendor/lib/new.rs".parse().unwrap()).unwrap();
    assert_eq!(object.unwrap().as_str(), app.git("hash-object vendor/lib/new.rs"));
}

#[test]
fn a_submodule_that_is_not_checked_out_is_sent_as_its_folders_contents() {
    let fixture = Fixture::new();
    let clone = fixture.clone("", &with_nested_submodules(&fixture), "clone");
    assert_eq!(fixture.snapshot_head(&clone).unwrap().source(), &fixture.source(&clone));
    assert_eq!(fixture.send(&clone).root.0.join("vendor/lib").read_dir().unwrap().count(), 0);

    clone.write(&[("vendor/lib/lib.rs", "copied in")]);
    assert_eq!(fixture.send(&clone).root.contents(), clone.contents());
}

#[test]
fn an_old_commit_brings_a_submodule_that_has_since_been_removed() {
    let fixture = Fixture::new();
    let app = with_nested_submodules(&fixture);
    let (old, expected) = (app.git("rev-parse HEAD"), app.contents());
    app.git("rm vendor/lib");
    app.commit(&[]);
    let snapshot = app.checkout().commit(&old, &fixture.options).unwrap();
    assert_eq!(fixture.send_snapshot(&snapshot).root.contents(), expected);
}

#[test]
fn a_submodules_missing_commit_is_refused_by_name() {
    let fixture = Fixture::new();
    let app = with_nested_submodules(&fixture);
    app.git(&format!("update-index --cacheinfo 160000,{},vendor/lib", "a".repeat(40)));
    app.git("commit -m moved");
    let problem = fixture.snapshot_head(&app).unwrap_err();
    assert_eq!(problem.code, Code::SourceUnavailable);
    assert!(problem.message.contains("vendor/lib"), "{problem}");
}

#[test]
fn outside_folders_arrive_where_their_relative_paths_lead() {
    let mut fixture = Fixture::new();
    let app = fixture.repository("work/app", &[("a", "1")]);
    let plain = fixture.folder("work/checkout");
    plain.write(&[("lib.rs", "crlf\r\n"), (".gitattributes", "* text"), ("src/target/mod.rs", "")]);
    plain.write(&[("target/CACHEDIR.TAG", ""), ("target/debug/big", "")]);
    let other = fixture.repository("other", &[("dep/tracked.log", ""), ("not-needed", "")]);
    other.write(&[(".gitignore", "*.log"), ("dep/ignored.log", ""), ("dep/new.rs", "new")]);
    fixture.options.outside = vec![plain.0.clone(), other.0.join("dep"), plain.0.join("src")];

    let snapshot = fixture.snapshot(&app);
    assert_eq!(
        listed(&snapshot),
        [
            "+../../other/dep/new.rs",
            "+../../other/dep/tracked.log",
            "+../checkout/.gitattributes",
            "+../checkout/lib.rs",
            "+../checkout/src/target/mod.rs",
            "a",
        ]
    );
    let placed = fixture.send_snapshot(&snapshot);
    assert_eq!(placed.root.read("../checkout/lib.rs"), "crlf\r\n");
    assert_eq!(placed.root.read("../../other/dep/new.rs"), "new");

    app.git("worktree add ../linked");
    assert_eq!(&fixture.source(&fixture.folder("work/linked")), snapshot.source());
    plain.write(&[("lib.rs", "CRLF\r\n")]);
    assert_ne!(fixture.source(&app).identity(), snapshot.source().identity());

    fixture.options.outside = vec![fixture.top.join("missing")];
    assert_eq!(fixture.try_snapshot(&app).unwrap_err().code, Code::SourceUnavailable);
}

#[test]
fn a_repository_inside_a_larger_workspace_keeps_its_name() {
    let mut fixture = Fixture::new();
    let app = fixture.repository("work/app", &[("a", "1")]);
    let work = fixture.folder("work");
    work.write(&[("Cargo.toml", "[workspace]"), ("sibling/lib.rs", "")]);
    fixture.options.outside = vec![work.0.clone()];
    let placed = fixture.send(&app);
    assert!(placed.tree.root().ends_with(Path::new("work/app")));
    assert_eq!(placed.root.below("..").contents(), work.contents());
}

#[cfg(unix)]
#[test]
fn files_that_are_cached_from_the_last_snapshot_arrive_as_they_are() {
    let mut fixture = Fixture::new();
    let app = fixture.repository("app", &[]);
    // Only files that have been unchanged for a while are cached, so this uses the crate's own.
    let old_files = GitFolder(dunce::canonicalize(env!("CARGO_MANIFEST_DIR")).unwrap().join("src"));
    fixture.options.outside = vec![old_files.0.clone()];
    let first = fixture.source(&app);
    let second = fixture.snapshot(&app);
    assert_eq!(second.source(), &first);
    let mount = &first.mounts[0];
    let path = "../".repeat(mount.up.into()) + mount.path.as_str();
    assert_eq!(fixture.send_snapshot(&second).root.below(&path).contents(), old_files.contents());
}
