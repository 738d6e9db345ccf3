//! Tests which toolchain a command requires.

use std::fs;

use toki_cargo::{Invocation, StartingPoint};
use toki_model::{Command, Environment, Problem};

/// Returns, as JSON, the requirement of a command that runs in `repo/a/b` among these files.
fn requirement(line: &str, files: &[(&str, &str)]) -> Result<String, Problem> {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("repo");
    fs::create_dir_all(root.join("a/b")).unwrap();
    for (path, text) in files {
        fs::write(root.join(path), text).unwrap();
    }
    let mut words = line.split(' ');
    let command = Command::new(words.next().unwrap(), words);
    let none = &Environment::default();
    let start = StartingPoint { directory: &root.join("a/b"), environment: none, declared: none };
    let requirement =
        toki_toolchain::required_toolchain(&Invocation::resolve(&command, start), &root);
    Ok(serde_json::to_string(&requirement?).unwrap())
}

#[test]
fn the_command_line_overrides_the_nearest_file_which_overrides_the_default() {
    let outer = ("rust-toolchain.toml", "[toolchain]\nchannel = 'beta'\ntargets = ['wasm']");
    let inner = ("a/rust-toolchain", "\u{feff}1.80.0\r\n\r\n");
    for (line, files, expected) in [
        ("cargo test", &[("../rust-toolchain", "beta")][..], r#"{"rust":{}}"#),
        ("cargo test", &[outer], r#"{"rust":{"channel":"beta","targets":["wasm"]}}"#),
        ("cargo fmt --check", &[], r#"{"rust":{"components":["rustfmt"]}}"#),
        (
            "cargo clippy",
            &[outer, inner],
            r#"{"rust":{"channel":"1.80.0","components":["clippy"]}}"#,
        ),
        ("rustc +nightly x.rs", &[outer], r#"{"rust":{"channel":"nightly"}}"#),
        ("node --test", &[outer], r#""node""#),
    ] {
        assert_eq!(requirement(line, files).unwrap(), expected, "{line}");
    }
}

#[test]
fn an_unusable_file_is_refused_by_name() {
    for (text, cause) in [
        ("[toolchain]\npath = '/opt/rust'", r#"`path = "/opt/rust"`"#),
        ("[toolchain]\nchannel = '--help'", r#""--help" is not the name"#),
        ("[toolchain]\nchanel = 'beta'", "names no toolchain"),
        ("[toolchain]\nchannel = 1.80", "line 2"),
        ("", "names no toolchain"),
    ] {
        let message =
            requirement("cargo test", &[("rust-toolchain.toml", text)]).unwrap_err().message;
        assert!(
            message.starts_with("rust-toolchain.toml: ") && message.contains(cause),
            "{message}"
        );
    }
}
