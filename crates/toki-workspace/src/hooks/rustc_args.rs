//! Reads the command line that Cargo gives rustc.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use toki_cargo::{expand_argument_files, normalize};

/// The options that take a value and name no file that rustc's dep-info leaves out.
const HARMLESS_OPTIONS: [&str; 20] = [
    "--allow",
    "--cap-lints",
    "--cfg",
    "--check-cfg",
    "--color",
    "--deny",
    "--diagnostic-width",
    "--edition",
    "--emit",
    "--error-format",
    "--forbid",
    "--force-warn",
    "--json",
    "--remap-path-prefix",
    "--remap-path-scope",
    "--warn",
    "-A",
    "-D",
    "-F",
    "-W",
];

/// The same for the options of `-C` and `-Z`.
const HARMLESS_SETTINGS: [&str; 22] = [
    "codegen-units",
    "debug-assertions",
    "debuginfo",
    "embed-bitcode",
    "embed-metadata",
    "force-frame-pointers",
    "instrument-coverage",
    "linker-plugin-lto",
    "lto",
    "metadata",
    "opt-level",
    "overflow-checks",
    "panic",
    "prefer-dynamic",
    "relocation-model",
    "rpath",
    "split-debuginfo",
    "strip",
    "symbol-mangling-version",
    "target-cpu",
    "target-feature",
    "unstable-options",
];

/// What one compilation reads and writes, as far as its arguments tell.
#[derive(Debug, Default, PartialEq)]
pub(super) struct RustcArgs {
    pub(super) crate_name: String,
    pub(super) crate_types: Vec<String>,
    pub(super) root_file: PathBuf,
    pub(super) out_dir: PathBuf,
    pub(super) incremental: Option<PathBuf>,
    /// The end of every output's name, such as `-0123456789abcdef`. It may be empty.
    pub(super) extra_filename: String,
    /// The direct dependencies' files, with no extension.
    pub(super) externs: Vec<PathBuf>,
    /// The `-C` options that choose the linker.
    pub(super) linker: Vec<String>,
    /// Whether an argument may make rustc or the linker read files that dep-info leaves out.
    pub(super) may_read_more: bool,
}

impl RustcArgs {
    /// Parses the arguments after the compiler's name. Returns none unless they compile a crate.
    pub(super) fn parse(args: &[OsString]) -> Option<Self> {
        let words = expand_argument_files(args)?;
        let (mut words, mut parsed) = (words.iter().map(String::as_str), Self::default());
        while let Some(word) = words.next() {
            let (option, joined) = match word.split_at_checked(2) {
                Some(("--", _)) => word.split_once('=').map_or((word, None), |(a, b)| (a, Some(b))),
                Some((short, rest)) if short.starts_with('-') && !rest.is_empty() => {
                    (short, Some(rest))
                }
                _ => (word, None),
            };
            let mut value = || joined.or_else(|| words.next());
            match option {
                "--print" => return None,
                "--crate-name" => parsed.crate_name = value()?.into(),
                "--crate-type" => parsed.crate_types.push(value()?.into()),
                "--out-dir" => parsed.out_dir = normalize(value()?.as_ref()),
                "--extern" => {
                    let file = value()?.split_once('=').map(|(_, file)| Path::new(file));
                    parsed.externs.extend(file.map(|file| normalize(file).with_extension("")));
                }
                "--target" => parsed.may_read_more |= value()?.ends_with(".json"),
                "-L" => parsed.may_read_more |= !value()?.starts_with("dependency="),
                "-C" | "-Z" => parsed.add_setting(value()?),
                "--test" | "--verbose" => {}
                _ if HARMLESS_OPTIONS.contains(&option) => _ = value()?,
                _ if !option.starts_with('-') && parsed.root_file.as_os_str().is_empty() => {
                    parsed.root_file = word.into();
                }
                _ => parsed.may_read_more = true,
            }
        }
        parsed.out_dir.is_absolute().then_some(parsed)
    }

    /// Returns the path of an output, from the parts of its name before and after the crate's.
    pub(super) fn output(&self, prefix: &str, suffix: &str) -> PathBuf {
        self.out_dir.join(format!("{prefix}{}{}{suffix}", self.crate_name, self.extra_filename))
    }

    /// Returns the path by which dependents name this crate, with no extension.
    pub(super) fn crate_id(&self) -> PathBuf {
        self.output("lib", "")
    }

    pub(super) fn has_crate_type(&self, kind: &str) -> bool {
        self.crate_types.iter().any(|given| given == kind)
    }

    fn add_setting(&mut self, setting: &str) {
        let (name, value) = setting.split_once('=').unwrap_or((setting, ""));
        match name {
            "extra-filename" => self.extra_filename = value.into(),
            "incremental" => self.incremental = Some(normalize(value.as_ref())),
            _ => self.may_read_more |= !HARMLESS_SETTINGS.contains(&name),
        }
        if matches!(name, "linker" | "linker-flavor") {
            self.linker.push(format!("-C{setting}"));
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    const LIBRARY: &str = "--crate-name shop --edition=2021 src/lib.rs --crate-type lib \
        --emit=dep-info,link -C embed-bitcode=no --warn=unused --check-cfg cfg(test) \
        -C extra-filename=-01 --out-dir /t/deps -L dependency=/t/deps --extern cart=/t/libcart.rlib";

    fn parse(more: &str) -> Option<RustcArgs> {
        let line = format!("{LIBRARY} {more}");
        RustcArgs::parse(&line.split_whitespace().map(Into::into).collect::<Vec<_>>())
    }

    #[test]
    fn a_plain_library_reads_only_what_its_dep_info_lists() {
        let args = parse("--extern proc_macro -Dwarnings --target x86_64-unknown-none").unwrap();
        assert_eq!(args.crate_id(), Path::new("/t/deps/libshop-01"));
        assert_eq!(args.externs, [Path::new("/t/libcart")]);
        assert_eq!((&*args.root_file, args.may_read_more), (Path::new("src/lib.rs"), false));
    }

    #[test]
    fn any_argument_that_is_not_known_to_be_harmless_may_read_more() {
        let others =
            ["-Clink-arg=-Tx", "-L native=.", "-l z", "--target=a.json", "-Z new", "--new"];
        for more in others {
            assert!(parse(more).unwrap().may_read_more, "{more}");
        }
        assert_eq!(parse("--print=cfg"), None);
    }

    #[test]
    fn a_file_of_arguments_reads_as_those_arguments() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, LIBRARY.split_whitespace().collect::<Vec<_>>().join("\n")).unwrap();
        assert_eq!(RustcArgs::parse(&[format!("@{}", file.path().display()).into()]), parse(""));
    }
}
