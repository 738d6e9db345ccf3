//! What users would script: rsync to a kept folder, then ssh, over one shared connection.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use super::process::{Daemon, free_port, plain, time};
use crate::tools::require;

pub(super) struct Ssh {
    folder: PathBuf,
    _server: Daemon,
}

impl Ssh {
    /// Starts an `sshd` of its own on loopback, which only its own new key opens.
    pub(super) fn start(scratch: &Path) -> Result<Self> {
        let sshd = require("sshd", "openssh-server").or_else(|missing| {
            Some(PathBuf::from("/usr/sbin/sshd")).filter(|sshd| sshd.exists()).ok_or(missing)
        })?;
        require("rsync", "rsync")?;
        let folder = scratch.join("ssh");
        fs::create_dir_all(folder.join("remote"))?;
        for key in ["host", "user"] {
            let generate = ["-q", "-t", "ed25519", "-N", "", "-f"];
            time(Command::new("ssh-keygen").args(generate).arg(folder.join(key)))?;
        }
        let (port, here) = (free_port()?, folder.display());
        let home = env::home_dir().context("this account has no home")?;
        let setting = |name, usual| env::var_os(name).map_or(home.join(usual), PathBuf::from);
        // With a home of its own the shell reads no start-up files, which can take longer than Cargo.
        let server = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey \"{here}/host\"\nPidFile none\nStrictModes no\n\
             AuthorizedKeysFile \"{here}/user.pub\"\nAuthenticationMethods publickey\n\
             SetEnv \"HOME={here}\" \"PATH={}\" \"CARGO_HOME={}\" \"RUSTUP_HOME={}\"\n",
            env::var("PATH")?,
            setting("CARGO_HOME", ".cargo").display(),
            setting("RUSTUP_HOME", ".rustup").display(),
        );
        let client = format!(
            "HostName 127.0.0.1\nPort {port}\nIdentityFile \"{here}/user\"\nIdentitiesOnly yes\n\
             IdentityAgent none\nBatchMode yes\nUserKnownHostsFile \"{here}/known\"\n\
             StrictHostKeyChecking accept-new\nLogLevel error\n\
             ControlMaster auto\nControlPath \"{here}/shared\"\nControlPersist yes\n"
        );
        fs::write(folder.join("sshd_config"), server)?;
        fs::write(folder.join("config"), client)?;
        let mut sshd = Command::new(sshd);
        sshd.args(["-D", "-e", "-f"]).arg(folder.join("sshd_config"));
        Ok(Self { _server: Daemon::start(&mut sshd, "Server listening")?, folder })
    }

    /// Milliseconds for rsync.
    pub(super) fn sync(&self, checkout: &Path) -> Result<f64> {
        let mut rsync = plain("rsync");
        rsync.args(["-a", "--delete", "--exclude=/target", "--exclude=/.git", "-e"]);
        rsync.arg(format!("ssh -F {}", quoted(&self.folder.join("config").to_string_lossy())));
        let remote = format!("bench:{}/", self.folder.join("remote").display());
        time(rsync.arg("./").arg(remote).current_dir(checkout))
    }

    /// Milliseconds for a command in the kept folder.
    pub(super) fn run(&self, program: &str, args: &[String]) -> Result<f64> {
        let remote = quoted(&self.folder.join("remote").to_string_lossy());
        let args: Vec<_> = args.iter().map(|arg| quoted(arg)).collect();
        time(self.ssh().args(["bench", "cd", &remote, "&&", program]).args(args))
    }

    fn ssh(&self) -> Command {
        let mut ssh = plain("ssh");
        ssh.arg("-F").arg(self.folder.join("config"));
        ssh
    }
}

impl Drop for Ssh {
    fn drop(&mut self) {
        _ = time(self.ssh().args(["-O", "exit", "bench"]));
    }
}

fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r#"'"'"'"#))
}
