//! With optimisation on, rustc writes to some files of its incremental state in place.

use toki_model::Start;

use crate::fixture::{Repository, Worker, manifest};

const TEA: &str = r#"print!("tea ")"#;
const MILK: &str = r#"print!("milk ")"#;

/// A program that runs `first`, and then prints the `price` that another of its modules has.
fn write_shop<'a>(repository: &'a Repository, first: &str, price: u32) -> &'a Repository {
    let main = format!(r#"mod price; fn main() {{ {first}; print!("{{}}", price::of(1)) }}"#);
    let module =
        format!("pub fn of(n: u32) -> u32 {{ std::hint::black_box(n).wrapping_mul({price}) }}");
    repository.write("Cargo.toml", &manifest("app", "[profile.dev]\nopt-level = 1"));
    repository.write("src/main.rs", &main).write("src/price.rs", &module)
}

#[test]
fn a_clones_compilation_leaves_its_origins_state_alone() {
    let (worker, repository) = (Worker::new().with_fixed_path(), Repository::new());
    assert_eq!(worker.run_as("a", write_shop(&repository, TEA, 111)).output(), "tea 111");
    let clone = worker.run_as("b", write_shop(&repository, TEA, 222));
    assert_eq!((clone.start, clone.output()), (Start::Cloned, "tea 222"));
    assert_eq!(worker.run_as("a", write_shop(&repository, MILK, 111)).output(), "milk 111");
}

#[test]
fn the_code_of_a_compilation_that_failed_late_is_never_linked() {
    let (worker, repository) = (Worker::new(), Repository::new());
    assert_eq!(worker.run(write_shop(&repository, TEA, 111)).output(), "tea 111");
    let fails_late = r#"unsafe { std::arch::asm!("bogus") }"#;
    assert!(!worker.run(write_shop(&repository, fails_late, 222)).succeeded);
    assert_eq!(worker.run(write_shop(&repository, MILK, 111)).output(), "milk 111");
}
