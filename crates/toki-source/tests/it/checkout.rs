//! Tests `git-checkout/v1`: the files that a worker writes, and their `.git`.

use std::{fs, path::PathBuf};

use crate::fixture::{
    Fixture, GitFolder, assert_passes, child_process_folder, in_child_process, long_ago,
};

#[test]
fn the_trees_own_attributes_apply_and_are_part_of_each_entrys_content() {
    let fixture = Fixture::new();
    let files = [("sub/a.bat", "x\n"), ("sub/id", "$Id$"), ("other/b.bat", "x\n")];
    let app = fixture.repository("app", &files);
    let content = |path: &str| {
        let entries = fixture.send(&app).tree.entries().unwrap();
        entries.iter().find(|entry| entry.path.ends_with(path)).unwrap().content
    };
    let before = (content("a.bat"), content("b.bat"));
    app.write(&[("sub/.gitattributes", "*.bat eol=crlf export-ignore\nid ident")]);
    assert_ne!(content("a.bat"), before.0);
    assert_eq!(content("b.bat"), before.1);

    let placed = fixture.send(&app);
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
fn the_workers_git_configuration_does_not_affect_written_files() {
    let files = [("a.txt", "$Id$\n"), ("b.f", "plain\n"), (".gitattributes", "*.f filter=f text")];
    if let Some(top) = child_process_folder() {
        let source = serde_json::from_slice(&fs::read(top.join("source.json")).unwrap()).unwrap();
        let fixture = Fixture::at(top, None);
        let placed = fixture.place(fixture.store.tree(&source).unwrap());
        assert_eq!(placed.root.contents(), fixture.folder("app").contents());
        let stray = [placed.tree.root().join("stray.txt")];
        return assert_eq!(
            placed.tree.ignored(&placed.base, &stray).unwrap(),
            [""; 0].map(PathBuf::from)
        );
    }

    let fixture = Fixture::new();
    let app = fixture.repository("app", &files);
    #[cfg(unix)]
    app.link("link", "a.txt");
    // Without the overlay, the worker itself has to convert the file that has a filter.
    let source = toki_model::GitSource { overlay: None, ..fixture.source(&app) };
    fixture.send(&app);
    fs::write(fixture.top.join("source.json"), serde_json::to_vec(&source).unwrap()).unwrap();

    let home = fixture.folder("home");
    let config = "[core]\nautocrlf = true\neol = crlf\nsymlinks = false\n\
                  [filter \"f\"]\nsmudge = echo changed\nrequired = true\n";
    home.write(&[(".gitconfig", config), ("git/config", config), ("git/ignore", "*.txt")]);
    home.write(&[("git/attributes", "* ident eol=crlf")]);
    let test = "checkout::the_workers_git_configuration_does_not_affect_written_files";
    let mut worker = in_child_process(&[], test, &fixture.top);
    worker.env("HOME", &home.0).env("XDG_CONFIG_HOME", &home.0);
    worker.env("GIT_CONFIG_SYSTEM", home.0.join(".gitconfig"));
    worker.env("GIT_CONFIG_PARAMETERS", "'filter.f.smudge=echo changed'");
    worker.envs([("GIT_CONFIG_COUNT", "1"), ("GIT_CONFIG_KEY_0", "filter.f.smudge")]);
    worker.env("GIT_CONFIG_VALUE_0", "echo changed");
    worker.env("GIT_DIR", app.0.join(".git")).env("GIT_INDEX_FILE", home.0.join("index"));
    assert_passes(worker.env("GIT_ATTR_SOURCE", "HEAD").env("GIT_OBJECT_DIRECTORY", &home.0));
}

#[test]
fn a_snapshot_ignores_the_git_variables_of_another_repositorys_hook() {
    if let Some(top) = child_process_folder() {
        let fixture = Fixture::at(top, None);
        let app = fixture.folder("app");
        return assert_eq!(fixture.send(&app).root.contents(), app.contents());
    }
    let fixture = Fixture::new();
    fixture.repository("app", &[("a", "1")]).write(&[("b", "2")]);
    let other = fixture.repository("other", &[("c", "3")]);
    let test = "checkout::a_snapshot_ignores_the_git_variables_of_another_repositorys_hook";
    let mut client = in_child_process(&[], test, &fixture.top);
    client.env("GIT_DIR", other.0.join(".git")).env("GIT_WORK_TREE", &other.0);
    assert_passes(client.env("GIT_INDEX_FILE", other.0.join(".git/index")));
}

#[test]
fn metadata_is_restored_whatever_a_run_did_to_it() {
    let fixture = Fixture::new();
    let placed = fixture.send(&fixture.repository("app", &[("a", "1")]));
    let git_dir = placed.root.below(".git");
    let before = git_dir.contents_with_git();
    let restore = || {
        placed.tree.write_metadata(&placed.base, &[]).unwrap();
        assert_eq!(git_dir.contents_with_git(), before);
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
        let victim = fixture.repository("victim", &[]);
        let untouched = victim.contents_with_git();
        fs::remove_dir_all(&git_dir.0).unwrap();
        placed.root.link(".git", victim.0.join(".git").to_str().unwrap());
        restore();
        assert_eq!(victim.contents_with_git(), untouched);
    }
    assert_eq!(placed.root.git("diff-index HEAD"), "");
}

#[test]
fn unchanged_metadata_keeps_its_modification_time_even_after_git_rewrote_the_index() {
    let fixture = Fixture::new();
    let placed = fixture.send(&fixture.repository("app", &[("a", "1")]));
    let git_dir = placed.root.below(".git");
    let files = git_dir.contents_with_git();
    for path in files.keys() {
        git_dir.set_modified(path, long_ago());
    }
    placed.root.git("update-index --index-version 4");

    placed.tree.write_metadata(&placed.base, &[]).unwrap();
    assert_eq!(git_dir.contents_with_git(), files);
    for path in files.keys() {
        assert_eq!(git_dir.modified(path.to_str().unwrap()), long_ago(), "{path:?}");
    }
}

#[test]
fn the_metadata_key_follows_commits_tags_and_dirtiness_but_not_each_edit() {
    let mut fixture = Fixture::new();
    fixture.options.history = true;
    let app = fixture.repository("app", &[("a", "1")]);
    let mut last = fixture.send(&app).tree.metadata_key();
    let mut changes = |change: &dyn Fn(&GitFolder)| {
        change(&app);
        std::mem::replace(&mut last, fixture.send(&app).tree.metadata_key()) != last
    };
    assert!(!changes(&|_| ()));
    assert!(changes(&|app| drop(app.commit(&[]))));
    assert!(changes(&|app| drop(app.git("tag v1"))));
    assert!(changes(&|app| app.write(&[("a", "2")])));
    assert!(!changes(&|app| app.write(&[("a", "3")])));
}

#[test]
fn each_path_is_judged_by_the_ignore_rules_of_its_own_repository() {
    let fixture = Fixture::new();
    fixture.repository("lib", &[(".gitignore", "*.tmp")]);
    let app = fixture.repository("app", &[(".gitignore", "*.log\n!kept.log\ntarget/")]);
    app.add_submodule("../lib", "lib");
    let placed = fixture.send(&app);
    placed.root.write(&[("target/x", "")]);
    let paths = |names: &[&str]| -> Vec<_> {
        names.iter().map(|name| placed.tree.root().join(name)).collect()
    };
    let asked = paths(&["a.log", "kept.log", "a.tmp", "target", "lib/a.log", "lib/a.tmp"]);
    let ignored = placed.tree.ignored(&placed.base, &asked).unwrap();
    assert_eq!(ignored, paths(&["a.log", "target", "lib/a.tmp"]));
}
