//! A project whose builds read all kinds of things without telling Cargo, and the changes to it.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use fastrand::Rng;

use crate::{
    fixture::{Repository, manifest, script, set_mode, write},
    leftovers::spoil_out_dirs,
};

/// Embeds a folder, the commit and a variable.
const MACRO: &str = r#"
    use proc_macro::TokenStream;
    #[proc_macro] pub fn value(_: TokenStream) -> TokenStream {
        let mut paths: Vec<_> = std::fs::read_dir("migrations").into_iter().flatten().map(|e| e.unwrap().path()).collect();
        paths.sort();
        let files: Vec<_> = paths.iter().map(|path| (path, std::fs::read_to_string(path).ok())).collect();
        let head = std::path::Path::new("migrations/2").exists().then(|| std::fs::read_to_string(".git/HEAD").ok());
        format!("{:?}", format!("{files:?} {head:?} {:?}", std::env::var("FLAVOUR"))).parse().unwrap()
    }"#;

/// Which of its inputs it reads depends on others, so that what Toki has learnt goes out of date.
const SCRIPT: &str = r#"
    use std::os::unix::fs::PermissionsExt;
    let earlier = fs::read_to_string(out.join("value")).ok();
    if fs::remove_file(env::var("HOME").unwrap() + "/kill").is_ok() {
        fs::write(out.join("value"), "half").unwrap();
        Command::new("sh").args(["-c", "kill -9 0"]).status().unwrap();
    }
    let read = |path: &str| fs::read_to_string(path).ok();
    let mode = fs::metadata("../../data/0").map(|data| data.permissions().mode() & 0o100).ok();
    let mut sources: Vec<_> = fs::read_dir("src").unwrap().map(|e| e.unwrap().file_name()).collect();
    sources.sort();
    let own = Path::new("../../data/1").exists().then(|| read("src/part.rs"));
    let head = Path::new("../../data/2").exists()
        .then(|| Command::new("git").args(["rev-parse", "HEAD"]).output().unwrap().stdout);
    if read("../../link").is_some_and(|text| text == "2") {
        fs::write("generated", format!("{mode:?}")).unwrap();
    }
    let seen = (earlier, mode, sources, own, head.map(String::from_utf8));
    format!("{seen:?} {:?} {:?} {:?}", read("../../link"), read("../leaf/schema"), env::var("FLAVOUR"))"#;

const BASE: &str = r#"
    pub mod part;
    pub const VALUE: &str = include_str!(concat!(env!("OUT_DIR"), "/value"));"#;

const LEAF: &str = r#"
    #![no_std]
    pub mod extra;
    pub const TEXTS: [&str; 3] =
        [include_str!("../README.md"), include_str!("../text"), env!("CARGO_PKG_DESCRIPTION")];"#;

const APP: &str = r#"
    fn main() {
        let left = ["stray", "target/stray", "target/debug/stray", "target/debug/deps/stray", "target/debug/old"];
        print!("{} {} {} ", embed::value!(), base::VALUE, base::part::N);
        print!("{:?} {} ", leaf::TEXTS, leaf::extra::N);
        print!("{:?}", left.map(|path| std::path::Path::new(path).exists()));
    }"#;

/// Each may be edited, deleted or renamed to another.
const OPTIONAL: [&str; 10] = [
    "data/0",
    "data/1",
    "data/2",
    "migrations/0",
    "migrations/1",
    "migrations/2",
    "crates/leaf/schema",
    "crates/base/src/unused.rs",
    "README.md",
    "docs/guide.md",
];

pub(super) fn repository() -> Repository {
    let repository = Repository::workspace();
    repository
        .member("embed", ("lib.rs", MACRO), &[])
        .member("base", ("lib.rs", BASE), &[])
        .member("leaf", ("lib.rs", LEAF), &[])
        .member("app", ("main.rs", APP), &["embed", "base", "leaf"])
        .write("crates/base/build.rs", &script(SCRIPT))
        .write("crates/base/src/part.rs", &constant(0))
        .write("crates/leaf/src/extra.rs", &constant(0))
        .write("crates/leaf/README.md", "0")
        .write("crates/leaf/text", "0")
        .link("link", "data/0");
    for path in ["data/0", "data/2", "migrations/0", "README.md"] {
        repository.write(path, "0");
    }
    repository.commit();
    repository
}

fn constant(n: u8) -> String {
    format!("pub const N: u8 = {n};")
}

/// Makes one change, and says which. All versions of a file have the same size.
pub(super) fn change(repository: &Repository, random: &mut Rng, sees_reads: bool) -> String {
    let exists = |path: &str| repository.path(path).symlink_metadata().is_ok();
    let extra = if exists("crates/leaf/src/extra.rs") {
        "crates/leaf/src/extra.rs"
    } else {
        "crates/leaf/src/extra/mod.rs"
    };
    let n = random.u8(..3);
    let [path, other] = [(); 2].map(|()| OPTIONAL[random.usize(..OPTIONAL.len())]);
    let edit = |path: &str, text: &str| {
        repository.write(path, text);
        format!("write {path} ({n})")
    };
    if fs::read_to_string(repository.path(extra)).unwrap().starts_with("fn (") {
        return edit(extra, &constant(n));
    }
    match random.u8(..24) {
        0..=2 => edit(extra, &constant(n)),
        // That a script reads what rustc also compiles shows only in access times.
        3 | 4 if sees_reads => edit("crates/base/src/part.rs", &constant(n)),
        5 => {
            repository.write(extra, "fn (");
            "break leaf".into()
        }
        6 => edit("crates/leaf/README.md", &n.to_string()),
        7 => edit("crates/leaf/text", &n.to_string()),
        8 => edit("crates/leaf/Cargo.toml", &manifest("leaf", &format!("description = '{n}'"))),
        9 => edit("crates/base/build.rs", &format!("{}// {n}", script(SCRIPT))),
        10 => {
            let moved = if extra.ends_with("mod.rs") {
                "crates/leaf/src/extra.rs"
            } else {
                "crates/leaf/src/extra/mod.rs"
            };
            repository.remove(extra);
            edit(moved, &constant(n))
        }
        11 if exists("crates/app/src/bin/old.rs") => {
            repository.remove("crates/app/src/bin");
            "remove the second program".into()
        }
        11 if n == 0 => edit("crates/app/src/bin/old.rs", "fn main() {}"),
        12 | 13 => format!("commit {:.7}", repository.commit()),
        14 => {
            repository.link("link", &format!("data/{n}"));
            format!("link to data/{n}")
        }
        15 if exists("data/0") => {
            let path = repository.path("data/0");
            set_mode(&path, path.metadata().unwrap().permissions().mode() ^ 0o111);
            "flip the mode of data/0".into()
        }
        16 if exists(path) => {
            repository.remove(path);
            format!("remove {path}")
        }
        17 if exists(path) && path != other => {
            repository.write(other, "");
            fs::rename(repository.path(path), repository.path(other)).unwrap();
            format!("rename {path} to {other}")
        }
        18 => "nothing".into(),
        19 if n == 0 => {
            repository.git(&["reset", "-q", "--hard"]);
            repository.git(&["clean", "-qfd"]);
            "go back to the commit".into()
        }
        _ => edit(path, &n.to_string()),
    }
}

pub(super) const MISCHIEFS: u8 = 6;

/// What an untidy test does. Numbers from [`MISCHIEFS`] on do nothing.
pub(super) fn make_mischief(root: &Path, number: u8) {
    match number {
        0 => ["stray", "target/stray", "target/debug/stray", "target/debug/deps/stray"]
            .iter()
            .for_each(|path| write(&root.join(path), "")),
        1 => write(&root.join("migrations/stray"), "stray"),
        2 => write(&root.join("crates/base/src/part.rs"), &constant(9)),
        3 => write(&root.join("crates/leaf/text"), "9"),
        4 => _ = fs::remove_dir_all(root.join("data")),
        5 => spoil_out_dirs(root),
        _ => {}
    }
}
