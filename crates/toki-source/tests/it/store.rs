//! Tests the worker's store under damage, a budget, kills and a full disk.

use std::{fs, path::PathBuf};

use toki_model::{Code, Digest};
use toki_source::Store;

use crate::fixture::{World, long_ago, noise, refusal};

/// Lists the store's files that have this extension.
fn stored(world: &World, extension: &str) -> Vec<PathBuf> {
    let store = world.folder("store");
    let paths = store.everything().into_keys().map(|path| store.0.join(path));
    paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

#[test]
fn a_damaged_or_newer_pack_is_refused_and_leaves_nothing() {
    let world = World::new();
    let snapshot = world.snapshot(&world.repository("app", &[("a", &noise(1, 1000))]));
    let good = fs::read(snapshot.pack(&[]).unwrap().file.path()).unwrap();
    let mut flipped = good.clone();
    flipped[good.len() / 2] ^= 1;
    let newer = [b"toki-pack/v2", &good[12..]].concat();

    let (file, before) = (world.top.join("pack"), world.folder("store").everything());
    for bytes in [&flipped, &good[..good.len() - 1], &newer, b""] {
        fs::write(&file, bytes).unwrap();
        let digest = Digest::of(bytes);
        assert_eq!(world.store.import(&digest, &file).unwrap_err().code, Code::SourceCorrupt);
        assert!(!world.store.has_pack(&digest));
    }
    assert_eq!(world.folder("store").everything(), before);
    assert_eq!(refusal(world.store.tree(snapshot.source())).code, Code::SourceCorrupt);
}

#[test]
fn a_pack_that_rots_is_dropped_so_that_it_can_come_again() {
    let world = World::new();
    let app = world.repository("app", &[("a", "1")]);
    let snapshot = world.snapshot(&app);
    let digest = world.import(&snapshot.pack(&[]).unwrap());
    let pack = stored(&world, "pack").remove(0);
    let sound = world.import(&world.snapshot(&world.repository("b", &[])).pack(&[]).unwrap());
    let mut bytes = fs::read(&pack).unwrap();
    bytes[12..60].fill(0);
    fs::write(pack, bytes).unwrap();

    assert_eq!(refusal(world.store.tree(snapshot.source())).code, Code::SourceCorrupt);
    assert_eq!((world.store.has_pack(&digest), world.store.has_pack(&sound)), (false, true));
    assert_eq!(world.deliver(&snapshot).root.contents(), app.contents());
}

#[test]
fn importing_past_the_budget_evicts_only_packs_that_lie_unused() {
    let mut world = World::new();
    world.store = Store::open(&world.top.join("store")).unwrap().with_budget(1);
    let snapshots =
        ["a", "b", "c"].map(|name| world.snapshot(&world.repository(name, &[(name, "")])));
    let import = |number: usize| world.import(&snapshots[number].pack(&[]).unwrap());
    let (unused, used) = (import(0), import(1));
    drop(world.store.tree(snapshots[0].source()).unwrap());
    stored(&world, "idx").iter().for_each(|index| world.folder("").date(index, long_ago()));
    assert!(world.store.has_pack(&used));

    let newest = import(2);
    assert_eq!([unused, used, newest].map(|it| world.store.has_pack(&it)), [false, true, true]);
    assert_eq!(refusal(world.store.tree(snapshots[0].source())).code, Code::SourceCorrupt);
    assert_eq!(world.store.prune(0), 0);
}

#[cfg(unix)]
#[test]
fn a_store_that_is_killed_while_importing_holds_only_whole_packs() {
    use std::{
        io::{BufRead, BufReader},
        os::unix::process::CommandExt,
        process::Stdio,
        time::Duration,
    };

    use rustix::process::{Pid, Signal, kill_process_group};

    use crate::fixture::{again, given_folder};

    let digest = |number: u32| Digest::of(&number.to_le_bytes());
    if let Some(top) = given_folder() {
        let store = Store::open(&top.join("killed")).unwrap();
        println!("\nopen");
        return (0..1000).for_each(|n| store.import(&digest(n), &top.join("pack")).unwrap());
    }
    let world = World::new();
    let app = world.repository("app", &[("a", &noise(1, 50_000))]);
    let snapshot = world.snapshot(&app);
    fs::copy(snapshot.pack(&[]).unwrap().file.path(), world.top.join("pack")).unwrap();

    let test = "store::a_store_that_is_killed_while_importing_holds_only_whole_packs";
    for round in 0..12 {
        let mut command = again(&[], test, &world.top);
        let mut child = command.stdout(Stdio::piped()).process_group(0).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "open"));
        // The sleep is not a wait: it varies the moment of the kill.
        std::thread::sleep(Duration::from_micros(round * 1700));
        kill_process_group(Pid::from_child(&child), Signal::KILL).unwrap();
        child.wait().unwrap();
    }

    let store = Store::open(&world.top.join("killed")).unwrap();
    let held = (0..).take_while(|number| store.has_pack(&digest(*number))).count();
    store.import(&digest(held as u32), &world.top.join("pack")).unwrap();
    assert_eq!(world.place(store.tree(snapshot.source()).unwrap()).root.contents(), app.contents());
    let killed = world.folder("killed");
    killed.below("v1/sha1.git").git("fsck --full");
    assert_eq!(killed.below("v1/sha1.git/objects/pack").everything().len(), 2 * (held + 1));
    assert_eq!(killed.below("v1/tmp").everything().len(), 0);
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs namespaces"]
fn a_full_disk_is_called_that_and_the_store_works_once_there_is_room() {
    use crate::fixture::{again, assert_passes, given_folder};

    let Some(top) = given_folder() else {
        let test = "store::a_full_disk_is_called_that_and_the_store_works_once_there_is_room";
        let launcher = ["unshare", "--map-root-user", "--mount"];
        return assert_passes(&mut again(&launcher, test, &World::new().top));
    };
    let world = World::at(top, None);
    let small = world.folder("small");
    let mut mount = std::process::Command::new("mount");
    small.feed(mount.args(["-t", "tmpfs", "-o", "size=512k", "tmpfs"]).arg(&small.0), b"");
    let app = world.repository("app", &[("a", &noise(1, 100_000))]);
    let snapshot = world.snapshot(&app);
    let (pack, digest) = (snapshot.pack(&[]).unwrap(), Digest::of(b"pack"));
    let fill = || fs::write(small.0.join("filler"), vec![0; 1 << 20]).unwrap_err();

    drop(Store::open(&small.0.join("store")).unwrap());
    fill();
    let store = Store::open(&small.0.join("store")).unwrap();
    assert_eq!(store.import(&digest, pack.file.path()).unwrap_err().code, Code::DiskFull);
    assert!(!store.has_pack(&digest));
    small.remove("filler");
    store.import(&digest, pack.file.path()).unwrap();

    let tree = store.tree(snapshot.source()).unwrap();
    small.write(&[("room", "for the index"), ("base/checkout/other", "")]);
    fill();
    small.remove("room");
    let entries = tree.entries().unwrap();
    assert_eq!(tree.write(&small.0.join("base"), &[&entries[0]]).unwrap_err().code, Code::DiskFull);
    assert_eq!(world.place(tree).root.contents(), app.contents());
}
