//! The variables and tools of a build, by their contents. Dependencies' build scripts see them too,
//! so a workspace serves only one key.

use std::{collections::BTreeMap, env::consts::EXE_EXTENSION, fs, path::Path};

use serde::{Deserialize, Serialize};
use toki_cargo::{CargoArgs, tool_home, variable};
use toki_model::{Digest, Digester, VariableClass};

use super::file_digests::FileDigests;
use crate::{
    files::{StoredPath, storage},
    plan::Plan,
};

/// The programs that builds commonly start, and the variables that name others in their place.
const TOOLS: [&str; 9] = ["cargo", "rustc", "cc", "c++", "clang", "ld", "ar", "cmake", "protoc"];
const TOOL_VARIABLES: [&str; 6] =
    ["RUSTC", "RUSTC_WRAPPER", "RUSTC_WORKSPACE_WRAPPER", "CC", "CXX", "AR"];
/// What tools look for in every folder above a project, besides Cargo's configuration.
const INHERITED: [&str; 5] =
    ["Cargo.toml", "clippy.toml", ".clippy.toml", "rust-toolchain", "rust-toolchain.toml"];

/// All that a build depends on besides the source and Cargo's configuration.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Key {
    /// Whether the command is Cargo. Others see their workspace at another path.
    pub(super) is_cargo: bool,
    /// Whether the request and the worker allow the fixed path.
    allows_fixed_path: bool,
    root: StoredPath,
    checkout: String,
    variables: BTreeMap<String, Digest>,
    arguments: Digest,
    /// Programs and outside files, each by its path or name.
    tools: BTreeMap<String, Option<Digest>>,
    /// The compiler of each toolchain that rustup has.
    toolchains: BTreeMap<String, Digest>,
}

impl Key {
    /// Returns the key of a command whose workspace will be in `folder`.
    pub(super) fn of(plan: &Plan, folder: &Path, digests: &FileDigests) -> Self {
        let variables = (plan.environment.iter())
            .map(|(name, value)| (name.to_string_lossy().into_owned(), value))
            .filter(|(name, _)| !VariableClass::RunTime.includes(name))
            .map(|(name, value)| (name, Digest::of(value.as_encoded_bytes())))
            .collect();
        let mut arguments = Digester::new("toki.workspace.arguments/v1");
        // The aliases are in the source, which is not placed yet. A `--config` in one is covered by
        // the digest of the configuration.
        for argument in CargoArgs::parse(plan.command.args.clone()).config_values() {
            arguments.field(argument);
        }

        let variable = |name| variable(plan.environment, name);
        let named = TOOL_VARIABLES.into_iter().filter_map(|name| variable(name)?.to_str());
        let programs = TOOLS.into_iter().chain(named).map(|name| {
            let found = which::which_in(name, variable("PATH"), folder).ok();
            (name.to_owned(), found.and_then(|program| digests.of(&program)))
        });
        let inherited = (folder.ancestors())
            .flat_map(|above| INHERITED.map(|name| above.join(name)))
            .filter_map(|path| Some((path.display().to_string(), Some(digests.of(&path)?))));

        Self {
            is_cargo: plan.command.program == "cargo",
            allows_fixed_path: plan.fixed_path.is_ok(),
            root: plan.tree.root().into(),
            checkout: plan.tree.placed().checkout,
            variables,
            arguments: arguments.finish(),
            tools: programs.chain(inherited).collect(),
            toolchains: toolchains(plan, digests),
        }
    }

    /// Returns why output made under an `earlier` key is of no use under this one, if it is not.
    pub(crate) fn conflict(&self, earlier: &Self) -> Option<String> {
        let is_other_path = self.is_cargo && self.allows_fixed_path != earlier.allows_fixed_path;
        (self.variable_conflict(earlier))
            .or_else(|| self.tool_conflict(earlier))
            .or_else(|| is_other_path.then(|| "the fixed path was turned on or off".to_owned()))
    }

    /// Returns which variable differs from an `earlier` key's, if any does.
    pub(crate) fn variable_conflict(&self, earlier: &Self) -> Option<String> {
        let name = first_difference(&self.variables, &earlier.variables)?;
        Some(format!("the variable {} changed", name.escape_debug()))
    }

    /// Whether an `earlier` key differs at most in the path, and in variables that rustc itself does
    /// not read.
    pub(super) fn compiles_like(&self, earlier: &Self) -> bool {
        let mut names = self.variables.keys().chain(earlier.variables.keys());
        let is_same = |name: &String| self.variables.get(name) == earlier.variables.get(name);
        names.all(|name| is_same(name) || !VariableClass::ConfiguresTools.includes(name))
            && self.tool_conflict(earlier).is_none()
    }

    /// Returns the digest that a seed must have to serve this key on a machine with this `system`.
    pub(crate) fn for_seeds(&self, system: &Digest) -> Digest {
        let bytes = postcard::to_stdvec(self).expect("a key is plain data");
        let mut digester = Digester::new("toki.workspace.seed-key/v1");
        digester.field(storage::VERSION).field(system.as_bytes()).field(bytes).finish()
    }

    fn tool_conflict(&self, earlier: &Self) -> Option<String> {
        // Installing one more toolchain changes nothing for the others.
        let updated = (self.toolchains.iter())
            .find(|(name, now)| earlier.toolchains.get(*name).is_some_and(|then| then != *now));
        if let Some(tool) = first_difference(&self.tools, &earlier.tools) {
            Some(format!("the worker's {tool} changed"))
        } else if let Some((name, _)) = updated {
            Some(format!("the toolchain {name} changed"))
        } else if self.arguments != earlier.arguments {
            Some("the --config arguments changed".to_owned())
        } else if (&self.root, &self.checkout) != (&earlier.root, &earlier.checkout) {
            Some("the source is laid out differently".to_owned())
        } else {
            None
        }
    }
}

fn first_difference<'a, V: PartialEq>(
    one: &'a BTreeMap<String, V>,
    other: &'a BTreeMap<String, V>,
) -> Option<&'a String> {
    one.keys().chain(other.keys()).find(|name| one.get(*name) != other.get(*name))
}

fn toolchains(plan: &Plan, digests: &FileDigests) -> BTreeMap<String, Digest> {
    let rustup = tool_home(plan.environment, "RUSTUP_HOME", ".rustup");
    let installed = rustup.and_then(|rustup| fs::read_dir(rustup.join("toolchains")).ok());
    (installed.into_iter().flatten().flatten())
        .filter_map(|toolchain| {
            let name = toolchain.file_name().to_string_lossy().into_owned();
            let rustc = toolchain.path().join("bin/rustc").with_extension(EXE_EXTENSION);
            Some((name, digests.of(&rustc)?))
        })
        .collect()
}
