//! Tests that a worker refuses malformed and malicious sources.

use std::fs;

use toki_model::{Code, Digest, GitSource, Mount, ObjectId};

use crate::fixture::{Fixture, GitFolder, refusal};

/// A builder of objects that Git's own checks would refuse.
struct ObjectForger {
    fixture: Fixture,
    repository: GitFolder,
    blob: ObjectId,
}

impl ObjectForger {
    fn new() -> Self {
        let fixture = Fixture::new();
        let repository = fixture.repository("forge", &[("target", "../escape")]);
        let blob = repository.git("rev-parse HEAD:target").parse().unwrap();
        fixture.send(&repository);
        Self { fixture, repository, blob }
    }

    /// Stores a tree of these modes, names and objects on the worker.
    fn tree(&self, entries: &[(&str, &str, &ObjectId)]) -> ObjectId {
        let entry = |(mode, name, object): &(&str, &str, &ObjectId)| {
            [format!("{mode} {name}\0").into(), hex::decode(object.as_str()).unwrap()].concat()
        };
        let bytes: Vec<_> = entries.iter().flat_map(entry).collect();
        let git = &self.repository;
        let id = git
            .run_with_input(&mut git.command("hash-object -w -t tree --literally --stdin"), &bytes);
        let name = git.run_with_input(
            &mut git.command("pack-objects -q .git/p"),
            format!("{id}\n").as_bytes(),
        );
        let pack = fs::read(git.0.join(format!(".git/p-{name}.pack"))).unwrap();
        let file = self.fixture.top.join("forged");
        fs::write(&file, [&b"toki-pack/v1 sha1\n"[..], &pack].concat()).unwrap();
        self.fixture.store.import(&Digest::of(&pack), &file).unwrap();
        id.parse().unwrap()
    }

    /// Returns the code with which the store refuses `source`.
    fn code(&self, source: &GitSource) -> Code {
        refusal(self.fixture.store.tree(source)).code
    }
}

#[test]
fn a_path_that_could_leave_the_workspace_or_enter_git_is_refused() {
    let forger = ObjectForger::new();
    let blob = &forger.blob;
    let folder = &forger.tree(&[("100644", "config", blob)]);
    let long = "x".repeat(256);
    for entries in [
        &[("40000", ".git", folder)][..],
        &[("40000", ".GIT", folder)],
        &[("100644", "sub/.git", blob)],
        &[("40000", "..", folder)],
        &[("40000", ".", folder)],
        &[("100644", "../../up", blob)],
        &[("100644", "/absolute", blob)],
        &[("100644", &long, blob)],
        &[("120000", "a", blob), ("40000", "a", folder)],
        &[("120000", "a", blob), ("100644", "a", blob)],
    ] {
        let source = GitSource::new(forger.tree(entries), None, true);
        assert_eq!(forger.code(&source), Code::PathUnsupported, "{entries:?}");
    }
}

#[test]
fn a_mount_or_an_overlay_cannot_lead_through_a_link_or_into_git() {
    let forger = ObjectForger::new();
    let folder = forger.tree(&[("100644", "config", &forger.blob)]);
    let linked = GitSource::new(forger.tree(&[("120000", "a", &forger.blob)]), None, true);
    let mounted = |up, path: &str, place: &str| GitSource {
        mounts: vec![Mount { up, path: path.parse().unwrap(), tree: folder.clone(), commit: None }],
        place: place.parse().unwrap(),
        ..linked.clone()
    };
    let overlaid = |name| GitSource {
        overlay: Some(forger.tree(&[("40000", name, &folder)])),
        ..linked.clone()
    };
    for source in [
        mounted(0, "a", ""),
        mounted(0, "a/b", ""),
        mounted(0, "", ""),
        mounted(1, "app/a", "app"),
        mounted(1, "app/.git", "app"),
        mounted(1, "", "config"),
        mounted(2, "dep", "app"),
        overlaid("a"),
        overlaid(".git"),
    ] {
        assert_eq!(forger.code(&source), Code::PathUnsupported, "{source:?}");
    }
}

#[test]
fn a_false_claim_about_the_commit_is_refused() {
    let forger = ObjectForger::new();
    let honest = forger.fixture.source(&forger.repository);
    let other = forger.tree(&[("100644", "other", &forger.blob)]);
    for source in [
        GitSource { tree: other, ..honest.clone() },
        GitSource { commit: None, ..honest.clone() },
        GitSource { commit: Some(honest.tree.clone()), ..honest.clone() },
        GitSource { commit: Some("a".repeat(40).parse().unwrap()), ..honest.clone() },
        GitSource { commit: Some("a".repeat(64).parse().unwrap()), ..honest.clone() },
        GitSource { history: Some(forger.blob.clone()), ..honest.clone() },
    ] {
        assert_eq!(forger.code(&source), Code::SourceCorrupt, "{source:?}");
    }
}

#[test]
fn a_missing_blob_fails_the_write() {
    let forger = ObjectForger::new();
    let tree = forger.tree(&[("100644", "a", &"a".repeat(40).parse().unwrap())]);
    let tree = forger.fixture.store.tree(&GitSource::new(tree, None, true)).unwrap();
    let base = forger.fixture.folder("base");
    fs::create_dir(base.0.join(tree.root())).unwrap();
    let problem = tree.write(&base.0, &[&tree.entries().unwrap()[0]]).unwrap_err();
    assert_eq!(problem.code, Code::SourceCorrupt);
}
