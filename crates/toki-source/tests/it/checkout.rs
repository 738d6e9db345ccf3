//! Tests `git-checkout/v1`: the files that a worker writes, and their `.git`.

use std::{fs, path::PathBuf};

use crate::fixture::{Folder, World, again, assert_passes, given_folder, long_ago};

#[test]
fn the_trees_own_attributes_apply_and_are_part_of_each_entrys_content() {
    let world = World::new();
    let files = [("sub/a.bat", "x\n"), ("sub/id", "$Id$"), ("other/b.bat", "x\n")];
    let app = world.repository("app", &files);
    let content = |path: &str| {
        let entries = world.send(&app).tree.entries().unwrap();
        entries.iter().find(|entry| entry.path.ends_with(path)).unwrap().content
    };
    let before = (content("a.bat"), content("b.bat"));
    app.write(&[("sub/.gitattributes", "*.bat eol=crlf export-ignore\nid ident")]);
    assert_ne!(content("a.bat"), before.0);
    assert_eq!(content("b.bat"), before.1);

    let placed = world.send(&app);
    assert_eq!(placed.root.read("sub/id"), format!("$Id: {} $", app.git("rev-parse HEAD:sub/id")));
    assert_eq!(placed.root.read("other/b.bat"), "x\n");
    // A file written on its own is converted the same, even if a run changed the attributes file.
    placed.root.write(&[("sub/.gitattributes", "* -text")]);
    placed.root.remove("sub/a.bat");
    let entries = placed.tree.entries().unwrap();
    let one = entries.iter().find(|entry| entry.path.ends_with("a.bat")).unwrap();
    placed.tree.write(&placed.base, &[one]).unwrap();
    assert_eq!(placed.root.read("sub/a.bat"), "x\r\n");
}

#[test]
fn hostile_git_configuration_moves_nothing() {
    let files = [("a.txt", "$Id$\n"), ("b.f", "plain\n"), (".gitattributes", "*.f filter=f text")];
    if let Some(top) = given_folder() {
        let source = serde_json::from_slice(&fs::read(top.join("source.json")).unwrap()).unwrap();
        let world = World::at(top, None);
        let placed = world.place(world.store.tree(&source).unwrap());
        assert_eq!(placed.root.contents(), world.folder("app").contents());
        let stray = [placed.tree.root().join("stray.txt")];
        return assert_eq!(
            placed.tree.ignored(&placed.base, &stray).unwrap(),
            [""; 0].map(PathBuf::from)
        );
    }

    let world = World::new();
    let app = world.repository("app", &files);
    #[cfg(unix)]
    app.link("link", "a.txt");
    // Without the overlay, the worker itself has to convert the file that has a filter.
    let source = toki_model::GitSource { overlay: None, ..world.source(&app) };
    world.send(&app);
    fs::write(world.top.join("source.json"), serde_json::to_vec(&source).unwrap()).unwrap();

    let home = world.folder("home");
    let config = "[core]\nautocrlf = true\neol = crlf\nsymlinks = false\n\
                  [filter \"f\"]\nsmudge = echo changed\nrequired = true\n";
    home.write(&[(".gitconfig", config), ("git/config", config), ("git/ignore", "*.txt")]);
    home.write(&[("git/attributes", "* ident eol=crlf")]);
    let test = "checkout::hostile_git_configuration_moves_nothing";
    let mut worker = again(&[], test, &world.top);
    worker.env("HOME", &home.0).env("XDG_CONFIG_HOME", &home.0);
    worker.env("GIT_CONFIG_SYSTEM", home.0.join(".gitconfig"));
    worker.env("GIT_CONFIG_PARAMETERS", "'filter.f.smudge=echo changed'");
    worker.envs([("GIT_CONFIG_COUNT", "1"), ("GIT_CONFIG_KEY_0", "filter.f.smudge")]);
    worker.env("GIT_CONFIG_VALUE_0", "echo changed");
    worker.env("GIT_DIR", app.0.join(".git")).env("GIT_INDEX_FILE", home.0.join("index"));
    assert_passes(worker.env("GIT_ATTR_SOURCE", "HEAD").env("GIT_OBJECT_DIRECTORY", &home.0));
}

#[test]
fn a_snapshot_from_inside_a_hook_of_another_repository_is_of_this_one() {
    if let Some(top) = given_folder() {
        let world = World::at(top, None);
        let app = world.folder("app");
        return assert_eq!(world.send(&app).root.contents(), app.contents());
    }
    let world = World::new();
    world.repository("app", &[("a", "1")]).write(&[("b", "2")]);
    let other = world.repository("other", &[("c", "3")]);
    let test = "checkout::a_snapshot_from_inside_a_hook_of_another_repository_is_of_this_one";
    let mut client = again(&[], test, &world.top);
    client.env("GIT_DIR", other.0.join(".git")).env("GIT_WORK_TREE", &other.0);
    assert_passes(client.env("GIT_INDEX_FILE", other.0.join(".git/index")));
}

#[test]
fn metadata_is_restored_whatever_a_run_did_to_it() {
    let world = World::new();
    let placed = world.send(&world.repository("app", &[("a", "1")]));
    let git_dir = placed.root.below(".git");
    let before = git_dir.everything();
    let restore = || {
        placed.tree.write_metadata(&placed.base, &[]).unwrap();
        assert_eq!(git_dir.everything(), before);
    };

    for words in
        ["checkout -b run", "commit --allow-empty -m x", "tag t", "config a.b c", "rm --cached a"]
    {
        placed.root.git(words);
    }
    git_dir.write(&[("hooks/pre-commit", ""), ("index.lock", "")]);
    git_dir.remove("config");
    git_dir.write(&[("config/folder", "")]);
    restore();
    fs::remove_dir_all(&git_dir.0).unwrap();
    placed.root.write(&[(".git", "gitdir: elsewhere")]);
    restore();
    #[cfg(unix)]
    {
        let victim = world.repository("victim", &[]);
        let untouched = victim.everything();
        fs::remove_dir_all(&git_dir.0).unwrap();
        placed.root.link(".git", victim.0.join(".git").to_str().unwrap());
        restore();
        assert_eq!(victim.everything(), untouched);
    }
    assert_eq!(placed.root.git("diff-index HEAD"), "");
}

#[test]
fn metadata_that_is_right_keeps_its_time_even_after_git_rewrote_the_index() {
    let world = World::new();
    let placed = world.send(&world.repository("app", &[("a", "1")]));
    let git_dir = placed.root.below(".git");
    let files = git_dir.everything();
    files.keys().for_each(|path| git_dir.date(path, long_ago()));
    placed.root.git("update-index --index-version 4");

    placed.tree.write_metadata(&placed.base, &[]).unwrap();
    assert_eq!(git_dir.everything(), files);
    for path in files.keys() {
        assert_eq!(git_dir.modified(path.to_str().unwrap()), long_ago(), "{path:?}");
    }
}

#[test]
fn the_metadata_key_follows_commits_tags_and_dirtiness_but_not_each_edit() {
    let mut world = World::new();
    world.options.history = true;
    let app = world.repository("app", &[("a", "1")]);
    let mut last = world.send(&app).tree.metadata_key();
    let mut changes = |change: &dyn Fn(&Folder)| {
        change(&app);
        std::mem::replace(&mut last, world.send(&app).tree.metadata_key()) != last
    };
    assert!(!changes(&|_| ()));
    assert!(changes(&|app| drop(app.commit(&[]))));
    assert!(changes(&|app| drop(app.git("tag v1"))));
    assert!(changes(&|app| app.write(&[("a", "2")])));
    assert!(!changes(&|app| app.write(&[("a", "3")])));
}

#[test]
fn each_path_is_judged_by_the_ignore_rules_of_its_own_repository() {
    let world = World::new();
    world.repository("lib", &[(".gitignore", "*.tmp")]);
    let app = world.repository("app", &[(".gitignore", "*.log\n!kept.log\ntarget/")]);
    app.add_submodule("../lib", "lib");
    let placed = world.send(&app);
    placed.root.write(&[("target/x", "")]);
    let paths = |names: &[&str]| -> Vec<_> {
        names.iter().map(|name| placed.tree.root().join(name)).collect()
    };
    let asked = paths(&["a.log", "kept.log", "a.tmp", "target", "lib/a.log", "lib/a.tmp"]);
    let ignored = placed.tree.ignored(&placed.base, &asked).unwrap();
    assert_eq!(ignored, paths(&["a.log", "target", "lib/a.tmp"]));
}
