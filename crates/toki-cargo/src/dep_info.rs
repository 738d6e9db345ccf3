//! Reads the `.d` files in which rustc lists what it read.

use std::path::PathBuf;

/// Returns the input files that a dep-info file lists. Relative ones start from the Cargo
/// workspace's root.
pub fn dep_info_inputs(text: &str) -> impl Iterator<Item = PathBuf> {
    // After the rules for its outputs, rustc gives each input a rule of its own, with nothing in it.
    (text.lines().filter(|line| !line.starts_with("# ")))
        .filter_map(|line| line.strip_suffix(':'))
        .map(|path| path.replace("\\ ", " ").into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_inputs_but_neither_outputs_nor_variables() {
        let text = "/t/x.d: src/lib.rs a\\ b.txt\n\nsrc/lib.rs:\na\\ b.txt:\n\n# env-dep:A=b:\n";
        let inputs: Vec<_> = dep_info_inputs(text).collect();
        assert_eq!(inputs, ["src/lib.rs", "a b.txt"].map(PathBuf::from));
    }
}
