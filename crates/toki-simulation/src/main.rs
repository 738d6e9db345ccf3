//! `toki-simulation FROM SEEDS`, for `cargo xtask simulate`: runs the fault simulation with `SEEDS`
//! consecutive random seeds, starting at `FROM`. With one seed, it prints every event. With
//! several, it exits 1 and names the seed if an invariant breaks.

use std::{env, process::ExitCode};

use toki_simulation::{explore, replay};

fn main() -> ExitCode {
    let numbers: Result<Vec<u64>, _> = env::args().skip(1).map(|number| number.parse()).collect();
    let Ok(&[from, seeds]) = numbers.as_deref() else {
        eprintln!("usage: toki-simulation FROM SEEDS");
        return ExitCode::from(2);
    };
    if seeds == 1 {
        println!("seed {from} holds, with the digest {}", replay(from, true).short());
        return ExitCode::SUCCESS;
    }
    match explore(from..from.saturating_add(seeds)) {
        Ok(coverage) => {
            println!("{seeds} seeds from {from} hold. How many reached each scenario:\n{coverage}");
            ExitCode::SUCCESS
        }
        Err(seed) => {
            eprintln!("error: seed {seed} breaks an invariant");
            eprintln!("hint: `cargo xtask simulate --from {seed} --seeds 1` prints its events");
            ExitCode::FAILURE
        }
    }
}
