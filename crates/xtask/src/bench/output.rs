//! Measures how fast 1 GiB of output reaches the client, and how much memory that takes.

use std::{fs, path::Path};

use anyhow::Result;

use super::{
    fleet::Fleet,
    process::{Usage, time},
    project::init_repository,
    ssh::Ssh,
    table::{Samples, compare},
};

const MEGABYTES: f64 = (1 << 30) as f64 / 1e6;
const MANIFEST: &str = "[package]\nname = \"output\"\nedition = \"2024\"\n\n[workspace]\n";
const TEST: &str = r#"#[test]
fn prints_a_gibibyte() {
    let lines = format!("{:>127}\n", "a line of a chatty test's log, which names src/lib.rs").repeat(512);
    for _ in 0..(1 << 30) / lines.len() {
        std::io::Write::write_all(&mut std::io::stdout(), lines.as_bytes()).unwrap();
    }
}
"#;

pub(super) fn measure(toki: &Path, scratch: &Path) -> Result<()> {
    let checkout = scratch.join("output");
    fs::create_dir_all(checkout.join("src"))?;
    fs::write(checkout.join("Cargo.toml"), MANIFEST)?;
    fs::write(checkout.join("src/lib.rs"), TEST)?;
    init_repository(&checkout)?;

    let (fleet, ssh) = (Fleet::start(toki, scratch, &["--max-log", "2GiB"])?, Ssh::start(scratch)?);
    let build = ["test", "--lib", "--no-run"].map(String::from);
    ssh.sync(&checkout)?;
    ssh.run("cargo", &build)?;
    time(&mut fleet.cargo(&checkout, &build))?;

    let (mut piped, mut relayed, mut client_mb) = (Samples::default(), Samples::default(), 0.0_f64);
    for _ in 0..3 {
        piped.0.push(1000.0 * MEGABYTES / ssh.run("cargo", &build[..2])?);
        let usage = Usage::of(&fleet.cargo(&checkout, &build[..2]))?;
        relayed.0.push(1000.0 * MEGABYTES / usage.wall_ms);
        client_mb = client_mb.max(usage.peak_mb);
    }
    compare("1 GiB of output", "MB/s", &relayed, &[("ssh", &piped)]);
    let (coordinator, worker) = (fleet.coordinator.peak_mb()?, fleet.worker.peak_mb()?);
    println!("  peak MB: client {client_mb:.0}, coordinator {coordinator:.0}, worker {worker:.0}");
    Ok(())
}
