//! Operating systems and architectures.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Malformed, text::words};

words! {
    Os {
        Linux = "linux",
        Macos = "macos",
        Windows = "windows",
    }
}

words! {
    Arch {
        X86_64 = "x86_64",
        Aarch64 = "aarch64",
    }
}

/// Written `OS-ARCH`, as in `linux-x86_64`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct Platform {
    pub os: Os,
    pub arch: Arch,
}

impl Platform {
    /// The platform that this program was built for, if Toki runs commands on it.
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
