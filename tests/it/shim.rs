//! The `cargo` shim: which commands it sends to Toki, and that it never calls itself.

use std::{env, fs, path::Path};

use serde_json::Value;

use crate::fixture::{Home, Lab, Process, ProcessOutput, Repo, isolated_command};

/// A shell that has run what `toki shim install` prints.
struct Shell<'a> {
    toki: &'a Home,
    profile: String,
}

impl<'a> Shell<'a> {
    fn new(toki: &'a Home) -> Self {
        Self { toki, profile: toki.run("shim install").succeeded().stdout }
    }

    fn run(&self, directory: impl AsRef<Path>, script: &str) -> ProcessOutput {
        let mut shell = isolated_command("sh");
        shell.args(["-ec", &format!("{}{script}", self.profile)]).current_dir(directory);
        shell.env("TOKI_HOME", &self.toki.path);
        Process::start(shell).finish()
    }

    /// Returns the arguments of every request so far, oldest first.
    fn sent(&self) -> Vec<String> {
        let line = |summary: &Value| {
            let args = summary["command"]["args"].as_array().unwrap();
            args.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
        };
        self.toki.json("list").as_array().unwrap().iter().rev().map(line).collect()
    }
}

#[test]
fn a_test_that_calls_cargo_does_not_start_toki_again() {
    let lab = Lab::new();
    let toki = lab.home("a user's home");
    let shell = Shell::new(&toki);
    // The first call has lost every variable but the PATH, and the second finds the shim anyway.
    let repo = lab.library(&format!(
        r#"#[test] fn calls_cargo() {{
            use std::process::Command;
            let kept = ["PATH", "HOME", "RUSTUP_HOME"].map(|name| Some((name, std::env::var_os(name)?)));
            let (mut bare, mut direct) = (Command::new("cargo"), Command::new({:?}));
            bare.env_clear().envs(kept.into_iter().flatten());
            for cargo in [&mut bare, direct.env_remove("CARGO")] {{
                let checked = cargo.arg("check").env("TOKI_HOME", {:?}).output().unwrap();
                let said = String::from_utf8(checked.stderr).unwrap();
                assert!(said.contains("Finished") && !said.contains("toki:"), "{{said}}");
            }}
        }}"#,
        toki.path.join("shim/cargo"),
        toki.path,
    ));

    // This starts the worker with the shim on its PATH.
    let with_the_path = format!("'{}' --env PATH cargo test", env!("CARGO_BIN_EXE_toki"));
    shell.run(&repo, &with_the_path).succeeded();
    assert!(shell.run(&repo, "cargo test").succeeded().stderr.contains("toki: passed"));
    shell.run(&repo, "TOKI_SHIM=off cargo test").succeeded();
    assert_eq!(shell.sent(), ["test", "test"]);
}

#[test]
fn a_script_runs_what_it_has_just_built_and_other_commands_stay_local() {
    let lab = Lab::new();
    let toki = lab.home("user");
    let shell = Shell::new(&toki);
    let repo = lab.library("");
    repo.write(".cargo/config.toml", "[alias]\nlint = 'check --lib'\ngo = 'run'");
    repo.write("toki.toml", "env = ['WORD']");
    repo.write(
        "src/main.rs",
        r#"fn main() { print!("{}", option_env!("WORD").unwrap_or("local")) }"#,
    );
    assert_eq!(shell.run(&repo, "cargo go").stdout, "local");
    let sent = shell.run(&repo, "WORD=sent cargo build -q; target/debug/shop");
    assert_eq!((&*sent.stdout, &*sent.stderr), ("sent", ""));
    // Local Cargo has nothing to rebuild, and still replaces the fetched program with its own.
    let again = shell.run(&repo, "cargo run");
    assert!(again.stdout == "local" && !again.stderr.contains("Compiling"), "{again}");

    shell.run(&repo, "cargo lint; cargo -V; cargo check --message-format=json").succeeded();
    shell.run(&repo, "CARGO=cargo cargo check").succeeded();
    let loose = Repo(lab.path("loose"));
    loose.write("Cargo.toml", Repo::manifest("loose", ""));
    loose.write("src/lib.rs", "broken");
    shell.run(&loose, "cargo check").exited(101);
    assert_eq!(shell.sent(), ["build -q", "check --lib"]);
}

#[test]
fn installing_and_removing_change_no_file_of_the_users() {
    let lab = Lab::new();
    let toki = lab.home("user");
    let (folder, cargo) = (toki.path.join("shim"), toki.path.join("shim/cargo"));
    assert_eq!(toki.json("shim uninstall")["removed"], false);
    for _ in 0..2 {
        assert_eq!(toki.json("shim install")["active"], false);
    }
    let path = format!("{}:{}", folder.display(), env::var("PATH").unwrap());
    assert_eq!(toki.with("PATH", &path).json("shim install")["active"], true);

    fs::remove_file(&cargo).unwrap();
    fs::write(&cargo, "mine").unwrap();
    toki.assert_fails_with("shim install", "invalid_configuration");
    toki.assert_fails_with("shim uninstall", "invalid_configuration");
    assert_eq!(fs::read_to_string(&cargo).unwrap(), "mine");

    fs::remove_file(&cargo).unwrap();
    toki.run("shim install").succeeded();
    assert_eq!(toki.json("shim uninstall")["removed"], true);
    assert!(!folder.exists());
}

#[test]
fn a_missing_real_cargo_is_reported() {
    let lab = Lab::new();
    let toki = lab.home("user");
    let ran = Shell::new(&toki).run(lab.path(""), r#"PATH="${PATH%%:*}" cargo -V"#).exited(125);
    assert!(ran.stderr.contains("only Toki's shim"), "{ran}");
}

#[test]
fn cargo_run_is_sent_only_if_the_user_asks() {
    let lab = Lab::new();
    let (repo, toki) = (lab.library(""), lab.home("user"));
    repo.write("src/main.rs", r#"fn main() { print!("{}", std::env::args().nth(1).unwrap()) }"#);
    let shell = Shell::new(&toki);
    assert_eq!(
        shell.run(&repo, "cargo run -q a; TOKI_SHIM=run cargo run -q -- --b").succeeded().stdout,
        "a--b"
    );
    assert_eq!(shell.sent(), ["build -q --bins"]);
}
