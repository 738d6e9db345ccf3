//! Tests fingerprints, the probe cache, and the detection of drift.

use std::{collections::BTreeSet, env, process::Command, thread};

use toki_model::{Code, ToolchainRequirement};
use toki_toolchain::Tools;

use crate::fixture::{FakeMachine, HOST, in_rustup, rust};

#[test]
fn two_pins_each_get_their_own_toolchain_or_an_error() {
    let machine = FakeMachine::new();
    let stable = machine.measure(&rust(None, &["clippy"])).unwrap();
    let old = machine.measure(&rust(Some("1.80.0"), &[])).unwrap();
    assert_ne!(stable.toolchain().digest, old.toolchain().digest);
    assert_eq!(
        old.selecting_variables()[0],
        ("RUSTUP_TOOLCHAIN".into(), format!("1.80.0-{HOST}").into())
    );
    let refusal = machine.measure(&rust(Some("1.80.0"), &["clippy"])).unwrap_err();
    assert_eq!(refusal.code, Code::ToolchainUnavailable);
    assert!(refusal.message.ends_with("without the component clippy"), "{refusal}");
    assert_eq!(
        machine.measure(&ToolchainRequirement::Node).unwrap().toolchain().tools[0].version,
        "v20.1.0"
    );
}

#[test]
fn the_digest_depends_on_contents_and_not_on_paths() {
    let (requirement, machine) = (rust(None, &[]), FakeMachine::new());
    let mut before = machine.measure(&requirement).unwrap();
    assert_eq!(before.toolchain(), FakeMachine::new().measure(&requirement).unwrap().toolchain());
    let tools = machine.tools();
    let std = (format!("rust-std-{HOST}"), format!("lib/rustlib/{HOST}/lib/libnew.rlib"));
    let driver = format!("lib/librustc_driver-1{}", env::consts::DLL_SUFFIX);
    for (tool, path) in [
        ("rustc", in_rustup("stable", &driver)),
        (&std.0, in_rustup("stable", &std.1)),
        ("cargo", "front/cargo".into()),
        ("cc", "bin/as".into()),
        ("ld", "bin/ld".into()),
        ("nextest", "cargo/bin/cargo-nextest".into()),
    ] {
        machine.script(&path, "echo changed");
        let after = tools.measure(&requirement, &machine.environment).unwrap();
        assert_eq!(after.toolchain().differences(before.toolchain()), [tool].into());
        before = after;
    }
}

#[test]
fn a_tool_that_is_touched_mid_run_is_drift_even_if_it_is_put_back() {
    let std = in_rustup("stable", &format!("lib/rustlib/{HOST}/lib/libstd.rlib"));
    for (path, change) in [
        (std.as_str(), r#"cp -p $1 old; echo x > $1; cat old > $1; touch -r old $1"#),
        ("bin/ld", "mv $1 old; cp bin/cc $1; mv old $1"),
        ("bin/cargo", "ln -sf cc $1; ln -sf rustup $1"),
        ("front/cc", "mkdir front; cp bin/ld $1"),
        (&in_rustup("stable", "bin/rustc"), "rm $1"),
    ] {
        let machine = FakeMachine::new();
        let measured = machine.measure(&rust(None, &[])).unwrap();
        machine.script("bin/unrelated", "");
        assert_eq!(measured.recheck(), Ok(()));
        machine.shell(change, &[path]);
        let drift = measured.recheck().unwrap_err();
        assert!(drift.code == Code::ToolchainDrift && drift.message.contains(path), "{drift}");
    }
}

#[test]
fn probes_are_shared_in_flight_reused_after_a_restart_and_redone_after_damage() {
    let (requirement, machine) = (rust(None, &[]), FakeMachine::new());
    let tools = machine.tools();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| tools.measure(&requirement, &machine.environment).unwrap());
        }
    });
    let runs = machine.runs();
    assert!(runs.contains(&"rustc --version".to_owned()));
    assert_eq!(runs.len(), BTreeSet::from_iter(&runs).len(), "{runs:?}");

    let restarted = machine.measure(&requirement).unwrap();
    assert_eq!(machine.runs(), [""; 0]);
    machine.shell("sed 's/ld 1/ld 2/' $1 > new; mv new $1", &["state/tool-probes-v1"]);
    assert_eq!(machine.measure(&requirement).unwrap().toolchain(), restarted.toolchain());
    assert_eq!(machine.runs().len(), runs.len());
}

#[test]
fn listing_offers_runs_no_tool_and_gives_only_current_digests() {
    let machine = FakeMachine::new();
    let tools = machine.tools();
    let known = || Vec::from_iter(tools.offers().iter().map(|offer| offer.digest.is_some()));
    assert_eq!(known(), [false; 3]);
    assert!(!machine.path("log").exists());
    assert_eq!(tools.measure_all(), []);
    let digest = machine.measure(&rust(None, &[])).unwrap().toolchain().digest;
    assert_eq!(rust(None, &[]).resolve(&tools.offers()).unwrap().digest, Some(digest));
    machine.script("bin/node", "echo v22");
    assert_eq!(known(), [true, true, false]);
}

#[test]
fn without_rustup_the_compiler_is_selected_by_its_version_or_channel() {
    let machine = FakeMachine::bare();
    assert!(machine.measure(&rust(None, &[])).unwrap_err().message.ends_with("no Rust toolchain"));
    machine.sysroot(".", "1.85.1");
    for channel in [None, Some("stable"), Some("1.85"), Some("1.85.1")] {
        let measured = machine.measure(&rust(channel, &[])).unwrap();
        assert!(measured.toolchain().tools.iter().any(|tool| tool.version == "rustc 1.85.1"));
    }
    assert!(machine.measure(&rust(Some("nightly"), &[])).is_err());
}

#[test]
fn the_real_compiler_runs_under_the_pins_as_it_was_measured() {
    let (state, environment) = (tempfile::tempdir().unwrap(), Vec::from_iter(env::vars_os()));
    let tools = Tools::open(state.path(), &environment).unwrap();
    let measured = tools.measure(&rust(None, &[]), &environment).unwrap();
    let text = Command::new("rustc")
        .arg("-V")
        .envs(measured.selecting_variables().to_vec())
        .output()
        .unwrap();
    let tool = |name| measured.toolchain().tools.iter().find(|tool| tool.name == name).unwrap();
    assert_eq!(tool("rustc").version, String::from_utf8_lossy(&text.stdout).trim());
    assert!(!tool("cc").version.is_empty());
    assert_eq!(measured.recheck(), Ok(()));
}
