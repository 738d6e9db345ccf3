//! The list of releases that the current build must stay compatible with.

/// A released commit of this repository.
pub(super) struct Release {
    /// The name in reports, in `--release`, and of its folder in `target/compat`.
    pub(super) name: &'static str,
    /// The full id of the commit.
    pub(super) commit: &'static str,
    /// The schema names of the enums whose unknown values this release's readers accept. Only
    /// these enums may gain a value in an answer.
    pub(super) open_enums: &'static [&'static str],
}

/// Every release, oldest first. Add an entry when a release is made.
pub(super) const RELEASES: [Release; 1] = [Release {
    name: "092f041",
    commit: "092f0410869c6953ed4ad34c455e569e3c6833fb",
    open_enums: &["AuditAction", "WorkerState"],
}];
