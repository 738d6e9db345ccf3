//! `toki init`: writes a commented `toki.toml`, and offers a few lines for `AGENTS.md`.

use std::{
    fs::{self, File},
    io::{ErrorKind, Write},
    path::Path,
};

use serde_json::json;
use toki_model::{Code, IoContext, Problem, Result};

use super::Context;
use crate::{config, project};

const AGENTS: &str = "AGENTS.md";
/// The heading of Toki's lines, by which a later `toki init` finds them.
const HEADING: &str = "## Building and testing with Toki";
const ADVICE: &str = "\
- Put `toki` in front of `cargo test`, `check`, `clippy` and `build`. It runs them in a warm workspace
  against your files, uncommitted edits included, so a new worktree needs no cold build.
- `toki --json cargo test` prints one short summary with the failures and compiler errors.
  `toki failures last` has all of them in full, and `toki logs last` the whole output.
- Only exit status 0 is a pass. 4 means that no test ran, or that one never reported.
- To learn whether your change caused a failure, run `toki --json triage`.
- Variables are not inherited: use `toki --env NAME=VALUE cargo test`. `toki --pull cargo build`
  fetches programs to `target/toki/`. If Toki itself fails (status 125), run `toki doctor`.
";

impl Context {
    /// Writes `toki.toml` unless it exists. With `agents`, also appends Toki's lines to
    /// `AGENTS.md`.
    pub(super) fn init(&self, agents: bool) -> Result<()> {
        let checkout = project::discover()?;
        let [config, notes] = [config::FILE, AGENTS].map(|name| checkout.root().join(name));
        let created = create(&config, &config::template())?;
        let verb = if created { "wrote" } else { "kept the existing" };
        self.console.note(format_args!("{verb} {}", config.display()));

        let lines = format!("{HEADING}\n\n{ADVICE}");
        let before = match fs::read(&notes) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read.at("read", &notes)?,
        };
        let has_lines = String::from_utf8_lossy(&before).contains(HEADING);
        if has_lines {
            self.console.note(format_args!("{AGENTS} has Toki's lines already"));
        } else if agents {
            append(&notes, &before, &lines)?;
            self.console.note(format_args!("added Toki's lines to {}", notes.display()));
        } else {
            self.console.note(format_args!("`toki init --agents` adds these lines to {AGENTS}:"));
        }
        let document = json!({
            "path": config.display().to_string(),
            "created": created,
            "agentsLines": lines,
            "agentsAdded": agents && !has_lines,
        });
        let offered = if agents || has_lines { "" } else { lines.trim_end() };
        self.console.report(&document, || offered.to_owned());
        Ok(())
    }
}

/// Writes a new file. Returns false, and writes nothing, if the path exists.
fn create(path: &Path, text: &str) -> Result<bool> {
    match File::create_new(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        created => created.and_then(|mut file| file.write_all(text.as_bytes())).map(|()| true),
    }
    .at("write", path)
}

/// Appends `lines` after a blank line, with the line endings of the file's contents `before`.
fn append(path: &Path, before: &[u8], lines: &str) -> Result<()> {
    if before.contains(&0) {
        let message = format!("{} is not UTF-8, so nothing was added to it", path.display());
        return Err(Problem::new(Code::InvalidConfiguration, message, "save it as UTF-8"));
    }
    let gap = match before {
        [] => "",
        [.., b'\n'] => "\n",
        _ => "\n\n",
    };
    let line_end = if before.contains(&b'\r') { "\r\n" } else { "\n" };
    let text = format!("{gap}{lines}").replace('\n', line_end);
    let file = File::options().create(true).append(true).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes())).at("write", path)
}
