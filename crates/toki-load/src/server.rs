//! Runs the coordinator in a child process, so that its memory and CPU time can be measured
//! separately.

use std::{
    env, fs,
    io::{self, BufRead, BufReader},
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result};
use toki_coordinator::{BlobLocation, Coordinator, Settings};
use toki_ledger::Policy;
use toki_wire::Endpoint;

use crate::database::TempDatabase;

/// The coordinator's process. It ends when this is dropped, or when this process ends.
pub(crate) struct Server {
    child: Child,
    pub(crate) endpoint: Endpoint,
}

impl Server {
    pub(crate) fn start(database: &TempDatabase) -> Result<Self> {
        let mut child = (Command::new(env::current_exe()?).args(["--serve", &database.address]))
            .arg(database.folder.path().join("blobs"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot start the coordinator")?;
        let first_line = child.stdout.take().and_then(|out| BufReader::new(out).lines().next());
        let endpoint =
            serde_json::from_str(&first_line.context("the coordinator did not start")??)?;
        Ok(Self { child, endpoint })
    }

    /// Returns the CPU time that it has used; `None` without Linux's `/proc`.
    pub(crate) fn cpu(&self) -> Option<Duration> {
        cpu_of(self.child.id())
    }

    /// Returns its peak resident memory in bytes; `None` without Linux's `/proc`.
    pub(crate) fn peak_memory(&self) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).ok()?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
        Some(peak.trim_end_matches("kB").trim().parse::<u64>().ok()? << 10)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// Returns the user and system CPU time of a process, from Linux's `/proc`.
pub(crate) fn cpu_of(process: u32) -> Option<Duration> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    let user_and_system = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
    let ticks: Option<u64> = user_and_system.map(|ticks| ticks.parse::<u64>().ok()).sum();
    Some(Duration::from_millis(ticks? * 10))
}

/// Runs a coordinator: prints its endpoint, and serves until standard input closes.
pub(crate) fn serve(database: &str, blobs: &str) -> Result<()> {
    let settings = Settings {
        listen: "127.0.0.1:0".parse()?,
        advertise: None,
        certificate: None,
        database: database.parse()?,
        blobs: BlobLocation::Folder(blobs.into()),
        policy: Policy::default(),
        max_body: 1 << 20,
        max_blob: 0,
        max_report: 0,
        max_report_depth: 0,
        max_connections: 1 << 20,
        max_uploading: 1 << 30,
        peer_timeout: Duration::from_secs(30),
        idle_exit: None,
    };
    let runtime = tokio::runtime::Runtime::new()?;
    let coordinator = runtime.block_on(Coordinator::open(settings))?;
    println!("{}", serde_json::to_string(&coordinator.local_endpoint())?);
    runtime.spawn(coordinator.serve());
    io::copy(&mut io::stdin(), &mut io::sink())?;
    runtime.shutdown_background();
    Ok(())
}
