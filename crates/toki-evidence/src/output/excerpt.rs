//! Makes output fit for a receipt: bounded, and free of secrets and of the worker's paths.

use std::{
    cmp::Reverse,
    ffi::OsString,
    path::{MAIN_SEPARATOR, MAIN_SEPARATOR_STR, Path, PathBuf},
    sync::Arc,
};

use toki_model::{abridge_output, looks_secret};

/// The most bytes of an excerpt.
const MAX_BYTES: usize = 256 << 10;
/// A shorter value, such as the `1` of a switch, is in every text by chance.
const SHORTEST_SECRET: usize = 4;

/// A remover of secrets and of the worker's paths from text.
#[derive(Clone, Default)]
pub(crate) struct Redactor {
    /// The longest first.
    secrets: Arc<[String]>,
    /// The repository's root, and then each folder above it that is part of the source.
    folders: Arc<[PathBuf]>,
}

impl Redactor {
    pub(crate) fn new(
        root: &Path,
        environment: impl Iterator<Item = (OsString, OsString)>,
    ) -> Self {
        let mut secrets = Vec::new();
        for (name, value) in environment {
            // A shell's `PWD` is its folder, not a password.
            if name != "PWD" && looks_secret(&name.to_string_lossy()) {
                // Output is read by line, and assertions print values with escapes.
                for line in value.to_string_lossy().lines().map(str::trim) {
                    let (in_rust, in_node) = (format!("{line:?}"), line.replace('\\', r"\\"));
                    secrets.extend([line, &in_rust[1..in_rust.len() - 1]].map(str::to_owned));
                    secrets.extend([in_node.replace('\'', r"\'"), in_node]);
                }
            }
        }
        secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        secrets.dedup();
        Self { secrets: secrets.into(), folders: [root.to_owned()].into() }
    }

    /// Also makes the paths relative that are outside the repository but inside `source_folder`.
    pub(crate) fn with_source_folder(self, source_folder: &Path) -> Self {
        let above = (self.folders.iter().flat_map(|root| root.ancestors().skip(1)))
            .take_while(|folder| folder.starts_with(source_folder));
        let folders = self.folders.iter().cloned().chain(above.map(Path::to_owned)).collect();
        Self { folders, ..self }
    }

    pub(crate) fn redact(&self, text: &str) -> String {
        let hide = |text: String, secret: &String| text.replace(secret, "[secret]");
        self.relative_paths(&self.secrets.iter().fold(text.to_owned(), hide))
    }

    /// Rewrites each path in the source to start from the repository's root, which itself is `.`.
    pub(crate) fn relative_paths(&self, text: &str) -> String {
        let continues_name = |c: char| c.is_alphanumeric() || "-_".contains(c);
        let mut text = text.to_owned();
        for (up, folder) in self.folders.iter().enumerate() {
            let folder = folder.to_string_lossy();
            let mut parts = text.split(&*folder);
            let mut rewritten = parts.next().unwrap_or_default().to_owned();
            for after in parts {
                let parents = vec![".."; up].join(MAIN_SEPARATOR_STR);
                rewritten.extend(match after.strip_prefix(MAIN_SEPARATOR) {
                    _ if after.starts_with(continues_name) => [&*folder, after],
                    _ if up > 0 => [&*parents, after],
                    Some(inside) => ["", inside],
                    None => [".", after],
                });
            }
            text = rewritten;
        }
        text
    }
}

/// What a test or the compiler printed, without Rust's backtraces. If that is very long, it keeps
/// the start, the panic and the end.
#[derive(Default)]
pub(crate) struct Excerpt {
    text: String,
    in_backtrace: bool,
}

impl Excerpt {
    /// The bytes that each excerpt still keeps once a run's earlier ones have taken much room.
    pub(crate) const SHORT_BYTES: usize = 4096;

    pub(crate) fn of(text: &str, redactor: &Redactor) -> String {
        let mut excerpt = Self::default();
        text.lines().for_each(|line| excerpt.push(line, redactor));
        excerpt.finish()
    }

    pub(crate) fn push(&mut self, line: &str, redactor: &Redactor) {
        self.in_backtrace =
            line == "stack backtrace:" || self.in_backtrace && line.starts_with("  ");
        if self.in_backtrace || line.starts_with("note: ") && line.contains("`RUST_BACKTRACE=") {
            return;
        }
        self.text.extend([&redactor.redact(line), "\n"]);
        if self.text.len() > 8 * MAX_BYTES {
            self.text = abridge_output(&self.text, MAX_BYTES);
        }
    }

    /// Shortens it, to [`Self::SHORT_BYTES`] if `room` is too little, and returns its size.
    pub(crate) fn fit(&mut self, room: usize) -> usize {
        let limit = if room < MAX_BYTES { Self::SHORT_BYTES } else { MAX_BYTES };
        self.text = abridge_output(&self.text, limit);
        self.text.len()
    }

    pub(crate) fn finish(self) -> String {
        abridge_output(self.text.trim(), MAX_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_text_keeps_its_ends_and_its_assertion() {
        let (noise, assertion) =
            (format!("{}\n", "é".repeat(500)).repeat(3000), "  left: 1\n right: 2");
        let text = format!("first\n{noise}{assertion}\n{noise}last");
        let excerpt = Excerpt::of(&text, &Redactor::default());
        assert!(excerpt.starts_with("first\n") && excerpt.ends_with("\nlast"));
        assert!(excerpt.contains(assertion) && excerpt.len() <= MAX_BYTES);
        assert_eq!(Excerpt::of(&excerpt, &Redactor::default()), excerpt);
    }

    #[test]
    #[cfg(unix)]
    fn paths_in_the_source_start_from_the_repositorys_root() {
        let redactor = Redactor::new(Path::new("/w/1/a/shop"), [].into_iter());
        let redactor = redactor.with_source_folder(Path::new("/w/1"));
        assert_eq!(
            redactor.redact("(/w/1/a/shop) /w/1/a/shop/x /w/1/a/shop-dep/y /w/1/b /w/12 /w/z"),
            "(.) x ../shop-dep/y ../../b /w/12 /w/z"
        );
    }

    #[test]
    fn secrets_backtraces_and_the_workers_root_are_left_out() {
        let environment = [("SSH_KEY", "line one\nline \"two\""), ("NAME", "plain"), ("AUTH", "1")];
        let environment = environment.into_iter().map(|(name, value)| (name.into(), value.into()));
        let redactor = Redactor::new(Path::new("root"), environment);
        let text = format!(
            "root{MAIN_SEPARATOR}a.rs:1 plain line one\\nline \\\"two\\\"\n\
             stack backtrace:\n   0: main\nnote: run with `RUST_BACKTRACE=full`\nend"
        );
        assert_eq!(Excerpt::of(&text, &redactor), "a.rs:1 plain [secret]\\n[secret]\nend");
    }
}
