//! The baseline that users would script: rsync to a remote folder and then ssh, over one shared
//! connection.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use super::process::{Daemon, clean_command, time};
use crate::{process::free_port, tools::require};

/// A private ssh server, with the folder of its keys, settings and remote checkout.
pub(super) struct Ssh {
    folder: PathBuf,
    _server: Daemon,
}

impl Ssh {
    /// Starts an `sshd` on loopback that accepts only a newly generated key.
    pub(super) fn start(scratch: &Path) -> Result<Self> {
        // Debian keeps `sshd` off the `PATH` of ordinary users.
        let sshd = require("sshd", "openssh-server")
            .or_else(|_| require("/usr/sbin/sshd", "openssh-server"))?;
        require("rsync", "rsync")?;
        let folder = scratch.join("ssh");
        fs::create_dir_all(folder.join("remote"))?;
        for key in ["host", "user"] {
            let generate = ["-q", "-t", "ed25519", "-N", "", "-f"];
            time(Command::new("ssh-keygen").args(generate).arg(folder.join(key)))?;
        }
        let (port, root) = (free_port()?, folder.display());
        let home = env::home_dir().context("this account has no home")?;
        let setting = |name, usual| env::var_os(name).map_or(home.join(usual), PathBuf::from);
        // With a separate home the shell reads no start-up files, which can take longer than Cargo.
        let server = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey \"{root}/host\"\nPidFile none\nStrictModes no\n\
             AuthorizedKeysFile \"{root}/user.pub\"\nAuthenticationMethods publickey\n\
             SetEnv \"HOME={root}\" \"PATH={}\" \"CARGO_HOME={}\" \"RUSTUP_HOME={}\"\n",
            env::var("PATH")?,
            setting("CARGO_HOME", ".cargo").display(),
            setting("RUSTUP_HOME", ".rustup").display(),
        );
        let client = format!(
            "HostName 127.0.0.1\nPort {port}\nIdentityFile \"{root}/user\"\nIdentitiesOnly yes\n\
             IdentityAgent none\nBatchMode yes\nUserKnownHostsFile \"{root}/known\"\n\
             StrictHostKeyChecking accept-new\nLogLevel error\n\
             ControlMaster auto\nControlPath \"{root}/shared\"\nControlPersist yes\n"
        );
        fs::write(folder.join("sshd_config"), server)?;
        fs::write(folder.join("config"), client)?;
        // As root, sshd needs this empty folder, which its service would create.
        _ = fs::create_dir("/run/sshd");
        let mut sshd = Command::new(sshd);
        sshd.args(["-D", "-e", "-f"]).arg(folder.join("sshd_config"));
        Ok(Self { _server: Daemon::start(&mut sshd, "Server listening")?, folder })
    }

    /// Returns the command line of an `ssh` that reaches this server under any name.
    pub(super) fn client(&self) -> String {
        format!("ssh -F {}", quoted(&self.folder.join("config").to_string_lossy()))
    }

    /// Copies `checkout` to the remote folder with rsync, and returns the time in milliseconds.
    pub(super) fn sync(&self, checkout: &Path) -> Result<f64> {
        let mut rsync = clean_command("rsync");
        rsync.args(["-a", "--delete", "--exclude=/target", "--exclude=/.git", "-e"]);
        rsync.arg(self.client());
        let remote = format!("bench:{}/", self.folder.join("remote").display());
        time(rsync.arg("./").arg(remote).current_dir(checkout))
    }

    /// Runs a command in the remote folder, and returns the time in milliseconds.
    pub(super) fn run(&self, program: &str, args: &[String]) -> Result<f64> {
        let remote = quoted(&self.folder.join("remote").to_string_lossy());
        let args: Vec<_> = args.iter().map(|arg| quoted(arg)).collect();
        time(self.ssh().args(["bench", "cd", &remote, "&&", program]).args(args))
    }

    fn ssh(&self) -> Command {
        let mut ssh = clean_command("ssh");
        ssh.arg("-F").arg(self.folder.join("config"));
        ssh
    }
}

impl Drop for Ssh {
    fn drop(&mut self) {
        _ = time(self.ssh().args(["-O", "exit", "bench"]));
    }
}

/// Quotes a word for a POSIX shell.
fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r#"'"'"'"#))
}
