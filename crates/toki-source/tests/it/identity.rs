//! Tests the identities of sources and the names of projects.

use toki_model::{GitSource, Mount};

use crate::fixture::Fixture;

/// Receipts hold these identities. If one changes, that is a new scheme and needs a new name.
#[test]
fn git_v1_identities_are_frozen() {
    let tree = |digit: &str, length| digit.repeat(length).parse().unwrap();
    let plain = GitSource::new(tree("1", 40), None, true);
    let mount = |up, path: &str, digit| Mount {
        up,
        path: path.parse().unwrap(),
        tree: tree(digit, 40),
        commit: None,
    };
    let mounts = vec![mount(0, "vendor/lib", "2"), mount(2, "dep", "3")];
    for (source, digest) in [
        (plain.clone(), "37d98635aa7bef91e3d46f130559eda4dffa9891b51d54b508693f1ba5c32497"),
        (
            GitSource::new(tree("1", 64), None, true),
            "4f06a6c1dd746929ba4f41448e82efd72cb6193cb18b9b763d9503103755bb54",
        ),
        (
            GitSource { mounts: mounts.clone(), ..plain.clone() },
            "197247a58777ff1349e8b5ace97f5a0ddaadd76a83309efca31a3a64a7d0bde0",
        ),
        (
            GitSource { mounts, overlay: Some(tree("4", 40)), ..plain },
            "a8234134b226b0fccb22e792fe42f7bac1bec5da4d588a21363ce913eb90484b",
        ),
    ] {
        assert_eq!(source.identity().to_string(), format!("git/v1:{digest}"));
    }

    let fixture = Fixture::new();
    let source = fixture.source(&fixture.repository("app", &[("hello.txt", "hello\n")]));
    assert_eq!(source.tree.as_str(), "aaa96ced2d9a1c8e72c56b253a0e2fe78393feb7");
    assert_eq!(
        source.identity().digest.to_string(),
        "e0e726790c50179a38ee2731eba087948bff2b8597f0aa27c575e3b2cfeeb71e"
    );
}

#[test]
fn the_objects_key_covers_the_inputs_that_the_identity_omits() {
    let mut fixture = Fixture::new();
    let app = fixture.repository("app", &[("a", "1")]);
    let plain = fixture.source(&app);
    fixture.options.history = true;
    let with_history = fixture.source(&app);
    app.git("tag v1");
    let tagged = fixture.source(&app);
    for (one, other) in [(&plain, &with_history), (&with_history, &tagged)] {
        assert_eq!(one.identity(), other.identity());
        assert_ne!(one.objects_key(), other.objects_key());
    }
}

#[test]
fn clones_and_worktrees_agree_on_the_project() {
    let fixture = Fixture::new();
    let app = fixture.folder("app");
    app.git("init -b main");
    let project = app.checkout().project().unwrap();
    assert!(project.as_str().starts_with("app-"), "{project}");

    app.commit(&[("a", "1")]);
    app.commit(&[("a", "2")]);
    app.git("worktree add ../linked");
    let shallow = fixture.clone("--depth=1", &app, "shallow");
    let bare = fixture.clone("--bare", &app, "hub.git");
    let indirect = fixture.clone("--origin=hub", &bare, "indirect");
    let all = [&app, &fixture.folder("linked"), &shallow, &indirect];
    for folder in all {
        assert_eq!(folder.checkout().project().unwrap(), project);
    }
    assert_ne!(fixture.repository("other/app", &[]).checkout().project().unwrap(), project);

    app.git("remote add origin ../hub.git");
    let in_a_circle = app.checkout().project().unwrap();
    assert_eq!(indirect.checkout().project().unwrap(), in_a_circle);

    app.git("remote set-url origin https://me:t0ken@example.invalid/shop/app.git");
    for folder in all {
        assert_eq!(folder.checkout().project().unwrap().as_str(), "example.invalid/shop/app");
    }
}
