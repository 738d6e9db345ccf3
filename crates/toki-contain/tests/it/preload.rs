//! The preloaded library changes no call's result, and hides only paths that are of no interest.

use std::{
    fs::{self, File},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;
use toki_contain::{Preload, trace};

use crate::fixture::TEST_CHILD;

const USES: [&str; 7] = ["resolve", "examine", "examine-link", "read", "write", "link", "remove"];

/// A folder with the folders `watched`, `watched/ignored` and `other`, and links between them.
struct Tree {
    root: PathBuf,
    _folder: TempDir,
}

impl Tree {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for name in ["watched", "watched/ignored", "other"] {
            fs::create_dir(root.join(name)).unwrap();
            fs::write(root.join(name).join("file"), name).unwrap();
        }
        for (link, target) in [
            ("other/in", "../watched"),
            ("other/to-file", "../watched/file"),
            ("other/dangling", "../watched/absent"),
            ("watched/out", "../other"),
            ("other/loop", "loop"),
        ] {
            symlink(target, root.join(link)).unwrap();
        }
        Preload::write_library(&root.join("library")).unwrap();
        Self { root, _folder: folder }
    }

    /// Traces one use of each path. Returns what the program found, and the reported paths.
    fn trace(&self, preloads: bool, how: &str, paths: &[&str]) -> (String, Vec<PathBuf>) {
        let Self { root, .. } = self;
        let mut command = Command::new(TEST_CHILD);
        command.args(["use-paths", how]).args(paths.iter().map(|path| root.join(path)));
        command.env("LINK", root.join("watched/ignored/link"));
        command.stdout(File::create(root.join("output")).unwrap());
        let (watched, ignored) = (&[&*root.join("watched")], &[root.join("watched/ignored")]);
        let preload = Preload { library: &root.join("library"), watched, ignored };
        let mut reported = Vec::new();
        let traced = trace(command, Path::new("true"), preloads.then_some(&preload), |event| {
            let relative = event.path.strip_prefix(root).ok();
            reported.extend(relative.filter(|path| *path != "library").map(Path::to_owned));
        })
        .unwrap();
        assert!(traced.status.success() && traced.gap.is_none(), "{traced:?}");
        let output = fs::read_to_string(root.join("output")).unwrap();
        (output.replace(root.to_str().unwrap(), ""), reported)
    }
}

#[test]
#[ignore = "needs Linux with seccomp"]
fn every_path_gives_the_result_that_the_c_library_gives() {
    let names =
        ["ignored", "file", "in", "out", "to-file", "dangling", "loop", "absent", ".", "..", ""];
    let mut paths = Vec::new();
    for folder in ["watched", "other"] {
        for name in names {
            paths.push(format!("{folder}/{name}"));
            // Two steps up would leave the tree.
            let below = names.iter().filter(|last| **last != ".." || name == "ignored");
            paths.extend(below.map(|last| format!("{folder}/{name}/{last}")));
        }
    }
    let paths: Vec<_> = paths.iter().map(String::as_str).collect();
    for how in USES {
        let [plain, preloaded] = [false, true].map(|it| Tree::new().trace(it, how, &paths));
        assert_eq!(preloaded.0, plain.0, "{how}");
        assert!(preloaded.1.len() < plain.1.len(), "{how}");
    }
}

#[test]
#[ignore = "needs Linux with seccomp"]
fn a_path_is_left_out_only_if_it_is_ignored_or_cannot_lead_to_a_watched_folder() {
    for how in USES {
        let reported = |path| Tree::new().trace(true, how, &[path]).1;
        for path in ["other/file", "watched/ignored/file"] {
            assert_eq!(reported(path), [] as [PathBuf; 0], "{how} {path}");
        }
        for path in ["watched/file", "watched/absent"] {
            assert!(reported(path).contains(&path.into()), "{how} {path}");
        }
        for path in [
            "other/in/file",
            "other/in/absent",
            "other/to-file",
            "other/dangling",
            "other/../watched/file",
            "watched/out/file",
            "watched/ignored/../file",
        ] {
            let unaided = Tree::new().trace(false, how, &[path]).1;
            assert_eq!(reported(path), unaided, "{how} {path}");
        }
    }
    assert_eq!(Tree::new().trace(true, "raw", &["other/file"]).1, [Path::new("other/file")]);
}
