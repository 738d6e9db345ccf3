//! What surrounds a build. Dependencies' build scripts see it too, so output is never shared
//! between two keys.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use toki_cargo::option_values;
use toki_model::{Digest, Digester, is_run_time};

use crate::{Plan, record::Stamp, stored::Place};

/// The programs that builds commonly start, and the variables that name others in their place.
const TOOLS: [&str; 9] = ["cargo", "rustc", "cc", "c++", "clang", "ld", "ar", "cmake", "protoc"];
const TOOL_VARIABLES: [&str; 6] =
    ["RUSTC", "RUSTC_WRAPPER", "RUSTC_WORKSPACE_WRAPPER", "CC", "CXX", "AR"];
/// What tools look for in every folder above a project, besides Cargo's configuration.
const INHERITED: [&str; 5] =
    ["Cargo.toml", "clippy.toml", ".clippy.toml", "rust-toolchain", "rust-toolchain.toml"];

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Key {
    root: Place,
    checkout: String,
    variables: BTreeMap<String, Digest>,
    arguments: Digest,
    /// Programs and outside files, each by its path or name.
    tools: BTreeMap<String, Option<Stamp>>,
    /// The compiler of each toolchain that rustup has.
    toolchains: BTreeMap<String, Stamp>,
}

impl Key {
    /// `folder` holds all workspaces.
    pub(crate) fn of(plan: &Plan, folder: &Path) -> Self {
        let variables = (plan.environment.iter())
            .map(|(name, value)| (name.to_string_lossy().into_owned(), value))
            .filter(|(name, _)| !is_run_time(name))
            .map(|(name, value)| (name, Digest::of(value.as_encoded_bytes())))
            .collect();
        let mut arguments = Digester::new("toki.workspace.arguments/v1");
        for argument in option_values(&plan.command.args, "--config") {
            arguments.field(argument);
        }

        let search: Vec<_> = env::split_paths(variable(plan, "PATH").unwrap_or_default()).collect();
        let named = TOOL_VARIABLES.iter().filter_map(|name| variable(plan, name)?.to_str());
        let programs = TOOLS.into_iter().chain(named).map(|name| {
            (name.to_owned(), search.iter().find_map(|folder| program(&folder.join(name))))
        });
        let inherited = (folder.ancestors())
            .flat_map(|above| INHERITED.map(|name| above.join(name)))
            .filter_map(|path| Some((path.display().to_string(), Some(stamp(&path)?))));

        Self {
            root: plan.tree.root().into(),
            checkout: plan.tree.placed().checkout,
            variables,
            arguments: arguments.finish(),
            tools: programs.chain(inherited).collect(),
            toolchains: toolchains(plan),
        }
    }

    /// Why output made under an `earlier` key is of no use under this one, if it is not.
    pub(crate) fn conflict(&self, earlier: &Self) -> Option<String> {
        // Installing one more toolchain changes nothing for the others.
        let updated = (self.toolchains.iter())
            .find(|(name, now)| earlier.toolchains.get(*name).is_some_and(|then| then != *now));
        if let Some(name) = first_difference(&self.variables, &earlier.variables) {
            Some(format!("the variable {} changed", name.escape_debug()))
        } else if let Some(tool) = first_difference(&self.tools, &earlier.tools) {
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

fn variable<'a>(plan: &Plan<'a>, name: &str) -> Option<&'a OsStr> {
    let is_it = |found: &OsStr| found == name || cfg!(windows) && found.eq_ignore_ascii_case(name);
    plan.environment.iter().rfind(|(found, _)| is_it(found)).map(|(_, value)| value.as_os_str())
}

fn stamp(path: &Path) -> Option<Stamp> {
    fs::metadata(path).ok().map(|metadata| Stamp::of(&metadata))
}

fn program(path: &Path) -> Option<Stamp> {
    stamp(path).or_else(|| cfg!(windows).then(|| stamp(&path.with_added_extension("exe")))?)
}

fn toolchains(plan: &Plan) -> BTreeMap<String, Stamp> {
    let home = variable(plan, if cfg!(windows) { "USERPROFILE" } else { "HOME" });
    let rustup = (variable(plan, "RUSTUP_HOME").map(PathBuf::from))
        .or_else(|| Some(Path::new(home?).join(".rustup")));
    let installed = rustup.and_then(|rustup| fs::read_dir(rustup.join("toolchains")).ok());
    (installed.into_iter().flatten().flatten())
        .filter_map(|toolchain| {
            let name = toolchain.file_name().to_string_lossy().into_owned();
            Some((name, program(&toolchain.path().join("bin/rustc"))?))
        })
        .collect()
}
