//! `toki cargo run` builds on a worker, and runs the program here.

use crate::fixture::{Lab, Repo};

const MAIN: &str = r#"fn main() {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let (local, manifest) = (std::env::var("LOCAL"), std::env::var("CARGO_MANIFEST_DIR").unwrap());
    std::fs::write("ran", format!("{arguments:?} {local:?} {}", manifest.ends_with("shop"))).unwrap();
    std::process::exit(7);
}"#;

#[test]
fn the_program_gets_this_folder_environment_and_arguments_and_runs_only_after_a_good_build() {
    let lab = Lab::new();
    let repo = lab.library("");
    repo.write("src/main.rs", MAIN);
    let toki = lab.home("user").within(repo.0.join("src")).with("LOCAL", "here");
    for (line, arguments) in
        [("run -- --a b", r#"["--a", "b"]"#), ("r -p shop a --b", r#"["a", "--b"]"#)]
    {
        let ran = toki.run(&format!("cargo {line}")).exited(7);
        assert!(!ran.stderr.contains("worker's path"), "{ran}");
        assert_eq!(repo.read("src/ran"), format!("{arguments} Ok(\"here\") true"));
    }
    repo.write("src/ran", "");
    repo.write("src/main.rs", "broken");
    assert!(!toki.run("cargo run").exited(101).stderr.contains("no artefacts"));
    assert_eq!(repo.read("src/ran"), "");
    toki.run("--json cargo run").exited(2);
}

#[test]
fn the_program_is_chosen_as_cargo_does_and_a_path_of_the_workers_in_it_is_named() {
    let lab = Lab::new();
    let repo = lab.library("");
    repo.write("src/bin/a.rs", r#"fn main() { print!("a") }"#);
    repo.write("src/bin/b.rs", r#"fn main() { print!("b") }"#);
    repo.write("examples/c.rs", r#"fn main() { print!("{}", env!("CARGO_MANIFEST_DIR")) }"#);
    let toki = lab.home("user").within(&repo);
    assert!(toki.run("cargo run").exited(125).stderr.contains("several programs: a, b"));
    let gated = "[features]\nx = []\n[[bin]]\nname = 'b'\nrequired-features = ['x']";
    repo.write("Cargo.toml", Repo::manifest("shop", gated));
    assert!(toki.run("cargo run").exited(125).stderr.contains("several programs: a, b"));
    toki.run("cargo run --all-targets").exited(2);
    assert_eq!(toki.run("cargo run --bin a").succeeded().stdout, "a");
    repo.write(
        "Cargo.toml",
        Repo::manifest("shop", "").replace("[lib]", "default-run = 'b'\n[lib]"),
    );
    assert_eq!(toki.run("cargo run").succeeded().stdout, "b");
    assert!(
        toki.run("cargo run --example c").succeeded().stderr.contains("holds the worker's path")
    );
}

#[test]
fn a_named_program_gets_its_packages_folder_and_unapplied_configuration_is_named() {
    let lab = Lab::new();
    let files = [
        ("Cargo.toml", "[workspace]\nmembers = ['a', 'shop']\nresolver = '3'"),
        ("a/Cargo.toml", "[package]\nname = 'a'\nedition = '2024'"),
        ("a/src/main.rs", "fn main() {}"),
        ("shop/Cargo.toml", "[package]\nname = 'shop'\nedition = '2024'"),
        ("shop/src/bin/till.rs", MAIN),
        (".cargo/config.toml", "env.MODE = 'dev'"),
    ];
    let repo = lab.repo("both", &files);
    let ran = lab.home("user").within(&repo).run("cargo run --bin till").exited(7);
    assert!(repo.read("ran").ends_with(" true"));
    assert!(ran.stderr.contains("starts without `env.MODE`"), "{ran}");
}
