//! PgBouncer in transaction mode, in front of a test's server.

use std::{
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, Stdio},
};

use crate::{PASSWORD, Server};

/// A shell script that runs PgBouncer until its own stdin closes. Debian has it in `/usr/sbin`.
const SCRIPT: &str =
    r#"PATH=$1:/usr/sbin pgbouncer pgbouncer.ini 2>&1 & exec >&-; read -r _; kill $!; wait"#;

/// A running PgBouncer. It stops when it is dropped or this process ends.
pub struct Pooler {
    shell: Child,
    /// The folder of its socket.
    folder: PathBuf,
}

impl Server {
    /// Starts a pooler that has two connections to each database, and takes turns between them.
    pub fn start_pooler(&self) -> Pooler {
        let folder = self.installation.folder.clone();
        let settings = format!(
            "[databases]\n* = host=127.0.0.1 port={} user=toki password={PASSWORD}\n\
             [pgbouncer]\nunix_socket_dir = {}\nauth_type = any\npool_mode = transaction\n\
             default_pool_size = 2\nserver_round_robin = 1\n\
             log_connections = 0\nlog_disconnections = 0\n",
            self.port,
            folder.display()
        );
        self.installation.write("pgbouncer.ini", &settings);
        let mut command = self.installation.command(Path::new("/bin/sh"));
        command.args(["-c", SCRIPT, "pooler"]).arg(std::env::var_os("PATH").unwrap_or_default());
        let mut shell =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("sh starts");
        let mut log = String::new();
        let mut output = BufReader::new(shell.stdout.as_mut().unwrap());
        while !log.contains("process up") {
            assert!(output.read_line(&mut log).unwrap() > 0, "PgBouncer does not start:\n{log}");
        }
        Pooler { shell, folder }
    }
}

impl Pooler {
    /// Returns the URL that reaches the database at `url` through this pooler.
    pub fn url_of(&self, url: &str) -> String {
        format!("{url}?host={}&port=6432", self.folder.display())
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        // This closes its stdin first.
        _ = self.shell.wait();
    }
}
