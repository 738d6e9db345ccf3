//! Writes the generated projects: a workspace of 200 crates and 100,000 files, most of them fixtures
//! that no build reads, and packages of suites that only compute or only sleep.

use std::{fs, io, path::Path};

const CRATES: usize = 200;
const MODULES: usize = 8;
const FOLDERS: usize = 10;
const FIXTURES_PER_FOLDER: usize = 49;

/// Writes the workspace. The root package depends on the last crate, and crate N on crate N / 2.
pub(super) fn write(root: &Path) -> io::Result<()> {
    package(root, "top", Some(("crates", CRATES - 1)))?;
    let manifest = fs::read_to_string(root.join("Cargo.toml"))?;
    fs::write(root.join("Cargo.toml"), manifest + "\n[workspace]\nmembers = [\"crates/*\"]\n")?;
    fs::write(root.join("README.md"), "A generated workspace.\n")?;
    for number in 0..CRATES {
        let folder = root.join(format!("crates/c{number}"));
        package(&folder, &format!("c{number}"), (number > 0).then_some(("..", number / 2)))?;
        for set in 0..FOLDERS {
            let folder = folder.join(format!("fixtures/set{set}"));
            fs::create_dir_all(&folder)?;
            for case in 0..FIXTURES_PER_FOLDER {
                let text = format!("[{number}, {set}, {case}]\n").repeat(20);
                fs::write(folder.join(format!("case{case}.json")), text)?;
            }
        }
    }
    Ok(())
}

/// Writes one package. `dependency` is the parent folder and the number of a crate that it uses.
fn package(folder: &Path, name: &str, dependency: Option<(&str, usize)>) -> io::Result<()> {
    fs::create_dir_all(folder.join("src"))?;
    let mut manifest =
        format!("[package]\nname = \"{name}\"\nedition = \"2024\"\n\n[dependencies]\n");
    if let Some((parent, number)) = dependency {
        manifest += &format!("c{number}.path = \"{parent}/c{number}\"\n");
    }
    fs::write(folder.join("Cargo.toml"), manifest)?;
    let mut library = String::from("#[test]\nfn adds() { assert_eq!(m1::add(1), 2); }\n");
    for module in 0..MODULES {
        library += &format!("pub mod m{module};\n");
        let code = format!("pub fn add(n: u64) -> u64 {{ n + {module} }}\n");
        fs::write(folder.join(format!("src/m{module}.rs")), code)?;
    }
    fs::write(folder.join("src/lib.rs"), library)
}

/// Writes a package of eight suites, each of which has a test for every core that only computes.
pub(super) fn write_busy_suites(root: &Path) -> io::Result<()> {
    const WORK: &str = "(0..50_000_000_u64).fold(0, |sum, it| std::hint::black_box(sum ^ it));";
    let tests = 0..std::thread::available_parallelism()?.get();
    let suite: String =
        tests.map(|number| format!("#[test]\nfn t{number}() {{ {WORK} }}\n")).collect();
    fs::create_dir_all(root.join("tests"))?;
    fs::write(root.join("Cargo.toml"), "[package]\nname = \"busy\"\nedition = \"2024\"\n")?;
    (0..8).try_for_each(|number| fs::write(root.join(format!("tests/s{number}.rs")), &suite))
}

/// Writes a package of three unequal suites, whose tests sleep for two minutes on one worker. The
/// longest test sleeps 30 times as long as the shortest.
pub(super) fn write_sleeping_suites(root: &Path) -> io::Result<()> {
    const MILLIS: [u32; 10] = [200, 300, 500, 700, 1000, 1300, 2000, 3000, 5000, 6000];
    let threads = std::thread::available_parallelism()?.get();
    fs::create_dir_all(root.join("tests"))?;
    fs::write(root.join("Cargo.toml"), "[package]\nname = \"sleepy\"\nedition = \"2024\"\n")?;
    (1..=3).try_for_each(|size| {
        let test = |number: usize| {
            let millis = MILLIS[number * 7 % MILLIS.len()];
            format!("#[test]\nfn t{number}() {{ std::thread::sleep(std::time::Duration::from_millis({millis})) }}\n")
        };
        let suite: String = (0..size * threads * MILLIS.len()).map(test).collect();
        fs::write(root.join(format!("tests/s{size}.rs")), suite)
    })
}

/// Writes a package with an empty library.
pub(super) fn write_empty_library(root: &Path) -> io::Result<()> {
    fs::create_dir_all(root.join("src"))?;
    fs::write(root.join("Cargo.toml"), "[package]\nname = \"shop\"\nedition = \"2024\"\n")?;
    fs::write(root.join("src/lib.rs"), "")
}
