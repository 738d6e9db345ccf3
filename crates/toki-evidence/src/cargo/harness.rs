//! Finds whether a test target has `harness = false`, which only its manifest says.

use toki_cargo::{Target, TargetKind};

/// Returns the manifest's target of this kind and name, if that has its own harness. `kind` is as
/// Cargo's messages spell it.
pub(super) fn own_harness<'a>(targets: &'a [Target], kind: &str, name: &str) -> Option<&'a Target> {
    let kind = match kind {
        "test" => TargetKind::Test,
        "bin" => TargetKind::Bin,
        "bench" => TargetKind::Bench,
        "example" => TargetKind::Example,
        _ => TargetKind::Lib,
    };
    let is_wanted = |it: &&Target| it.kind == kind && (kind == TargetKind::Lib || it.name == name);
    targets.iter().find(is_wanted).filter(|target| !target.harness)
}
