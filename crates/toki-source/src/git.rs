//! Runs Git, either with the user's configuration or with the fixed settings of `git-checkout/v1`.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, Read, Write},
    path::Path,
    process::{Command, Output, Stdio},
    thread,
};

use bstr::ByteSlice;
use sha1::{Digest, Sha1};
use sha2::Sha256;
use toki_model::{Code, ObjectFormat, ObjectId, Problem, Result};

/// The `core.*` settings of `git-checkout/v1`, the configuration under which workers write files.
/// Changing one changes what workers build, so it needs a new version.
pub(crate) const CHECKOUT_SETTINGS: [(&str, &str); 12] = [
    ("abbrev", "7"),
    ("attributesFile", NULL_DEVICE),
    ("autocrlf", "false"),
    ("checkStat", "minimal"),
    ("eol", "lf"),
    ("excludesFile", NULL_DEVICE),
    ("fileMode", if cfg!(unix) { "true" } else { "false" }),
    ("fsmonitor", "false"),
    ("hooksPath", NULL_DEVICE),
    ("ignoreCase", "false"),
    ("symlinks", "true"),
    ("trustctime", "false"),
];

/// The null device. Git for Windows understands this name too.
const NULL_DEVICE: &str = "/dev/null";

/// The variables that would point Git at another repository, as they do inside a hook, or change
/// the meaning of path arguments.
const REDIRECTING_VARIABLES: [&str; 13] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_ATTR_SOURCE",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_GLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_INDEX_FILE",
    "GIT_LITERAL_PATHSPECS",
    "GIT_NAMESPACE",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_WORK_TREE",
];

/// The most bytes of output that are read. A few small trees that refer to each other can list
/// billions of paths.
const MAX_OUTPUT: u64 = 512 << 20;

/// A builder of one Git command.
pub(crate) struct Git {
    command: Command,
    /// The subcommand's name, for error messages.
    subcommand: &'static str,
    input: Vec<u8>,
}

impl Git {
    /// Starts a command in `folder` with the user's configuration, which filters and credentials
    /// need.
    pub(crate) fn user(folder: &Path) -> Self {
        let mut git = Self::new();
        for name in REDIRECTING_VARIABLES {
            git.command.env_remove(name);
        }
        git.in_folder(folder)
            .non_interactive()
            .set("core.hooksPath", NULL_DEVICE)
            .set("core.fsmonitor", "false")
    }

    /// Starts a command on a repository that Toki owns, ignoring the system's and user's settings.
    pub(crate) fn isolated(git_dir: &Path) -> Self {
        let mut git = Self::new();
        for (name, _) in env::vars_os() {
            if name.as_encoded_bytes().to_ascii_uppercase().starts_with(b"GIT_") {
                git.command.env_remove(name);
            }
        }
        let git = (git.in_folder(git_dir).non_interactive().env("GIT_DIR", git_dir))
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_CONFIG_GLOBAL", NULL_DEVICE)
            .env("GIT_ATTR_NOSYSTEM", "1");
        CHECKOUT_SETTINGS
            .iter()
            .fold(git, |git, (key, value)| git.set(&format!("core.{key}"), value))
    }

    fn new() -> Self {
        let mut command = Command::new("git");
        if cfg!(windows) {
            // Otherwise Git for Windows refuses a path of over 260 characters.
            command.args(["-c", "core.longpaths=true"]);
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self { command, subcommand: "", input: Vec::new() }
    }

    /// Fixes the locale, and disables replacement objects, optional locks and prompts.
    fn non_interactive(self) -> Self {
        self.env("LC_ALL", "C")
            .env("GIT_NO_REPLACE_OBJECTS", "1")
            .env("GIT_OPTIONAL_LOCKS", "0")
            .env("GIT_TERMINAL_PROMPT", "0")
    }

    fn in_folder(mut self, folder: &Path) -> Self {
        self.command.arg("-C").arg(folder);
        self
    }

    pub(crate) fn work_tree(self, folder: &Path) -> Self {
        self.in_folder(folder).env("GIT_WORK_TREE", folder)
    }

    pub(crate) fn index(self, file: &Path) -> Self {
        self.env("GIT_INDEX_FILE", file)
    }

    pub(crate) fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Overrides a setting with `-c`. Call it before [`Git::call`].
    pub(crate) fn set(self, key: &str, value: impl AsRef<OsStr>) -> Self {
        let mut setting = OsString::from(format!("{key}="));
        setting.push(value);
        self.arg("-c").arg(setting)
    }

    /// Adds the subcommand and its fixed options, separated by spaces.
    pub(crate) fn call(mut self, words: &'static str) -> Self {
        self.subcommand = words.split(' ').next().unwrap_or(words);
        self.command.args(words.split(' '));
        self
    }

    pub(crate) fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub(crate) fn input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.input = bytes.into();
        self
    }

    /// Appends these records to the standard input, each followed by a zero byte.
    pub(crate) fn input_records(mut self, records: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        for record in records {
            self.input.extend_from_slice(record.as_ref());
            self.input.push(0);
        }
        self
    }

    pub(crate) fn stdin_from(mut self, file: File) -> Self {
        self.command.stdin(file);
        self
    }

    pub(crate) fn stdout_to(mut self, file: impl Into<Stdio>) -> Self {
        self.command.stdout(file);
        self
    }

    /// Runs the command, and returns its standard output if it succeeds.
    pub(crate) fn run(mut self) -> Result<Vec<u8>> {
        let output = self.output()?;
        if output.status.success() { Ok(output.stdout) } else { Err(self.failure(&output)) }
    }

    /// Runs a command that answers "no" with exit status 1, and returns `None` in that case.
    pub(crate) fn run_query(mut self) -> Result<Option<Vec<u8>>> {
        let output = self.output()?;
        match output.status.code() {
            Some(0) => Ok(Some(output.stdout)),
            Some(1) => Ok(None),
            _ => Err(self.failure(&output)),
        }
    }

    /// Runs a command that exits with status 1 if it finds a difference, and returns its output.
    pub(crate) fn run_to_difference(mut self) -> Result<Vec<u8>> {
        let output = self.output()?;
        match output.status.code() {
            Some(0) => Ok(output.stdout),
            Some(1) if !output.stdout.is_empty() => Ok(output.stdout),
            _ => Err(self.failure(&output)),
        }
    }

    /// Runs a command that prints one object id, and returns that id.
    pub(crate) fn object(self) -> Result<ObjectId> {
        object_id(self.run()?.trim_ascii())
    }

    fn output(&mut self) -> Result<Output> {
        let output = self.communicate().map_err(|error| {
            let message = format!("cannot run git: {error}");
            Problem::new(Code::GitFailed, message, "install Git 2.32 or later, on the PATH")
        })?;
        if output.stdout.len() as u64 >= MAX_OUTPUT {
            return Err(Problem::new(
                Code::SourceTooLarge,
                format!("`git {}` printed more output than Toki can hold", self.subcommand),
                "send fewer files",
            ));
        }
        Ok(output)
    }

    /// Spawns Git, and writes its input while reading its output, so that neither pipe fills up.
    fn communicate(&mut self) -> io::Result<Output> {
        let mut child = self.command.spawn()?;
        let stdin = child.stdin.take().filter(|_| !self.input.is_empty());
        let stdout = child.stdout.take();
        let input = &self.input;
        thread::scope(|scope| {
            if let Some(mut stdin) = stdin {
                // If Git stops reading, its status says why.
                scope.spawn(move || stdin.write_all(input));
            }
            let rest = scope.spawn(|| child.wait_with_output());
            let mut printed = Vec::new();
            if let Some(stdout) = stdout {
                stdout.take(MAX_OUTPUT).read_to_end(&mut printed)?;
            }
            Ok(Output { stdout: printed, ..join_thread(rest)? })
        })
    }

    /// Returns the problem for a failed command, with the last lines of its stderr.
    fn failure(&self, output: &Output) -> Problem {
        let stderr = output.stderr.to_str_lossy();
        let mut lines: Vec<_> = stderr.lines().filter(|line| !line.starts_with("hint:")).collect();
        lines.drain(..lines.len().saturating_sub(8));
        let details = if lines.is_empty() { output.status.to_string() } else { lines.join("\n") };
        let message = format!("`git {}` failed\n{details}", self.subcommand);
        let full = ["No space left on device", "Disk quota exceeded", "Out of diskspace"];
        if full.iter().any(|words| stderr.contains(words)) {
            Problem::new(Code::DiskFull, message, "free some space on that disk and try again")
        } else {
            Problem::new(Code::GitFailed, message, "correct what Git reports, and try again")
        }
    }
}

/// Joins a thread and returns its result, propagating its panic.
pub fn join_thread<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Returns a function that gives a Git failure this `code`, summary and hint, and keeps Git's own
/// message as the detail. Other problems, such as a full disk, pass through unchanged.
pub(crate) fn reclassify(code: Code, what: &str, hint: &str) -> impl FnOnce(Problem) -> Problem {
    move |problem| match problem.message.split_once('\n') {
        Some((_, details)) if problem.code == Code::GitFailed => {
            Problem::new(code, format!("{what}\n{details}"), hint)
        }
        _ => problem,
    }
}

/// Parses an object id that Git printed.
pub(crate) fn object_id(bytes: &[u8]) -> Result<ObjectId> {
    bytes.to_str_lossy().parse().map_err(|_| unexpected(bytes))
}

/// Hashes `bytes` with the algorithm that Git uses for object ids and file checksums.
pub(crate) fn hash(format: ObjectFormat, bytes: &[u8]) -> Vec<u8> {
    match format {
        ObjectFormat::Sha1 => Sha1::digest(bytes).to_vec(),
        ObjectFormat::Sha256 => Sha256::digest(bytes).to_vec(),
    }
}

/// Returns the problem for output of Git's that cannot be parsed.
pub(crate) fn unexpected(printed: &[u8]) -> Problem {
    let message = format!("Git printed something unexpected: {:?}", printed.as_bstr());
    Problem::new(Code::GitFailed, message, "install Git 2.32 or later")
}

/// Splits output into its records, each of which ends with a zero byte.
pub(crate) fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split_inclusive(|byte| *byte == 0).map(|record| &record[..record.len() - 1])
}

/// Quotes a path in Git's C style, for lists in which it could contain the separator.
pub(crate) fn quoted(path: &Path) -> String {
    let escaped = path.as_os_str().as_encoded_bytes().iter().map(|&byte| match byte {
        b' '..=b'~' if !b"\"\\".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
