//! `toki-toolchains-<os>-<arch>.toml`: the tools besides Rust that a project's builds depend on.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use toki_model::{Code, Platform, Problem, Result, Toolchain};

use crate::document::{TomlFile, Versioned, read_if_present};

const VERSION: u32 = 1;

/// The tools that a manifest lists, by name.
pub(crate) type ManifestTools = BTreeMap<String, ManifestTool>;

/// The contents of a toolchain manifest.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ToolchainManifest {
    #[serde(rename = "version")]
    _version: u32,
    /// The Linux systems that it is written for, such as `debian-12`.
    #[serde(default)]
    pub(crate) systems: Vec<String>,
    #[serde(default)]
    pub(crate) tools: ManifestTools,
}

/// One `[tools.NAME]` table of a manifest.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct ManifestTool {
    /// Its executable: a name on the `PATH`, or an absolute path.
    pub(crate) program: Option<String>,
    version_args: Option<Vec<String>>,
    /// A version that the program must report.
    expect: Option<String>,
    /// More files and folders to measure, as absolute paths.
    #[serde(default)]
    pub(crate) paths: Vec<PathBuf>,
}

impl ManifestTool {
    /// Returns the arguments that make the program print its version.
    pub(crate) fn version_args(&self) -> Vec<&str> {
        let given = self.version_args.as_ref();
        given.map_or(vec!["--version"], |args| args.iter().map(String::as_str).collect())
    }

    /// Returns what is wrong with this entry, if anything, and a hint on how to correct it.
    fn validation_error(&self, platform: Platform) -> Option<(String, &'static str)> {
        let relative = self.paths.iter().find(|path| !path.is_absolute());
        if let Some(path) = relative.filter(|_| Platform::host().is_ok_and(|it| it == platform)) {
            let why = format!("has the relative path {}", path.display());
            return Some((why, "give an absolute path; the source's own files need no entry"));
        }
        match (&self.program, self.paths.is_empty(), &self.expect) {
            (None, true, _) => Some(("names no file".into(), "give it a `program` or `paths`")),
            (None, _, Some(_)) => {
                Some(("has `expect` but no `program`".into(), "leave out `expect`"))
            }
            _ => None,
        }
    }
}

impl ToolchainManifest {
    pub(crate) fn file_name(platform: Platform) -> String {
        format!("toki-toolchains-{platform}.toml")
    }

    /// Reads the manifest for `platform` at the `root` of a checkout, if there is one.
    pub(crate) fn read(root: &Path, platform: Platform) -> Result<Option<Self>> {
        let name = Self::file_name(platform);
        let bytes = read_if_present(&root.join(&name))?;
        bytes.map(|bytes| Self::parse(&TomlFile::new(name.as_ref(), &bytes)?, platform)).transpose()
    }

    fn parse(document: &TomlFile, platform: Platform) -> Result<Self> {
        // Check the version first: a newer manifest may have keys that this release does not know.
        if let Ok(Versioned { version }) = document.parse()
            && version != VERSION
        {
            let why = format!("it has version {version}, and this Toki reads version {VERSION}");
            return Err(document.invalid(why, "upgrade Toki, or correct the version"));
        }
        let manifest: Self = document.parse()?;
        for (name, tool) in &manifest.tools {
            if let Some((why, hint)) = tool.validation_error(platform) {
                return Err(document.invalid(format_args!("the tool {name} {why}"), hint));
            }
        }
        Ok(manifest)
    }

    /// Checks the versions that the manifest expects.
    pub(crate) fn check(&self, toolchain: &Toolchain) -> Result<()> {
        for (name, tool) in &self.tools {
            let Some(expected) = &tool.expect else { continue };
            // A manifest's tool may share its name with one that Toki finds by itself.
            let named = toolchain.tools.iter().filter(|tool| tool.name == *name);
            let output: Vec<_> = named.map(|tool| tool.version.as_str()).collect();
            if !output.iter().any(|version| mentions(version, expected)) {
                return Err(Problem::new(
                    Code::ToolchainUnavailable,
                    format!("the manifest expects {name} {expected}, not {:?}", output.join("; ")),
                    "install that version, or change `expect`",
                ));
            }
        }
        Ok(())
    }
}

/// Whether `text` contains `version`: `3.2` is in `v3.2.1`, but in neither `3.21` nor `1.3.2`.
fn mentions(text: &str, version: &str) -> bool {
    text.match_indices(version).any(|(start, _)| {
        !text[..start].ends_with(|c: char| c.is_ascii_digit() || c == '.')
            && !text[start + version.len()..].starts_with(|c: char| c.is_ascii_digit())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_is_a_valid_example_for_each_platform() {
        let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../toolchains");
        for platform in
            ["linux-x86_64", "macos-aarch64", "macos-x86_64", "windows-aarch64", "windows-x86_64"]
        {
            let manifest =
                ToolchainManifest::read(&examples, platform.parse().unwrap()).unwrap().unwrap();
            assert!(!manifest.tools.is_empty(), "{platform}");
        }
    }

    #[test]
    fn versions_match_by_whole_numbers() {
        assert!(mentions("tool v3.2.1", "3.2") && mentions("13.2 3.2", "3.2"));
        assert!(!mentions("tool 3.21", "3.2") && !mentions("tool 1.3.2", "3.2"));
    }
}
