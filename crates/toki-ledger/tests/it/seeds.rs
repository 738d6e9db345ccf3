//! The index of seeds: which is nearest, and which stay.

use std::time::Duration;

use toki_blob::ObjectName;
use toki_ledger::{BlobAddress, Budget, ObjectInventory};
use toki_model::{Code, Digest};
use toki_wire::{NewSeed, SeedQuery};

use crate::fixture::*;

on_both!(
    the_nearest_seed_has_the_key_and_then_the_command_and_the_source,
    the_most_recently_used_seeds_that_fit_stay_with_their_shared_packs,
    a_seed_goes_with_any_of_its_blobs,
    an_abandoned_seed_frees_its_own_blobs_and_spares_the_packs_of_others,
    a_restore_forgets_the_seeds_whose_objects_are_missing,
);

const HOUR: Duration = Duration::from_secs(60 * 60);
const BLOB_BYTES: u64 = 100;

fn digest(name: &str) -> Digest {
    Digest::of(name.as_bytes())
}

fn object(name: &str) -> ObjectName {
    ObjectName { digest: digest(name), ledger_id: 1, serial: 1 }
}

fn label(command: &str, source: &str) -> SeedQuery {
    let (key, command, source) = (digest("key"), digest(command), digest(source));
    SeedQuery { project: "shop".parse().unwrap(), key, command, source, commit: None }
}

fn new_seed(name: &str, label: SeedQuery) -> NewSeed {
    NewSeed { id: digest(name), label, packs: vec![digest("pack")], build_ms: 60_000 }
}

/// Publishes a seed of a manifest, `name`, and a pack that all share. Returns the objects to delete.
fn publish(f: &Fixture, name: &str, label: SeedQuery) -> Vec<ObjectName> {
    f.skip(TICK);
    for blob in [name, "pack"] {
        f.ledger.record_seed_blob(&object(blob), BLOB_BYTES).unwrap();
    }
    f.ledger.publish_seed(&new_seed(name, label)).unwrap()
}

fn nearest(f: &Fixture, wanted: &SeedQuery) -> Option<Digest> {
    f.ledger.nearest_seed(wanted).unwrap().map(|seed| seed.id)
}

fn the_nearest_seed_has_the_key_and_then_the_command_and_the_source(f: &Fixture) {
    publish(f, "first", label("test", "a"));
    publish(f, "second", label("test", "b"));
    publish(f, "checked", label("check", "c"));
    assert_eq!(nearest(f, &label("test", "a")), Some(digest("first")));
    assert_eq!(nearest(f, &label("test", "c")), Some(digest("second")));
    assert_eq!(nearest(f, &label("doc", "d")), Some(digest("checked")));
    assert_eq!(nearest(f, &SeedQuery { key: digest("other"), ..label("test", "a") }), None);
    let project = "other".parse().unwrap();
    assert_eq!(nearest(f, &SeedQuery { project, ..label("test", "a") }), None);
    assert_eq!(publish(f, "again", label("test", "a")), [object("first")]);
    assert!(!matches!(f.ledger.locate_blob(&digest("pack")).unwrap(), BlobAddress::Object(_)));
}

fn the_most_recently_used_seeds_that_fit_stay_with_their_shared_packs(f: &Fixture) {
    for name in ["a", "b", "c"] {
        assert_eq!(publish(f, name, label("test", name)), []);
    }
    assert_eq!(publish(f, "d", label("test", "d")), [object("a")]);
    f.ledger.record_seed_blob(&object("abandoned"), BLOB_BYTES).unwrap();
    let collect =
        |age, bytes, dry_run| f.ledger.collect_seeds(Budget { age, bytes }, dry_run).unwrap();
    assert_eq!(collect(HOUR, u64::MAX, false).1, []);
    f.skip(HOUR);
    nearest(f, &label("test", "b"));

    let (planned, objects) = collect(HOUR * 2, 2 * BLOB_BYTES, true);
    assert_eq!((planned.kept.count, planned.deleted.count, objects.len()), (1, 2, 0));
    let (usage, objects) = collect(HOUR * 2, 2 * BLOB_BYTES, false);
    assert_eq!((usage, objects.len()), (planned, 3));
    assert_eq!(nearest(f, &label("test", "d")), Some(digest("b")));
    f.skip(HOUR);
    assert_eq!(collect(HOUR, u64::MAX, false).1.len(), 2);
    assert_eq!(nearest(f, &label("test", "b")), None);
}

fn a_seed_goes_with_any_of_its_blobs(f: &Fixture) {
    assert_eq!(code(f.ledger.publish_seed(&new_seed("a", label("test", "a")))), Code::NotFound);
    publish(f, "a", label("test", "a"));
    publish(f, "b", label("test", "b"));
    assert_eq!(f.ledger.discard_seed_blob(&digest("pack")).unwrap().len(), 3);
    assert_eq!(nearest(f, &label("test", "a")), None);

    publish(f, "c", label("test", "c"));
    assert_eq!(f.ledger.drop_seeds(Some(&"other".parse().unwrap())).unwrap().0, 0);
    assert_eq!(f.ledger.drop_seeds(None).unwrap().0, 1);
    assert_eq!(f.ledger.locate_seed_blob(&digest("pack")).unwrap(), None);
}

fn an_abandoned_seed_frees_its_own_blobs_and_spares_the_packs_of_others(f: &Fixture) {
    publish(f, "live", label("test", "a"));
    for blob in ["pack", "own"] {
        f.ledger.record_seed_blob(&object(blob), BLOB_BYTES).unwrap();
    }
    let abandoned = ["pack", "own", "never stored"].map(digest);
    assert_eq!(f.ledger.abandon_seed_blobs(&abandoned).unwrap(), [object("own")]);
    assert_eq!(nearest(f, &label("test", "a")), Some(digest("live")));
    assert_eq!(f.ledger.locate_seed_blob(&digest("pack")).unwrap(), Some(object("pack")));
    assert_eq!(f.ledger.locate_seed_blob(&digest("own")).unwrap(), None);
}

fn a_restore_forgets_the_seeds_whose_objects_are_missing(f: &Fixture) {
    publish(f, "kept", label("test", "a"));
    publish(f, "lost", label("test", "b"));
    let mut inventory = ObjectInventory::new();
    for name in ["kept", "pack"] {
        inventory.entry(digest(name)).or_default().push(object(name));
    }
    assert_eq!(f.ledger.restore_in_place(&inventory).unwrap().missing_blobs, 0);
    assert_eq!(nearest(f, &label("test", "b")), Some(digest("kept")));
}
