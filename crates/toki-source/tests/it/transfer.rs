//! Tests that a pack holds everything that a worker lacks, and no more.

use toki_model::GitSource;
use toki_source::Snapshot;

use crate::fixture::{Fixture, PlacedTree, noise};

const BULK: usize = 20_000;

/// Sends a snapshot against these bases. Returns the base that was chosen, whether the pack was
/// larger than [`BULK`], and the workspace.
fn send(
    fixture: &Fixture,
    snapshot: &Snapshot,
    bases: &[GitSource],
) -> (Option<usize>, bool, PlacedTree) {
    let pack = snapshot.pack(bases).unwrap();
    fixture.import(&pack);
    let bulky = pack.file.as_file().metadata().unwrap().len() > BULK as u64;
    (pack.base, bulky, fixture.place(fixture.store.tree(snapshot.source()).unwrap()))
}

#[test]
fn a_pack_omits_the_objects_of_its_base_even_if_they_were_never_committed() {
    let mut fixture = Fixture::new();
    let app = fixture.repository("app", &[("tracked", &noise(1, BULK)), (".gitignore", "extra")]);
    app.write(&[("untracked", &noise(2, BULK)), ("extra", &noise(3, BULK))]);
    fixture.folder("dep").write(&[("outside", &noise(4, BULK))]);
    fixture.options.include = vec!["extra".into()];
    fixture.options.outside = vec![fixture.top.join("dep")];
    let base = fixture.source(&app);
    assert!(matches!(send(&fixture, &fixture.snapshot(&app), &[]), (None, true, _)));

    app.write(&[("small", "edit")]);
    let (taken, bulky, placed) = send(&fixture, &fixture.snapshot(&app), &[base]);
    assert_eq!((taken, bulky), (Some(0), false));
    assert_eq!(placed.root.contents(), app.contents());
}

#[test]
fn the_first_base_that_the_repository_knows_is_taken() {
    let fixture = Fixture::new();
    let stranger = fixture.source(&fixture.repository("stranger", &[("x", "")]));
    let app = fixture.repository("app", &[("tracked", &noise(1, BULK))]);
    let colleague = fixture.clone("", &app, "colleague");
    colleague.write(&[("theirs", "uncommitted")]);
    fixture.send(&colleague);

    app.commit(&[("ours", "")]);
    let snapshot = fixture.snapshot(&app);
    let bases = [stranger, fixture.source(&colleague)];
    assert_eq!(snapshot.pack(&bases[..1]).unwrap().base, None);
    let (taken, bulky, placed) = send(&fixture, &snapshot, &bases);
    assert_eq!((taken, bulky), (Some(1), false));
    assert_eq!(placed.root.git("status --porcelain"), "");
}

#[test]
fn a_pack_of_an_older_commit_has_the_objects_that_its_newer_base_lacks() {
    let fixture = Fixture::new();
    let app = fixture.repository("app", &[("a", "old")]);
    app.commit(&[("a", "new")]);
    fixture.send(&app);
    let newer = fixture.source(&app);
    app.git("checkout HEAD~");
    assert_eq!(send(&fixture, &fixture.snapshot(&app), &[newer]).2.root.read("a"), "old");
}

#[test]
fn history_and_tags_are_sent_when_asked_for_and_only_once() {
    let mut fixture = Fixture::new();
    let app = fixture.repository("app", &[("a", &noise(1, BULK))]);
    app.git("tag -a v1 -m first");
    app.commit(&[("a", "small")]);
    let (_, bulky, placed) = send(&fixture, &fixture.snapshot(&app), &[]);
    assert_eq!((bulky, placed.root.git("tag")), (false, String::new()));

    let without = fixture.source(&app);
    fixture.options.history = true;
    let (_, bulky, placed) = send(&fixture, &fixture.snapshot(&app), &[without]);
    assert!(bulky);
    assert_eq!(placed.root.git("describe --dirty"), app.git("describe --dirty"));

    let with = fixture.source(&app);
    app.commit(&[("a", "third")]);
    app.git("tag light HEAD~");
    app.write(&[("a", "dirty")]);
    let (_, bulky, placed) = send(&fixture, &fixture.snapshot(&app), &[with]);
    assert!(!bulky);
    assert_eq!(placed.root.git("describe --tags --dirty"), app.git("describe --tags --dirty"));
    placed.root.git("fsck --connectivity-only");
}

#[test]
fn a_clone_that_was_deepened_sends_the_history_that_it_gained() {
    let mut fixture = Fixture::new();
    fixture.options.history = true;
    let app = fixture.repository("app", &[("a", "1")]);
    app.commit(&[("a", "2")]);
    let clone = fixture.clone("--depth=1", &app, "clone");
    fixture.send(&clone);
    let shallow = fixture.source(&clone);
    clone.git("fetch --unshallow");
    assert_eq!(
        send(&fixture, &fixture.snapshot(&clone), &[shallow]).2.root.git("show HEAD~:a"),
        "1"
    );
}
