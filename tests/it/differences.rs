//! What the worker lacks is named, with the line that cures it, and nothing else is.

use std::fs;

use crate::fixture::{Home, Lab};

/// Runs `toki --json LINE`, and returns its warnings.
#[track_caller]
fn warnings(toki: &Home, line: &str, status: i32) -> Vec<String> {
    let summary = toki.run(&format!("--json {line}")).exited(status).json();
    serde_json::from_value(summary["warnings"].clone()).unwrap_or_default()
}

/// Asserts that there is one warning for each of these texts, in order, and no other.
#[track_caller]
fn assert_name(warnings: Vec<String>, texts: &[&str]) {
    let have_texts = warnings.iter().zip(texts).all(|(warning, text)| warning.contains(text));
    assert!(have_texts && warnings.len() == texts.len(), "{warnings:#?}");
}

#[test]
fn a_variable_that_the_source_or_a_tool_names_is_not_left_behind_silently() {
    let lab = Lab::new();
    let repo =
        lab.library(r#"#[test] fn home() { std::env::var("HOME").unwrap(); } // "SHOP_DB_2""#);
    let user = lab.home("user").within(&repo);
    let toki = user.with("SHOP_DB", "hunter2").with("CC", "cc").with("UNRELATED", "1");
    assert_name(warnings(&toki, "cargo test", 0), &[]);

    repo.write("tests/db.rs", r#"#[test] fn db() { assert!(std::env::var(r"SHOP_DB").is_err()) }"#);
    let ran = toki.run("cargo test").succeeded();
    assert!(ran.stderr.contains("SHOP_DB is set here and tests/db.rs names it"), "{ran}");
    assert!(!ran.stderr.contains("hunter2"), "{ran}");
    assert_name(warnings(&toki, "cargo test", 0), &[r#"`env = ["SHOP_DB"]`"#]);
    repo.write("toki.toml", "local-env = ['SHOP_*']");
    assert_name(warnings(&toki, "cargo test", 0), &[]);
    repo.write("toki.toml", r#"env = ["SHOP_DB"]"#);
    assert_name(warnings(&toki, "cargo test", 101), &[]);

    repo.write("toki.toml", "");
    repo.write("tests/db.rs", "");
    repo.write("cc/Cargo.toml", "[package]\nname = 'cc'\nedition = '2024'");
    repo.write("cc/src/lib.rs", "");
    repo.write("Cargo.toml", repo.read("Cargo.toml") + "[dependencies]\ncc.path = 'cc'");
    user.run("cargo check").succeeded();
    assert_name(warnings(&toki, "cargo test", 0), &["CC is set here and cc names it"]);
}

#[test]
fn a_failure_names_the_ignored_file_or_empty_folder_that_the_source_or_the_output_names() {
    let lab = Lab::new();
    let repo = lab.library(r#"#[test] fn reads() { std::fs::read(".env").unwrap(); }"#);
    repo.write(".gitignore", "target\n.env\n*.bin\nnotes\n");
    for path in [".env", "data/table.bin", "data/kept.txt", "notes/today"] {
        repo.write(path, "");
    }
    fs::create_dir(repo.0.join("assets")).unwrap();
    let toki = lab.home("user").within(&repo);
    assert_name(warnings(&toki, "cargo check", 0), &[]);
    assert_name(warnings(&toki, "cargo test", 101), &[r#"`include = [".env"]`"#]);

    repo.write("toki.toml", r#"include = [".env"]"#);
    repo.write(
        "tests/t.rs",
        r#"#[test] fn t() { panic!("no data/table{}", ".bin") } // "assets/""#,
    );
    assert_name(warnings(&toki, "cargo test", 101), &["data/table.bin", "\"assets\" was not sent"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_failure_names_the_ignored_file_that_a_build_only_looked_for() {
    // No string in the code, and no output, has the file's name.
    let exists = |name: &str| {
        format!(r#"std::path::Path::new(&{:?}.replace('_', "")).exists()"#, name.replace("", "_"))
    };
    let lab = Lab::new();
    let repo = lab.library("#[test] fn found() { assert!(env!(\"FOUND\") == \"true\") }");
    repo.write(".gitignore", "target\n.env\nlocal\nnotes\n");
    for path in [".env", "local/key", "notes/today"] {
        repo.write(path, "");
    }
    let toki = lab.home("user").within(&repo);

    let (env, missing) = (exists(".env"), exists("notes/tomorrow"));
    repo.write("build.rs", format!("fn main() {{ assert!({missing} || {env}) }}"));
    assert_name(warnings(&toki, "cargo test", 101), &[r#"`include = [".env"]`"#]);

    // The script passes, and the second run reuses its output.
    repo.write(
        "build.rs",
        format!(r#"fn main() {{ println!("cargo:rustc-env=FOUND={{}}", {env}) }}"#),
    );
    for _ in 0..2 {
        assert_name(warnings(&toki, "cargo test", 101), &[r#"`include = [".env"]`"#]);
    }

    repo.write("build.rs", "fn main() {}");
    repo.write(
        "probe/Cargo.toml",
        "[package]\nname = 'probe'\nedition = '2024'\n[lib]\nproc-macro = true",
    );
    repo.write(
        "probe/src/lib.rs",
        format!(
            "use proc_macro::TokenStream as T; #[proc_macro] pub fn probe(t: T) -> T {{ assert!({}); t }}",
            exists("local/key")
        ),
    );
    repo.write("Cargo.toml", repo.read("Cargo.toml") + "[dependencies]\nprobe.path = 'probe'");
    repo.write("src/lib.rs", "probe::probe!();");
    assert_name(warnings(&toki, "cargo check", 101), &[r#"`include = ["local"]`"#]);
    repo.write("toki.toml", "include = ['local']");
    assert_name(warnings(&toki, "cargo check", 0), &[]);
}

#[test]
fn a_failure_names_the_tags_and_the_branch_that_a_build_script_asks_for() {
    let lab = Lab::new();
    let repo = lab.library("");
    let script = |args: &str| {
        let git = r#"std::process::Command::new("git")"#;
        repo.write(
            "build.rs",
            format!("fn main() {{ assert!({git}.args([{args}]).status().unwrap().success()) }}"),
        );
    };
    script(r#""describe", "--tags""#);
    repo.git("tag v1");
    repo.commit();
    let toki = lab.home("user").within(&repo);
    assert_name(warnings(&toki, "cargo check", 101), &["`history = true`"]);
    repo.write("toki.toml", "history = true");
    assert_name(warnings(&toki, "cargo check", 0), &[]);
    script(r#""symbolic-ref", "HEAD""#);
    assert_name(warnings(&toki, "cargo check", 101), &["build.rs may ask Git for the branch"]);
    script(r#""--version""#);
    repo.write("src/lib.rs", r#"const REFS: &str = "refs/heads";"#);
    repo.write("tests/t.rs", "#[test] fn t() { panic!() }");
    assert_name(warnings(&toki, "cargo test", 101), &[]);
}

#[test]
fn line_endings_that_git_converts_are_named_until_they_are_sent_verbatim() {
    let lab = Lab::new();
    let repo = lab.library(
        "#[test] fn unix() { assert_eq!(std::fs::read(\"a.txt\").unwrap(), b\"a\\n\") }\r\n",
    );
    repo.write(".gitattributes", "* text=auto\n*.bat eol=crlf\n");
    repo.write("run.bat", "echo\r\n");
    repo.write("a.txt", "a\n");
    repo.write("LICENSE", "unread\r\n");
    let toki = lab.home("user").within(&repo);
    assert_name(warnings(&toki, "cargo test", 0), &[]);
    repo.write("a.txt", "a\r\n");
    assert_name(warnings(&toki, "cargo test", 0), &[r#"`verbatim = ["a.txt"]`"#]);
    repo.write("toki.toml", r#"verbatim = ["a.txt"]"#);
    assert_name(warnings(&toki, "cargo test", 101), &[]);
}
