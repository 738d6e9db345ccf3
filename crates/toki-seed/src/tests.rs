//! Packs real folders, and unpacks both those and invalid manifests.

#![cfg(unix)]

use std::{
    collections::HashMap,
    fs,
    os::unix::fs::{MetadataExt, symlink},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use tempfile::tempdir;
use toki_model::{Code, Digest, Result};

use crate::{
    Manifest, Unpacker,
    manifest::{CHUNK_BYTES, Entry, EntryKind, PACK_BYTES},
    os, pack,
};

/// Packs by digest.
type Store = HashMap<Digest, Vec<u8>>;

fn scope() -> Digest {
    Digest::of(b"shop")
}

fn noise(seed: &str, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().update(seed.as_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}

fn write(path: PathBuf, bytes: &[u8], seconds: u64) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, bytes).unwrap();
    os::set_modified(&path, SystemTime::UNIX_EPOCH + Duration::new(seconds, 123_456_789)).unwrap();
}

/// Packs the folder into `store`, and also returns the number of bytes that were stored.
fn pack_into(store: &mut Store, folder: &Path, base: Option<&Manifest>) -> (Manifest, usize) {
    let mut stored = 0;
    let manifest = pack(folder, scope(), base, &mut |digest, bytes| {
        stored += bytes.len();
        store.insert(digest, bytes);
        Ok(())
    });
    (manifest.unwrap(), stored)
}

/// Encodes and decodes the manifest, and unpacks it with its packs in reverse order.
fn unpack(manifest: &Manifest, store: &Store, into: &Path) -> Result<()> {
    let bytes = manifest.encode()?;
    let manifest = Manifest::decode(&bytes, &Digest::of(&bytes), &scope())?;
    let unpacker = Unpacker::start(&manifest, into)?;
    for (index, pack) in manifest.packs().iter().enumerate().rev() {
        unpacker.write_pack(index, &store[&pack.digest])?;
    }
    unpacker.finish()
}

/// Describes everything below a folder: names, modes, times, link counts and contents.
fn describe(folder: &Path) -> Vec<String> {
    let mut lines = Vec::new();
    for child in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (path, name, metadata) = (child.path(), child.file_name(), child.metadata().unwrap());
        let content = match metadata.file_type() {
            kind if kind.is_dir() => format!("{:?}", describe(&path)),
            kind if kind.is_symlink() => format!("{:?}", fs::read_link(path).unwrap()),
            _ => Digest::of(&fs::read(path).unwrap()).to_string(),
        };
        let (mode, time, links) = (metadata.mode(), metadata.modified().unwrap(), metadata.nlink());
        lines.push(format!("{name:?} {mode:o} {time:?} {links} {content}"));
    }
    lines.sort();
    lines
}

#[test]
fn a_folder_arrives_exactly_and_equal_bytes_are_stored_once() {
    let (from, into, mut store) = (tempdir().unwrap(), tempdir().unwrap(), Store::new());
    let at = |name| from.path().join(name);
    let large = noise("large", PACK_BYTES + CHUNK_BYTES + 7);
    write(at("debug/deps/shop-1"), &large, 10);
    write(at("debug/copy"), &large, 20);
    write(at("debug/é \\ empty"), b"", 30);
    write(at("zeros"), &vec![0; 3 * CHUNK_BYTES], 0);
    os::set_mode(&at("debug/deps/shop-1"), 0o551).unwrap();
    fs::hard_link(at("debug/deps/shop-1"), at("debug/shop")).unwrap();
    symlink("/nowhere", at("debug/link")).unwrap();
    fs::create_dir(at("nothing")).unwrap();

    let (manifest, stored) = pack_into(&mut store, from.path(), None);
    unpack(&manifest, &store, into.path()).unwrap();
    assert_eq!(describe(into.path()), describe(from.path()));
    assert_eq!((manifest.packs().len(), manifest.stored_size()), (2, stored as u64));
    assert!(stored < large.len() + CHUNK_BYTES / 4, "{stored}");
    assert_eq!(manifest.size(), (2 * large.len() + 3 * CHUNK_BYTES) as u64);
}

#[test]
fn a_later_seed_stores_what_differs_and_drops_a_pack_that_it_hardly_uses() {
    let (from, into, mut store) = (tempdir().unwrap(), tempdir().unwrap(), Store::new());
    write(from.path().join("z-dependency"), &noise("dependency", 15 * CHUNK_BYTES), 10);
    write(from.path().join("a-member"), &noise("before", 2 * CHUNK_BYTES), 20);
    write(from.path().join("notes"), b"kept", 30);
    let (first, _) = pack_into(&mut store, from.path(), None);
    assert_eq!(pack_into(&mut store, from.path(), Some(&first)), (first.clone(), 0));

    write(from.path().join("a-member"), &noise("after", 2 * CHUNK_BYTES), 40);
    let (second, stored) = pack_into(&mut store, from.path(), Some(&first));
    assert!((2 * CHUNK_BYTES..3 * CHUNK_BYTES).contains(&stored), "{stored}");
    assert_eq!(second.packs()[0], first.packs()[0]);
    assert!(!second.packs().contains(&first.packs()[1]));
    unpack(&second, &store, into.path()).unwrap();
    assert_eq!(describe(into.path()), describe(from.path()));
}

#[test]
fn a_changed_or_cut_blob_and_another_scope_are_refused() {
    let (from, mut store) = (tempdir().unwrap(), Store::new());
    write(from.path().join("file"), &noise("file", 1000), 10);
    let (manifest, _) = pack_into(&mut store, from.path(), None);
    let (pack, bytes) = (manifest.packs()[0].digest, manifest.encode().unwrap());
    let id = Digest::of(&bytes);
    let faults: [fn(&mut Vec<u8>); 3] = [|it| it[50] ^= 1, |it| it.truncate(50), |it| it.push(0)];
    for fault in faults {
        let (mut store, mut bytes) = (store.clone(), bytes.clone());
        fault(store.get_mut(&pack).unwrap());
        fault(&mut bytes);
        let unpacked = unpack(&manifest, &store, tempdir().unwrap().path());
        assert_eq!(unpacked.unwrap_err().code, Code::StateCorrupt);
        assert_eq!(Manifest::decode(&bytes, &id, &scope()).unwrap_err().code, Code::StateCorrupt);
    }
    let foreign = Manifest::decode(&bytes, &id, &Digest::of(b"other"));
    assert_eq!(foreign.unwrap_err().code, Code::StateCorrupt);
}

#[test]
fn no_manifest_changes_anything_outside_its_folder() {
    let (from, lab, mut store) = (tempdir().unwrap(), tempdir().unwrap(), Store::new());
    write(from.path().join("file"), b"hostile", 10);
    let (valid, _) = pack_into(&mut store, from.path(), None);
    let outside = lab.path().join("outside");
    write(outside.join("victim"), b"untouched", 10);
    let before = describe(&outside);

    let entry = |parent, name: &str, kind| Entry {
        parent,
        name: name.to_owned(),
        kind,
        mode: 0o777,
        ..valid.entries[0]
    };
    let file = |parent, name: &str| entry(parent, name, EntryKind::File(vec![0]));
    let folder = |name| entry(None, name, EntryKind::Folder);
    let link = |target: &str| entry(None, "link", EntryKind::Symlink(target.to_owned()));
    let hostile = [
        vec![file(None, "../outside/victim")],
        vec![file(None, outside.join("victim").to_str().unwrap())],
        vec![folder("..")],
        vec![folder(".")],
        vec![folder("")],
        vec![link("../outside"), file(Some(0), "victim")],
        vec![link("../outside"), file(None, "link/victim")],
        vec![link("../outside"), folder("link"), file(Some(1), "victim")],
        vec![link("../outside/victim"), file(None, "link")],
        vec![link("../outside/victim"), entry(None, "hard", EntryKind::HardLink(0))],
        vec![file(Some(0), "own parent")],
        vec![entry(None, "file", EntryKind::File(vec![1]))],
    ];
    for (index, entries) in hostile.into_iter().enumerate() {
        let into = lab.path().join(index.to_string());
        fs::create_dir(&into).unwrap();
        let unpacked = unpack(&Manifest { entries, ..valid.clone() }, &store, &into);
        assert!(unpacked.is_err(), "case {index}");
        assert_eq!(describe(&outside), before, "case {index}");
    }
}
