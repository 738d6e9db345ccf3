//! Platforms: operating systems and processor architectures.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Malformed, text::words, tolerant};

words! {
    /// An operating system.
    Os {
        /// Linux.
        Linux = "linux",
        /// macOS.
        Macos = "macos",
        /// Windows.
        Windows = "windows",
    }
}

words! {
    /// A processor architecture.
    Arch {
        /// 64-bit x86.
        X86_64 = "x86_64",
        /// 64-bit Arm.
        Aarch64 = "aarch64",
    }
}

/// An operating system and an architecture. As text it is `OS-ARCH`, such as `linux-x86_64`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct Platform {
    /// The operating system.
    pub os: Os,
    /// The processor architecture.
    pub arch: Arch,
}

tolerant!(Platform { "os": Os, "arch": Arch });

impl Platform {
    /// Returns the platform that this program was built for, or an error if Toki does not support it.
    pub fn host() -> Result<Self, Malformed> {
        Ok(Self { os: std::env::consts::OS.parse()?, arch: std::env::consts::ARCH.parse()? })
    }
}

impl FromStr for Platform {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let (os, arch) = text
            .split_once('-')
            .ok_or_else(|| Malformed::new(text, "OS-ARCH, such as linux-x86_64"))?;
        Ok(Self { os: os.parse()?, arch: arch.parse()? })
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.os, self.arch)
    }
}
