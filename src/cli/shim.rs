//! The options of `toki shim`.

/// The subcommands of `toki shim`.
#[derive(Debug, clap::Subcommand)]
pub(crate) enum Shim {
    /// Install the wrapper in Toki's home, and print the shell line that adds it to the PATH
    Install,
    /// Remove the wrapper
    Uninstall,
}
