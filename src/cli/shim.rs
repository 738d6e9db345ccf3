//! The options of `toki shim`.

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Shim {
    /// Install it in the home, and print the line that puts it on the PATH
    Install,
    /// Remove it
    Uninstall,
}
