//! The program that the tests' workspaces use as their build hooks, in place of `toki`.

fn main() -> std::process::ExitCode {
    toki_workspace::intercept().expect("it is started only as a hook")
}
