//! Runs the user's `ssh`, and explains its failures.

use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    process::{Command, ExitStatus, Stdio},
};

use tempfile::TempDir;
use toki_model::{Code, IoContext, Problem, Result};

use super::destination::Destination;
use crate::variables;

/// The options of every call. They come after those in `TOKI_SSH`, and override the user's
/// configuration files.
const OPTIONS: [&str; 14] = [
    // No terminal, agent, X11 or ports, whatever the user has set up for interactive sessions.
    "-T",
    "-a",
    "-x",
    "-oClearAllForwardings=yes",
    "-oPermitLocalCommand=no",
    "-oRemoteCommand=none",
    // The remote command runs, in the foreground and with its input. OpenSSH before 8.7 lacks these
    // options. A list of just their names would replace the user's own list of options to ignore.
    "-oIgnoreUnknown=*",
    "-oSessionType=default",
    "-oForkAfterAuthentication=no",
    "-oStdinNull=no",
    // A quieter ssh would not say why it failed.
    "-oLogLevel=INFO",
    "-oConnectTimeout=15",
    // A link that dies in silence, as when a laptop sleeps, is noticed before a call gives up.
    "-oServerAliveInterval=3",
    "-oServerAliveCountMax=3",
];

/// What OpenSSH prints when it has reached the machine, and one side does not accept the other.
const REFUSALS: [&str; 3] =
    ["Permission denied (", "Host key verification failed", "Too many authentication failures"];

/// The start of OpenSSH's usage text.
const USAGE: &str = "usage: ssh";
/// What OpenSSH prints when it cannot use its arguments or its configuration files.
const MISCONFIGURATIONS: [&str; 4] =
    [USAGE, "command-line line 0", "Can't open user config file", "bad configuration options"];

/// How many of the last lines of ssh's stderr an error quotes.
const QUOTED_LINES: usize = 5;

/// The user's `ssh`, for one machine.
pub(crate) struct Ssh {
    pub(crate) destination: Destination,
    /// The socket of a shared connection that the user has authenticated at a prompt.
    pub(super) control_socket: Option<PathBuf>,
    /// The folder of that socket, if this process made it.
    control_folder: Option<TempDir>,
}

impl Ssh {
    pub(crate) fn new(destination: Destination) -> Self {
        Self { destination, control_socket: None, control_folder: None }
    }

    /// Returns a command that runs `script` with the machine's `sh`, and never prompts.
    ///
    /// The account's own shell parses the line first, and may be fish or csh. So `script` must be
    /// one line with no `'`, `\` or `!`.
    pub(super) fn command(&self, script: &str) -> Result<Command> {
        assert!(!script.contains(['\'', '\\', '!', '\n']), "some shell would change {script:?}");
        // A connection that the user already shares is used, but none is opened for sharing.
        let options = ["-oBatchMode=yes", "-oControlMaster=no"];
        let mut command = self.with_options(&options, self.control_socket.as_deref())?;
        command.arg(format!("sh -c '{script}'"));
        Ok(command)
    }

    /// Runs `script` to its end, and returns its stdout.
    pub(super) fn output(&self, script: &str, stdin: Stdio) -> Result<String> {
        let output = self.command(script)?.stdin(stdin).output().map_err(cannot_start)?;
        if !output.status.success() {
            return Err(self.failure(output.status, &String::from_utf8_lossy(&output.stderr)));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Runs `step`. If ssh is refused and there is a terminal, lets it ask there for a password, a
    /// passphrase or trust in the host's key, and runs `step` again over that connection.
    pub(super) async fn prompting<T>(
        &mut self,
        step: impl AsyncFn(&Self) -> Result<T>,
    ) -> Result<T> {
        // OpenSSH for Windows cannot share a connection.
        let can_prompt = cfg!(unix) && io::stdin().is_terminal() && io::stderr().is_terminal();
        match step(self).await {
            Err(problem) if problem.code == Code::Unauthenticated && can_prompt => {
                if self.open_shared_connection()? { step(self).await } else { Err(problem) }
            }
            result => result,
        }
    }

    /// Connects on the terminal, and leaves the connection open for a while. Returns whether that
    /// succeeded. It blocks the runtime, so that no other task prints over the prompt.
    fn open_shared_connection(&mut self) -> Result<bool> {
        // The path of a socket in the home could be too long.
        let folder = TempDir::with_prefix("toki").at("write in", std::env::temp_dir())?;
        let socket = folder.path().join("ssh");
        let options = ["-oControlMaster=yes", "-oControlPersist=30"];
        let mut command = self.with_options(&options, Some(&socket))?;
        let status = command.arg("true").stdin(Stdio::null()).stdout(Stdio::null()).status();
        (self.control_socket, self.control_folder) = (Some(socket), Some(folder));
        Ok(status.map_err(cannot_start)?.success())
    }

    /// Returns a command with every argument but the remote command.
    fn with_options(&self, options: &[&str], control_socket: Option<&Path>) -> Result<Command> {
        let mut command = program()?;
        command.args(OPTIONS).args(options);
        if let Some(socket) = control_socket {
            command.arg("-S").arg(socket);
        }
        command.args(self.destination.arguments());
        Ok(command)
    }

    /// Returns the error for an `ssh` that ended with `status`, having printed `stderr`.
    pub(super) fn failure(&self, status: ExitStatus, stderr: &str) -> Problem {
        let lines: Vec<_> = stderr.lines().map(str::trim).filter(|it| !it.is_empty()).collect();
        // The cause precedes ssh's usage text.
        let end = lines.iter().position(|line| line.starts_with(USAGE)).filter(|&it| it > 0);
        let end = end.unwrap_or(lines.len());
        let cause = match &lines[end.saturating_sub(QUOTED_LINES)..end] {
            [] => format!("ssh ended with {status}"),
            lines => lines.join("\n"),
        };
        let (destination, arguments) = (&self.destination, self.destination.arguments().join(" "));
        let program = match variables::read::<String>(variables::SSH) {
            Ok(Some(_)) => format!("${}", variables::SSH),
            _ => "ssh".to_owned(),
        };
        let check = format!("`{program} {} sh -c true`", arguments.replace("-- ", ""));
        if REFUSALS.iter().any(|refusal| stderr.contains(refusal)) {
            let hint = format!(
                "make {check} work without a prompt, for example with `ssh-add`, or run Toki on a \
                 terminal, where ssh can ask"
            );
            let message = format!("ssh cannot log in to {destination}: {cause}");
            return Problem::new(Code::Unauthenticated, message, hint);
        }
        let code = match lines.iter().any(|line| is_misconfiguration(line)) {
            true => Code::InvalidConfiguration,
            false => Code::CoordinatorUnreachable,
        };
        let message = format!("cannot use {destination}: {cause}");
        Problem::new(code, message, format!("check that {check} works"))
    }
}

impl Drop for Ssh {
    /// Has the shared connection that this process opened end with its last session, the tunnel's.
    fn drop(&mut self) {
        if self.control_folder.is_some()
            && let Ok(mut command) = self.with_options(&["-Ostop"], self.control_socket.as_deref())
        {
            // If this fails, the connection still ends once it has been idle for a while.
            _ = command.output();
        }
    }
}

/// Whether a line of stderr shows a fault on this machine, which trying again would not cure.
fn is_misconfiguration(line: &str) -> bool {
    // The shell that runs the line in `TOKI_SSH` has that name.
    line.split_once(": ").is_some_and(|(program, _)| program == variables::SSH)
        || MISCONFIGURATIONS.iter().any(|text| line.contains(text))
}

/// Returns `ssh`, or the command in `TOKI_SSH`. As for Git, that is a line for the shell, to which
/// the arguments are added. On Windows it is only split into words.
fn program() -> Result<Command> {
    let Some(line) = variables::read::<String>(variables::SSH)? else {
        return Ok(Command::new("ssh"));
    };
    let words = shell_words::split(&line).unwrap_or_default();
    let Some((program, arguments)) = words.split_first() else {
        let message = format!("{} is blank, or has an unclosed quote", variables::SSH);
        return Err(Problem::new(Code::InvalidConfiguration, message, "correct it, or unset it"));
    };
    let mut command = Command::new(if cfg!(unix) { "/bin/sh" } else { program });
    if cfg!(unix) {
        command.args(["-c", &format!("{line} \"$@\""), variables::SSH]);
    } else {
        command.args(arguments);
    }
    Ok(command)
}

/// Returns the error for an `ssh` that could not be started.
pub(super) fn cannot_start(error: io::Error) -> Problem {
    let hint = format!("install OpenSSH's client, or name another command in {}", variables::SSH);
    Problem::new(Code::Io, format!("cannot start ssh: {error}"), hint)
}
