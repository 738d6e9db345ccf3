//! Works out which toolchain a command requires, by rustup's rules and from the source alone.

use std::{collections::BTreeSet, path::Path};

use serde::Deserialize;
use toki_cargo::Invocation;
use toki_model::{
    Code, Operation, Problem, Program, Result, RustRequirement, ToolchainRequirement, is_plain_name,
};

use crate::document::{TomlFile, read_if_present};

/// The names of toolchain files. Where a folder has both, rustup reads the first.
const FILES: [&str; 2] = ["rust-toolchain", "rust-toolchain.toml"];

/// Returns the toolchain that a command requires in the checkout at `root`. Toolchain files above
/// the root are ignored, because they are not sent to the worker.
pub fn required_toolchain(invocation: &Invocation, root: &Path) -> Result<ToolchainRequirement> {
    required_toolchain_with(invocation, root, |path| read_file(&root.join(path)))
}

/// Like [`required_toolchain`], for files that are not on disk, such as a commit's. The paths that
/// `read` is given are relative to `root`.
pub fn required_toolchain_with(
    invocation: &Invocation,
    root: &Path,
    read: impl FnMut(&Path) -> Result<Option<Vec<u8>>>,
) -> Result<ToolchainRequirement> {
    let Ok(directory) = invocation.start().strip_prefix(root) else {
        let (directory, root) = (invocation.start().display(), root.display());
        return Err(Problem::internal(format_args!("{directory} is outside {root}")));
    };
    if invocation.command().toolchain_program() == Program::Node {
        return Ok(ToolchainRequirement::Node);
    }
    let mut requirement = match invocation.toolchain() {
        Some(name) if is_plain_name(name) => {
            RustRequirement { channel: Some(name.into()), ..RustRequirement::default() }
        }
        Some(name) => {
            let message = format!("{name:?} is not the name of a toolchain");
            return Err(Problem::new(Code::CommandNotAllowed, message, "write it like +nightly"));
        }
        None => ToolchainPin::nearest(directory, read)?.requirement,
    };
    requirement.components.extend(match invocation.operation() {
        Ok(Operation::CargoClippy) => Some("clippy".to_owned()),
        Ok(Operation::CargoFmt) => Some("rustfmt".to_owned()),
        _ => None,
    });
    Ok(ToolchainRequirement::Rust(requirement))
}

/// The toolchain that a `rust-toolchain` file pins. The default value selects the worker's default.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct ToolchainPin {
    pub(crate) requirement: RustRequirement,
    /// The rustup profile to install it with.
    pub(crate) profile: Option<String>,
}

/// The contents of `rust-toolchain.toml`. Other keys are ignored, as rustup ignores them.
#[derive(Deserialize)]
struct ToolchainFile {
    toolchain: ToolchainTable,
}

/// The `[toolchain]` table.
#[derive(Default, Deserialize, PartialEq)]
struct ToolchainTable {
    channel: Option<String>,
    path: Option<String>,
    components: Option<BTreeSet<String>>,
    targets: Option<BTreeSet<String>>,
    profile: Option<String>,
}

impl ToolchainPin {
    /// Reads the toolchain file at the root of a checkout.
    pub(crate) fn of_checkout(root: &Path) -> Result<Self> {
        Self::nearest(Path::new(""), |path| read_file(&root.join(path)))
    }

    /// Reads the toolchain file in `directory`, or else in its nearest ancestor that has one.
    fn nearest(
        directory: &Path,
        mut read: impl FnMut(&Path) -> Result<Option<Vec<u8>>>,
    ) -> Result<Self> {
        for path in directory.ancestors().flat_map(|folder| FILES.map(|name| folder.join(name))) {
            if let Some(bytes) = read(&path)? {
                return Self::parse(&path, &bytes);
            }
        }
        Ok(Self::default())
    }

    /// Parses a toolchain file: TOML, or in `rust-toolchain` a single line with the channel.
    fn parse(path: &Path, bytes: &[u8]) -> Result<Self> {
        const EXAMPLE: &str =
            r#"write `[toolchain]`, and below it a line like `channel = "1.95.0"`"#;
        let document = TomlFile::new(path, bytes)?;
        let table = match document.text.trim() {
            "" => ToolchainTable::default(),
            line if path.extension().is_none() && !line.contains(['\n', '=']) => {
                ToolchainTable { channel: Some(line.to_owned()), ..ToolchainTable::default() }
            }
            _ => document.parse::<ToolchainFile>()?.toolchain,
        };
        if table == ToolchainTable::default() {
            return Err(document.invalid("it names no toolchain", EXAMPLE));
        }
        let ToolchainTable { channel, path, components, targets, profile } = table;
        if let Some(path) = path {
            let why = format!("`path = {path:?}` names a toolchain by its path on one machine");
            return Err(document.invalid(why, "give a `channel`, or pass +toolchain"));
        }
        let (components, targets) = (components.unwrap_or_default(), targets.unwrap_or_default());
        let mut names = channel.iter().chain(&components).chain(&targets).chain(&profile);
        if let Some(name) = names.find(|name| !is_plain_name(name)) {
            let why =
                format!("{name:?} is not the name of a channel, component, target or profile");
            return Err(document.invalid(why, "spell it as rustup does"));
        }
        Ok(Self { requirement: RustRequirement { channel, components, targets }, profile })
    }
}

/// Reads `path` if it is a file. A folder with a toolchain file's name is ignored.
fn read_file(path: &Path) -> Result<Option<Vec<u8>>> {
    if path.is_file() { read_if_present(path) } else { Ok(None) }
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_channel_is_read_exactly_or_refused_in_every_encoding(
            channel in "[-a-z0-9./é ]{1,6}",
            newline in "\r?\n",
            mark in "\u{feff}?",
            wide: bool,
        ) {
            let text = format!("{mark}[toolchain]{newline}channel = '{channel}'{newline}");
            let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let bytes = if wide { utf16 } else { text.into_bytes() };
            let read = ToolchainPin::parse(Path::new(FILES[1]), &bytes).ok().map(|pin| pin.requirement.channel);
            let usable = !channel.contains(['/', ' ']) && !channel.starts_with(['-', '.']);
            prop_assert_eq!(read, usable.then_some(Some(channel)));
        }
    }
}
