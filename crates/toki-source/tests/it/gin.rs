//! Tests the `gin view` interface, against a script that stands in for Gin.

use std::path::Path;

use toki_model::{Code, Digest, Provider, SourceId};
use toki_source::Gin;

use crate::fixture::{Fixture, refusal};

fn name(provider: Provider, seed: &str) -> SourceId {
    SourceId { provider, digest: Digest::of(seed.as_bytes()) }
}

fn stand_in(fixture: &Fixture, versions: &str, root: &str) -> Option<Gin> {
    let env = [
        ("GIN_VERSIONS".into(), versions.into()),
        ("GIN_ROOT".into(), root.into()),
        ("GIN_FILES".into(), fixture.top.join("published").into()),
    ];
    Gin::probe(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/gin-stand-in.sh"), &env)
}

#[test]
fn only_a_gin_that_supports_our_version_is_accepted() {
    let fixture = Fixture::new();
    for (versions, fits) in [("[1]", true), ("[1,2]", true), ("[2]", false), ("nonsense", false)] {
        assert_eq!(stand_in(&fixture, versions, "").is_some(), fits, "{versions}");
    }
    assert!(Gin::probe(fixture.top.join("absent"), &[]).is_none());
}

#[test]
fn a_snapshot_arrives_under_its_own_identity_and_leaves_nothing_behind() {
    let fixture = Fixture::new();
    let published = fixture.folder("published");
    published.write(&[("src/lib.rs", "code"), ("run", "script")]);
    published.make_executable("run");
    published.link("link", "src");
    fixture.folder("published/empty");
    let id = name(Provider::Gin, "one");
    let gin = stand_in(&fixture, "[1]", &id.to_string()).unwrap();

    let placed = fixture.place(gin.tree(&id, &fixture.top.join("views")).unwrap());
    assert_eq!(placed.root.contents(), published.contents());
    assert!(placed.root.0.join("empty").is_dir());
    assert_eq!((placed.tree.placed().identity, placed.tree.placed().commit), (id, None));
    // Dropping the tree deletes the folder that Gin filled.
    drop(placed);
    assert_eq!(fixture.folder("views").contents_with_git().len(), 0);
}

#[test]
fn a_legacy_name_a_failure_and_a_wrong_root_are_refused() {
    let fixture = Fixture::new();
    let id = name(Provider::Gin, "one");
    let code = |root: &str, id| {
        refusal(stand_in(&fixture, "[1]", root).unwrap().tree(&id, &fixture.top.join("views"))).code
    };
    assert_eq!(code(&id.to_string(), id), Code::GinFailed);
    fixture.folder("published");
    assert_eq!(code(&name(Provider::Gin, "other").to_string(), id), Code::GinFailed);
    assert_eq!(code("nonsense", id), Code::GinFailed);
    for provider in [Provider::LegacyGin, Provider::Git] {
        let id = name(provider, "one");
        assert_eq!(code(&id.to_string(), id), Code::InvalidSnapshot);
    }
}
