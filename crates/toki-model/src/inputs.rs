//! Refuses arguments that would have a command read its code from outside the source.
//!
//! On a worker that shares the client's disk such a path would work, and the receipt would name a
//! source that was not the one tested.

use toki_cargo_args::{CargoArgs, GivenOption};

use crate::{Code, Command, Problem, RelativePath, Result};

/// Node's options whose value, in the next argument, is not an input file.
const NODE_VALUES: &[&str] =
    &["--test-name-pattern", "--test-skip-pattern", "--test-reporter-destination"];
/// Node's options that load code.
const NODE_LOADERS: &[&str] = &["--require=", "--import=", "--test-reporter=", "--env-file="];

impl Command {
    /// Refuses a path to code that is absolute, or for `rustc` and `node` leaves the repository.
    /// The command starts in `directory`.
    ///
    /// Cargo's relative paths may lead to a folder that is sent with the repository, so those are
    /// checked where the files are.
    pub fn check_inputs(&self, directory: &RelativePath) -> Result<()> {
        let depth = directory.as_str().split('/').filter(|part| !part.is_empty()).count();
        let args = self.args.iter().map(String::as_str);
        let mut pairs = [""].into_iter().chain(args.clone()).zip(args);
        let cargo;
        let outside = match self.program.as_str() {
            "cargo" => {
                cargo = CargoArgs::parse(self.args.clone());
                let options = cargo.options().iter();
                options.filter_map(GivenOption::possible_input_path).find(|path| is_absolute(path))
            }
            "rustc" => pairs.find_map(|(_, arg)| {
                let is_code = arg.ends_with(".rs") && !arg.starts_with('-');
                arg.strip_prefix('@').or(is_code.then_some(arg)).filter(|path| leaves(path, depth))
            }),
            _ => pairs.filter(|(before, _)| !NODE_VALUES.contains(before)).find_map(|(_, arg)| {
                let loaded = NODE_LOADERS.iter().find_map(|option| arg.strip_prefix(option));
                loaded.or((!arg.starts_with('-')).then_some(arg)).filter(|path| leaves(path, depth))
            }),
        };
        match outside {
            Some(path) => Err(Problem::new(
                Code::SourceUnavailable,
                format!("the argument {path:?} names a path outside the source"),
                "give a relative path that stays inside the repository",
            )),
            None => Ok(()),
        }
    }
}

/// Whether a path is absolute on any platform, since the worker's may not be the client's.
pub(crate) fn is_absolute(path: &str) -> bool {
    path.starts_with(['/', '\\'])
        || path.starts_with("file:")
        || matches!(path.as_bytes(), [_, b':', b'/' | b'\\', ..])
}

/// Whether `path` leads out of the root, from a folder that lies `depth` below it.
fn leaves(path: &str, depth: usize) -> bool {
    let step = |depth: usize, part| match part {
        ".." => depth.checked_sub(1),
        "" | "." => Some(depth),
        _ => Some(depth + 1),
    };
    is_absolute(path) || path.split(['/', '\\']).try_fold(depth, step).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_refused(line: &str) -> bool {
        let mut words = line.split(' ');
        Command::new(words.next().unwrap(), words).check_inputs(&"web".parse().unwrap()).is_err()
    }

    #[test]
    fn code_must_come_from_the_source() {
        for line in [
            "node --test /home/ada/shop/a.js",
            "node --test a.js ../../a.js",
            "node --test --import=file:///a.mjs",
            "node --test -r C:\\a.js",
            "rustc /home/ada/shop/lib.rs",
            "rustc lib.rs @/tmp/arguments",
            "cargo test --manifest-path /home/ada/shop/Cargo.toml",
            "cargo test --manifest-path=/Cargo.toml",
            "cargo test -qm/Cargo.toml",
            "cargo -C /home/ada/shop test",
            "cargo test --config /etc/patches.toml",
            "cargo nextest run --archive-file /tmp/tests.tar.zst",
            "cargo test --unknown /home/ada/shop",
        ] {
            assert!(is_refused(line), "{line}");
        }
        for line in [
            "node --test ../test --test-name-pattern /adds/ --test-name-pattern=/tax/",
            "rustc -L /usr/lib ../lib.rs",
            "cargo test --config env.A='/a' --lib /filter",
            "cargo test --manifest-path ../../dep/Cargo.toml -- --manifest-path /x",
        ] {
            assert!(!is_refused(line), "{line}");
        }
    }
}
