//! Tests provisioning, manifests, and the record of provisioned toolchains.

use std::{fs, os::unix::fs::symlink};

use toki_model::{Code, Result, ToolchainRequirement};
use toki_toolchain::{InstallState, Provisioned, ToolchainReport};

use crate::fixture::{FakeMachine, HOST, in_rustup, rust};

impl FakeMachine {
    /// Writes a toolchain manifest for this system, with `tools` as its TOML tables of tools.
    fn manifest(&self, tools: &str) {
        let text = format!("version = 1\nsystems = ['{}']\n{tools}", self.show().system);
        self.write("repo/toki-toolchains-linux-x86_64.toml", &text);
    }

    fn provision(&self) -> Result<Provisioned> {
        toki_toolchain::provision(&self.path("repo"), &self.path("state"), &self.environment)
    }

    /// Returns the report on the machine's toolchains, without installing anything.
    fn show(&self) -> ToolchainReport {
        toki_toolchain::show(&self.path("repo"), &self.path("state"), &self.environment).unwrap()
    }

    /// Creates a machine with the real rustup in private homes, and a fake Rust 1.70.0 to install.
    fn with_distribution() -> Self {
        let mut machine = Self::bare();
        symlink(which::which("rustup").unwrap(), machine.path("bin/rustup")).unwrap();
        machine.proxies();
        let server = format!("file://{}", machine.path("server").display());
        let mut index = "manifest-version = '2'\ndate = '2023-06-01'\n\
                         [renames.clippy]\nto = 'clippy-preview'\n\
                         [profiles]\nminimal = ['rustc', 'cargo', 'rust-std']\n"
            .to_owned();
        let mut rust = format!(
            "[pkg.rust]\nversion = '1.70.0'\n[pkg.rust.target.{HOST}]\navailable = true\n\
             url = '{server}/none.tar.gz'\nhash = '0'\n"
        );
        for (name, kind, file) in [
            ("rustc", "components", "bin/rustc"),
            ("cargo", "components", "bin/cargo"),
            ("rust-std", "components", &format!("lib/rustlib/{HOST}/lib/libstd.rlib")),
            ("clippy-preview", "extensions", "bin/cargo-clippy"),
        ] {
            machine.script(&format!("{name}/{name}/{file}"), &format!("echo {name} 1.70.0"));
            machine.write(&format!("{name}/{name}/manifest.in"), &format!("file:{file}\n"));
            machine.write(&format!("{name}/components"), name);
            machine.write(&format!("{name}/rust-installer-version"), "3");
            let pack =
                "mkdir -p server; tar czf server/$1.tar.gz $1; sha256sum < server/$1.tar.gz > sum";
            machine.shell(pack, &[name]);
            let hash = &fs::read_to_string(machine.path("sum")).unwrap()[..64];
            index += &format!(
                "[pkg.{name}]\nversion = '1.70.0'\n[pkg.{name}.target.{HOST}]\navailable = true\n\
                 url = '{server}/{name}.tar.gz'\nhash = '{hash}'\n"
            );
            rust +=
                &format!("[[pkg.rust.target.{HOST}.{kind}]]\npkg = '{name}'\ntarget = '{HOST}'\n");
        }
        let channel = "server/dist/channel-rust-1.70.0.toml";
        machine.write(channel, &(index + &rust));
        machine.shell("sha256sum $1 > $1.sha256", &[channel]);
        machine.environment.push(("RUSTUP_DIST_SERVER".into(), server.into()));
        machine.manifest("");
        machine.write("repo/rust-toolchain.toml", "[toolchain]\nchannel = '1.70.0'\n");
        machine
    }
}

#[test]
#[ignore = "needs rustup"]
fn provisioning_installs_the_pinned_toolchain_and_later_additions_to_it() {
    let machine = FakeMachine::with_distribution();
    let (plain, clippy) = (rust(Some("1.70.0"), &[]), rust(Some("1.70.0"), &["clippy"]));
    assert_eq!(machine.measure(&plain).unwrap_err().code, Code::ToolchainUnavailable);
    let provisioned = machine.provision().unwrap();
    assert!(provisioned.installed);
    assert_eq!(*machine.measure(&plain).unwrap().toolchain(), provisioned.toolchain);
    assert!(!machine.provision().unwrap().installed);

    assert!(machine.measure(&clippy).is_err());
    let pin = "[toolchain]\nchannel = '1.70.0'\ncomponents = ['clippy']\n";
    machine.write("repo/rust-toolchain.toml", pin);
    assert_eq!(
        machine.provision().unwrap().toolchain,
        *machine.measure(&clippy).unwrap().toolchain()
    );
}

#[test]
#[ignore = "needs rustup"]
fn a_corrupted_tarball_provisions_nothing() {
    let machine = FakeMachine::with_distribution();
    machine.shell("echo x >> server/rustc.tar.gz", &[]);
    let problem = machine.provision().unwrap_err();
    assert!(problem.message.contains("checksum"), "{problem}");
    assert!(!machine.path("state/provisioned.json").exists());
    assert!(machine.measure(&rust(Some("1.70.0"), &[])).is_err());
}

#[test]
fn a_provisioned_worker_refuses_changed_tools_until_it_is_provisioned_again() {
    let (requirement, machine) = (rust(None, &[]), FakeMachine::new());
    machine.write("sdk/include/a.h", "a");
    symlink("..", machine.path("sdk/include/loop")).unwrap();
    machine.script("bin/protoc", "echo libprotoc 3.21.12");
    machine.manifest(&format!(
        "[tools.sdk]\npaths = [{:?}]\n[tools.protoc]\nprogram = 'protoc'\nexpect = '3.21'",
        machine.path("sdk")
    ));
    let live = machine.tools();
    let cargo = format!("echo >> {}", in_rustup("stable", "bin/cargo"));
    for (tool, change) in
        [("sdk", "echo > sdk/b.h"), ("cargo", &cargo), ("protoc", "rm bin/protoc")]
    {
        let provisioned = machine.provision().unwrap().toolchain;
        assert_eq!(
            *live.measure(&requirement, &machine.environment).unwrap().toolchain(),
            provisioned
        );
        machine.shell(change, &[]);
        let drift = live.measure(&requirement, &machine.environment).unwrap_err();
        assert!(drift.code == Code::ToolchainDrift && drift.message.contains(tool), "{drift}");
        let status = machine.show().toolchains.into_iter().find(|it| it.selected).unwrap();
        assert_eq!(
            (status.install_state, status.changed),
            (InstallState::Drifted, vec![tool.to_owned()])
        );
    }
    assert!(machine.measure(&rust(Some("1.80.0"), &[])).is_ok());
    machine.script("bin/node", "echo v22");
    assert_eq!(
        machine.measure(&ToolchainRequirement::Node).unwrap_err().code,
        Code::ToolchainDrift
    );
}

#[test]
fn a_compiler_that_a_request_selects_is_measured_and_is_not_drift() {
    let machine = FakeMachine::new();
    machine.manifest("");
    let provisioned = machine.provision().unwrap().toolchain;
    machine.script("bin/clang", "");
    let declared = [&machine.environment[..], &[("CC".into(), "clang -m64".into())]].concat();
    let measured = machine.tools().measure(&rust(None, &[]), &declared).unwrap();
    assert_eq!(measured.toolchain().differences(&provisioned), ["cc-override"].into());
}

#[test]
fn a_manifest_that_cannot_be_met_says_why() {
    for (tools, text) in [
        ("[tools.a]\nprogam = 'ld'", "the nearest key is `program`"),
        ("[tool.a]", "line 3: unknown key `tool`"),
        ("[tools.a]", "names no file"),
        ("[tools.a]\npaths = ['lib']", "relative path lib"),
        ("[tools.a]\nprogram = 'absent'", "needs absent"),
        ("[tools.a]\nprogram = 'ld'\nexpect = '2'", r#"expects a 2, not "ld 1""#),
    ] {
        let machine = FakeMachine::new();
        machine.manifest(tools);
        let problem = machine.provision().unwrap_err();
        assert!(format!("{} {}", problem.message, problem.hint).contains(text), "{problem:?}");
    }
    let machine = FakeMachine::new();
    machine.write("repo/toki-toolchains-linux-x86_64.toml", "version = 2\nnew = 1");
    assert!(machine.provision().unwrap_err().message.contains("version 2"));
    machine.write("repo/toki-toolchains-linux-x86_64.toml", "version = 1\nsystems = ['other']");
    assert_eq!(machine.provision().unwrap_err().code, Code::PlatformUnsupported);
}

#[test]
fn a_damaged_record_stops_work_until_provisioning_and_a_newer_one_is_left_alone() {
    let machine = FakeMachine::new();
    machine.manifest("");
    let live = machine.tools();
    let measure = || live.measure(&rust(None, &[]), &machine.environment);
    machine.write("state/provisioned.json", "{");
    assert_eq!(measure().unwrap_err().code, Code::StateCorrupt);
    machine.provision().unwrap();
    measure().unwrap();
    machine.write("state/provisioned.json", r#"{"version":2}"#);
    assert_eq!(machine.provision().unwrap_err().code, Code::StateTooNew);
}
