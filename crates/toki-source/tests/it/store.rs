//! Tests the worker's store under damage, a budget, kills and a full disk.

use std::{fs, path::PathBuf};

use toki_model::{Code, Digest};
use toki_source::Store;

use crate::fixture::{Fixture, long_ago, noise, refusal};

/// Lists the store's files that have this extension.
fn stored(fixture: &Fixture, extension: &str) -> Vec<PathBuf> {
    let store = fixture.folder("store");
    let paths = store.contents_with_git().into_keys().map(|path| store.0.join(path));
    paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

#[test]
fn a_damaged_or_newer_pack_is_refused_and_leaves_nothing() {
    let fixture = Fixture::new();
    let snapshot = fixture.snapshot(&fixture.repository("app", &[("a", &noise(1, 1000))]));
    let good = fs::read(snapshot.pack(&[]).unwrap().file.path()).unwrap();
    let mut flipped = good.clone();
    flipped[good.len() / 2] ^= 1;
    let newer = [b"toki-pack/v2", &good[12..]].concat();

    let (file, before) = (fixture.top.join("pack"), fixture.folder("store").contents_with_git());
    for bytes in [&flipped, &good[..good.len() - 1], &newer, b""] {
        fs::write(&file, bytes).unwrap();
        let digest = Digest::of(bytes);
        assert_eq!(fixture.store.import(&digest, &file).unwrap_err().code, Code::SourceCorrupt);
        assert!(!fixture.store.has_pack(&digest));
    }
    assert_eq!(fixture.folder("store").contents_with_git(), before);
    assert_eq!(refusal(fixture.store.tree(snapshot.source())).code, Code::SourceCorrupt);
}

#[test]
fn a_pack_that_is_damaged_on_disk_is_removed_and_can_be_imported_again() {
    let fixture = Fixture::new();
    let app = fixture.repository("app", &[("a", "1")]);
    let snapshot = fixture.snapshot(&app);
    let digest = fixture.import(&snapshot.pack(&[]).unwrap());
    let pack = stored(&fixture, "pack").remove(0);
    let sound = fixture.import(&fixture.snapshot(&fixture.repository("b", &[])).pack(&[]).unwrap());
    let mut bytes = fs::read(&pack).unwrap();
    bytes[12..60].fill(0);
    fs::write(pack, bytes).unwrap();

    assert_eq!(refusal(fixture.store.tree(snapshot.source())).code, Code::SourceCorrupt);
    assert_eq!((fixture.store.has_pack(&digest), fixture.store.has_pack(&sound)), (false, true));
    assert_eq!(fixture.send_snapshot(&snapshot).root.contents(), app.contents());
}

#[test]
fn importing_past_the_budget_evicts_only_unused_packs() {
    let mut fixture = Fixture::new();
    fixture.store = Store::open(&fixture.top.join("store")).unwrap().with_budget(1);
    let snapshots =
        ["a", "b", "c"].map(|name| fixture.snapshot(&fixture.repository(name, &[(name, "")])));
    let import = |number: usize| fixture.import(&snapshots[number].pack(&[]).unwrap());
    let (unused, used) = (import(0), import(1));
    drop(fixture.store.tree(snapshots[0].source()).unwrap());
    for index in stored(&fixture, "idx") {
        fixture.folder("").set_modified(index, long_ago());
    }
    assert!(fixture.store.has_pack(&used));

    let newest = import(2);
    assert_eq!([unused, used, newest].map(|it| fixture.store.has_pack(&it)), [false, true, true]);
    assert_eq!(refusal(fixture.store.tree(snapshots[0].source())).code, Code::SourceCorrupt);
    assert_eq!(fixture.store.prune(0), 0);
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

    use crate::fixture::{child_process_folder, in_child_process};

    let digest = |number: u32| Digest::of(&number.to_le_bytes());
    if let Some(top) = child_process_folder() {
        let store = Store::open(&top.join("killed")).unwrap();
        println!("\nopen");
        for n in 0..1000 {
            store.import(&digest(n), &top.join("pack")).unwrap();
        }
        return;
    }
    let fixture = Fixture::new();
    let app = fixture.repository("app", &[("a", &noise(1, 50_000))]);
    let snapshot = fixture.snapshot(&app);
    fs::copy(snapshot.pack(&[]).unwrap().file.path(), fixture.top.join("pack")).unwrap();

    let test = "store::a_store_that_is_killed_while_importing_holds_only_whole_packs";
    for round in 0..12 {
        let mut command = in_child_process(&[], test, &fixture.top);
        let mut child = command.stdout(Stdio::piped()).process_group(0).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "open"));
        // The sleep is not a wait: it varies the moment of the kill.
        std::thread::sleep(Duration::from_micros(round * 1700));
        kill_process_group(Pid::from_child(&child), Signal::KILL).unwrap();
        child.wait().unwrap();
    }

    let store = Store::open(&fixture.top.join("killed")).unwrap();
    let held = (0..).take_while(|number| store.has_pack(&digest(*number))).count();
    store.import(&digest(held as u32), &fixture.top.join("pack")).unwrap();
    assert_eq!(
        fixture.place(store.tree(snapshot.source()).unwrap()).root.contents(),
        app.contents()
    );
    let killed = fixture.folder("killed");
    killed.below("v1/sha1.git").git("fsck --full");
    assert_eq!(killed.below("v1/sha1.git/objects/pack").contents_with_git().len(), 2 * (held + 1));
    assert_eq!(killed.below("v1/tmp").contents_with_git().len(), 0);
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs namespaces"]
fn a_full_disk_is_reported_as_such_and_the_store_works_once_there_is_room() {
    use crate::fixture::{assert_passes, child_process_folder, in_child_process};

    let Some(top) = child_process_folder() else {
        let test = "store::a_full_disk_is_reported_as_such_and_the_store_works_once_there_is_room";
        let launcher = ["unshare", "--map-root-user", "--mount"];
        return assert_passes(&mut in_child_process(&launcher, test, &Fixture::new().top));
    };
    let fixture = Fixture::at(top, None);
    let small = fixture.folder("small");
    let mut mount = std::process::Command::new("mount");
    small
        .run_with_input(mount.args(["-t", "tmpfs", "-o", "size=512k", "tmpfs"]).arg(&small.0), b"");
    let app = fixture.repository("app", &[("a", &noise(1, 100_000))]);
    let snapshot = fixture.snapshot(&app);
    let (pack, digest) = (snapshot.pack(&[]).unwrap(), Digest::of(b"pack"));
    let fill = || fs::write(small.0.join("filler"), vec![0; 1 << 20]).unwrap_err();

    // Create the store's folders while there is still room.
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
    assert_eq!(fixture.place(tree).root.contents(), app.contents());
}
