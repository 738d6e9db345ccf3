//! Installs QEMU and a kernel from Debian's packages, and boots the guest.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

use crate::tools::{self, output};

const QEMU: [&str; 4] = ["qemu-system-x86", "qemu-system-common", "qemu-system-data", "seabios"];

/// The metapackage that depends on the current kernel for virtual machines.
const KERNEL: &str = "linux-image-cloud-amd64";

const TIME_LIMIT: &str = "10m";

/// QEMU and a kernel, unpacked into this folder. Unpacking needs no privilege, and cannot conflict
/// with another version of QEMU on the machine.
pub(super) struct Emulator(PathBuf);

impl Emulator {
    pub(super) fn install() -> Result<Self> {
        tools::cached("guest", |root| {
            unpack(root)
                .context("cannot unpack QEMU; if a package is unknown, run `apt-get update`")
        })
        .map(Self)
    }

    /// Boots from the initramfs `files`, and prints and returns the lines of the guest's console.
    pub(super) fn boot(&self, files: &Path) -> Result<Vec<String>> {
        let within = |path| self.0.join(path);
        let libraries = ["usr/lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu"].map(within);
        let mut qemu = Command::new("timeout");
        qemu.args(["--foreground", TIME_LIMIT]).arg(within("usr/bin/qemu-system-x86_64"));
        qemu.env("LD_LIBRARY_PATH", env::join_paths(libraries)?);
        qemu.env("QEMU_MODULE_DIR", within("usr/lib/x86_64-linux-gnu/qemu"));
        for firmware in ["usr/share/qemu", "usr/share/seabios"] {
            qemu.arg("-L").arg(within(firmware));
        }
        qemu.args(["-accel", "tcg", "-m", "1G", "-nodefaults", "-no-reboot"]);
        qemu.args(["-display", "none", "-serial", "stdio"]);
        qemu.arg("-kernel").arg(self.kernel()?).arg("-initrd").arg(files);
        // On a busy machine, the kernel would take a slow timer for a broken one.
        qemu.args(["-append", "console=ttyS0 loglevel=0 panic=-1 no_timer_check"]);

        let qemu = qemu.stdin(Stdio::null()).stdout(Stdio::piped()).spawn();
        let mut qemu = qemu.context("cannot start QEMU")?;
        let console = BufReader::new(qemu.stdout.take().expect("it is piped")).split(b'\n');
        let lines = (console.map_while(Result::ok))
            .map(|line| String::from_utf8_lossy(&line).trim_end().to_owned())
            .inspect(|line| println!("{line}"))
            .collect();
        let status = qemu.wait()?;
        ensure!(status.success(), "QEMU failed, or ran for over {TIME_LIMIT} ({status})");
        Ok(lines)
    }

    fn kernel(&self) -> Result<PathBuf> {
        let boot = self.0.join("boot");
        let mut files = fs::read_dir(&boot).into_iter().flatten().flatten();
        let kernel = files.find(|file| file.file_name().to_string_lossy().starts_with("vmlinuz"));
        Ok(kernel.with_context(|| format!("there is no kernel in {}", boot.display()))?.path())
    }
}

/// Downloads the kernel, QEMU and those of its dependencies that are missing, and unpacks them.
fn unpack(root: &Path) -> Result<()> {
    let plan = ["install", "--simulate", "--no-install-recommends", QEMU[0]];
    let plan = output(Command::new("apt-get").args(plan).env("LC_ALL", "C"))?;
    let missing = plan.lines().filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next());
    let kernel = output(Command::new("apt-cache").args(["depends", KERNEL]).env("LC_ALL", "C"))?;
    let kernel = kernel.lines().filter_map(|line| line.trim().strip_prefix("Depends: "));

    let downloads = tempfile::tempdir()?;
    let mut download = Command::new("apt-get");
    download.args(["download", "--quiet"]).current_dir(&downloads);
    output(download.args(QEMU).args(missing).args(kernel))?;
    for package in fs::read_dir(&downloads)? {
        output(Command::new("dpkg-deb").arg("--extract").arg(package?.path()).arg(root))?;
    }
    Ok(())
}
