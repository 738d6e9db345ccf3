//! Decides whether a command sees its workspace at the project's fixed path.
//!
//! The path exists only in the command's mount namespace. So a command stays at the real path if it
//! is known to need a daemon outside it, or the other users that a user namespace hides.

use std::{fs, path::Path};

use toki_cargo::{CargoInvocation, Config};
use toki_contain::Mount;
use toki_model::Digest;

use crate::{files::Slot, plan::Plan};

/// The runners that need other users, or a daemon.
const RUNNERS: [&str; 5] = ["sudo", "doas", "pkexec", "docker", "podman"];
/// The crates through which tests give paths to a Docker daemon.
const DOCKER_CLIENTS: [&str; 5] =
    ["bollard", "docker-api", "dockertest", "shiplift", "testcontainers"];

/// Returns the mount through which a Cargo command sees its slot, or why it gets none.
pub(crate) fn choose(plan: &Plan, slot: &Slot, cargo: &CargoInvocation) -> Result<Mount, String> {
    plan.fixed_path?;
    if let Some(obstacle) = cargo.config().ok().and_then(|it| obstacle(slot, cargo, it)) {
        return Err(obstacle);
    }
    let name = Digest::of(plan.project.as_str().as_bytes()).to_string();
    Ok(Mount { folder: slot.folder().into(), path: format!("/toki-{}", &name[..8]).into() })
}

fn obstacle(slot: &Slot, cargo: &CargoInvocation, config: &Config) -> Option<String> {
    // sccache's daemon would resolve the path to the workspace that started it.
    if cargo.tool("rustc-wrapper").is_some_and(|wrapper| !wrapper.as_os_str().is_empty()) {
        return Some("a wrapper of rustc may use a daemon, which could not see the path".into());
    }
    let mut compilers =
        ["rustc", "rustc-workspace-wrapper"].into_iter().filter_map(|it| cargo.tool(it));
    if compilers.any(|program| program.ends_with("sccache")) || mentions_sccache(config) {
        return Some("the daemon of sccache could not see the path".into());
    }
    if let Some(folder) = config.inherited_by(slot.folder()) {
        return Some(format!("Cargo would not find {} from there", folder.display()));
    }
    if let Some(runner) = unsuitable_runner(config) {
        return Some(format!("the runner uses {runner}"));
    }
    let lock = fs::read_to_string(cargo.workspace()?.root().folder().join("Cargo.lock")).ok()?;
    let mut names = lock.lines().filter_map(|line| line.strip_prefix("name = "));
    if let Some(client) = names.find(|name| DOCKER_CLIENTS.contains(&name.trim_matches('"'))) {
        return Some(format!("the project uses {client}, and Docker could not see the path"));
    }
    // In a user namespace, root's files belong to nobody, and ssh refuses such a configuration.
    let uses_git = config.get(&["net", "git-fetch-with-cli"]).is_some();
    (uses_git && lock.contains("\"git+ssh:")).then(|| "Git fetches a dependency with ssh".into())
}

/// Whether a variable names sccache as a program, as `CC="sccache cc"` does.
fn mentions_sccache(config: &Config) -> bool {
    let declared = (config.keys(&["env"]).into_iter())
        .filter_map(|name| config.get(&["env", name, "value"]).or(config.get(&["env", name])));
    let declared: Vec<_> = declared.collect();
    let values = config.environment().iter().map(|(_, value)| value);
    (values.chain(declared.iter().filter_map(|setting| setting.value.as_str())))
        .any(|value| value.split_whitespace().any(|word| is_program(word, "sccache")))
}

fn unsuitable_runner(config: &Config) -> Option<&'static str> {
    let in_files = (config.keys(&["target"]).into_iter())
        .filter_map(|target| config.get(&["target", target, "runner"])?.command());
    let in_variables = (config.environment().iter())
        .filter(|(name, _)| name.starts_with("CARGO_TARGET_") && name.ends_with("_RUNNER"))
        .map(|(_, value)| value.split_whitespace().map(str::to_owned).collect());
    let mut words = in_files.chain(in_variables).flatten();
    words.find_map(|word| RUNNERS.into_iter().find(|runner| is_program(&word, runner)))
}

fn is_program(word: &str, name: &str) -> bool {
    Path::new(word).ends_with(name)
}
