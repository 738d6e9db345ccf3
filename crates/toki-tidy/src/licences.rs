//! Checks that every published package carries the licences.
//!
//! Each has copies, because a Windows checkout can turn a symlink into a file that holds only its
//! target's name.

use std::{fs, process::Command};

use crate::packages::{Package, repository_root};

const LICENCES: [&str; 2] = ["LICENSE-APACHE", "LICENSE-MIT"];

#[test]
fn every_published_package_carries_the_licences() {
    for Package { name, folder, .. } in Package::all().into_iter().filter(|it| it.is_published) {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["package", "--list", "--allow-dirty", "--exclude-lockfile", "--offline"]);
        let output = cargo.current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
        let files = String::from_utf8(output.stdout).unwrap();

        for licence in LICENCES {
            assert!(files.lines().any(|file| file == licence), "{name} would not ship {licence}");
            let copy = folder.join(licence);
            let original = fs::read(repository_root().join(licence)).unwrap();
            assert!(
                !copy.is_symlink() && fs::read(&copy).unwrap() == original,
                "{} must be a copy of the root's {licence}",
                copy.display()
            );
        }
    }
}
