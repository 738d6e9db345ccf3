//! Prints the results.

/// Prints one line of results.
pub(crate) fn print_row(what: &str, figure: impl std::fmt::Display) {
    println!("  {what:<42}{figure}");
}
