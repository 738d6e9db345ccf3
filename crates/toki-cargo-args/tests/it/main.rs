//! Checks the parser against examples and generated lines, and its table against the real tools.

mod aliases;
mod parsing;
mod table;

use toki_cargo_args::CargoArgs;

fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(str::to_owned).collect()
}

fn parse(line: &str) -> CargoArgs {
    CargoArgs::parse(words(line))
}
