//! Identifies the host system, and decides whether Toki can provision it.

use std::{fs, path::Path};

use toki_model::{Arch, Code, Os, Platform, Problem, Result};

use crate::manifest::ToolchainManifest;

/// The only Linux distribution that is provisioned without a manifest that names it.
const REFERENCE_LINUX: &str = "ubuntu-24.04";

/// An operating system installation.
pub(crate) struct System {
    pub(crate) platform: Platform,
    /// On Linux `ID-VERSION_ID` from os-release, and otherwise the operating system.
    pub(crate) name: String,
    /// Whether its C library is musl.
    musl: bool,
}

impl System {
    pub(crate) fn host() -> Result<Self> {
        let platform = Platform::host()
            .map_err(|error| unsupported_system(&format!("this machine: {error}")))?;
        if platform.os != Os::Linux {
            return Ok(Self { platform, name: platform.os.to_string(), musl: false });
        }
        let release = fs::read_to_string("/etc/os-release")
            .or_else(|_| fs::read_to_string("/usr/lib/os-release"));
        let name = linux_name(&release.unwrap_or_default());
        // Debian can have musl's loader beside glibc's, and Alpine a substitute for glibc's.
        let has = |loader: &str| Path::new(loader).exists();
        let musl = name.starts_with("alpine")
            || has("/lib/ld-musl-x86_64.so.1") && !has("/lib64/ld-linux-x86-64.so.2");
        Ok(Self { platform, name, musl })
    }

    /// Checks that this system may be provisioned with this manifest, or with none.
    pub(crate) fn check_supported(&self, manifest: Option<&ToolchainManifest>) -> Result<()> {
        let (name, file) = (&self.name, ToolchainManifest::file_name(self.platform));
        let unsupported = |why, hint| Err(Problem::new(Code::PlatformUnsupported, why, hint));
        let named = manifest.map_or(&[][..], |manifest| &manifest.systems);
        match (self.platform.os, self.platform.arch) {
            (Os::Linux, Arch::Aarch64) => Err(unsupported_system("Linux on ARM")),
            (Os::Linux, _) if self.musl => Err(unsupported_system("Linux with musl")),
            (Os::Linux, _) if named.contains(name) => Ok(()),
            (Os::Linux, _) if named.is_empty() && name == REFERENCE_LINUX => Ok(()),
            (Os::Linux, _) => unsupported(
                match named {
                    [] => format!("this system is {name}, and Toki provisions {REFERENCE_LINUX}"),
                    _ => format!("this system is {name}, and {file} is for {}", named.join(", ")),
                },
                format!("name it in {file}, below `version = 1`: `systems = [\"{name}\"]`"),
            ),
            (Os::Windows, Arch::Aarch64) | (Os::Macos, Arch::X86_64) if manifest.is_none() => {
                unsupported(
                    format!("Toki provisions {} only from a manifest", self.platform),
                    format!("add {file} at the root of the checkout"),
                )
            }
            (Os::Windows | Os::Macos, _) => Ok(()),
        }
    }
}

/// Returns the problem for a system that no manifest can make Toki provision.
fn unsupported_system(system: &str) -> Problem {
    Problem::new(
        Code::PlatformUnsupported,
        format!("Toki does not provision {system}"),
        "install the tools yourself; a worker fingerprints those that it finds",
    )
}

/// Returns `ID-VERSION_ID` from the text of an os-release file.
fn linux_name(os_release: &str) -> String {
    let field = |key| {
        let value = os_release.lines().find_map(|line| line.strip_prefix(key));
        value.map(|value| value.trim().trim_matches(['"', '\'']))
    };
    let id = field("ID=").unwrap_or("linux");
    field("VERSION_ID=").map_or(id.to_owned(), |version| format!("{id}-{version}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_supported_systems_are_provisioned() {
        let debian = linux_name("VERSION_ID=\"12\"\nID=debian\nID_LIKE=x\n");
        for (platform, name, musl, systems, admitted) in [
            ("linux-x86_64", REFERENCE_LINUX, false, None, true),
            ("linux-x86_64", REFERENCE_LINUX, false, Some("['debian-12']"), false),
            ("linux-x86_64", &debian, false, None, false),
            ("linux-x86_64", &debian, false, Some("[]"), false),
            ("linux-x86_64", &debian, false, Some("['debian-12']"), true),
            ("linux-x86_64", "void", true, Some("['void']"), false),
            ("linux-aarch64", REFERENCE_LINUX, false, Some("['ubuntu-24.04']"), false),
            ("windows-x86_64", "windows", false, None, true),
            ("macos-aarch64", "macos", false, None, true),
            ("windows-aarch64", "windows", false, None, false),
            ("macos-x86_64", "macos", false, Some("[]"), true),
        ] {
            let system = System { platform: platform.parse().unwrap(), name: name.into(), musl };
            let manifest: Option<ToolchainManifest> = systems
                .map(|list| toml::from_str(&format!("version = 1\nsystems = {list}")).unwrap());
            let refusal =
                system.check_supported(manifest.as_ref()).err().map(|problem| problem.code);
            let expected = (!admitted).then_some(Code::PlatformUnsupported);
            assert_eq!(refusal, expected, "{platform} {name} {systems:?}");
        }
    }
}
