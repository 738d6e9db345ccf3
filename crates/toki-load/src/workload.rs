//! The synthetic users, workers, requests and results that make up the load.

use toki_model::{
    Command, Digest, Execution, GitSource, Identity, Outcome, ProcessId, Request, Role, Secret,
    Source, WorkerProfile,
};
use toki_wire::{Base64, Hello, Origin, PackOffer, Protocols, Submission};

/// The number of subjects that submit, each to its own project.
pub(crate) const USERS: u32 = 16;

/// The output of every command.
pub(crate) const LOG: &[u8] = &[b'.'; 256];

/// Returns the identity and token of a user. The numbers wrap around at [`USERS`].
pub(crate) fn user(number: u32) -> (Identity, Secret) {
    credential(format!("user{}", number % USERS), Role::Client)
}

/// Returns the identity and token of a worker.
pub(crate) fn worker(number: u32) -> (Identity, Secret) {
    credential(format!("worker{number}"), Role::Worker)
}

/// Returns an identity, with a token that is valid only for this run of the benchmark.
fn credential(name: String, role: Role) -> (Identity, Secret) {
    static SALT: std::sync::LazyLock<[u8; 32]> = std::sync::LazyLock::new(toki_client::random);
    let token = Digest::of(&[&SALT[..], name.as_bytes()].concat());
    let subject = name.parse().expect("a word and a number are a name");
    (Identity { subject, role }, Secret::from_bytes(*token.as_bytes()))
}

pub(crate) fn hello() -> Hello {
    Hello {
        protocols: Protocols::OURS,
        number: 1,
        holder: ProcessId::from_bits(fastrand::u128(..)),
        seat: Digest::of(b"seat"),
        profile: WorkerProfile::example().into(),
    }
}

/// Returns the digest of every worker's toolchain.
pub(crate) fn toolchain_digest() -> Digest {
    Digest::of(b"tools")
}

/// Returns a `cargo test` submission with a new key, from the checkout with this number. A
/// checkout's source never changes.
pub(crate) fn submission(checkout: u32) -> Submission {
    let object = |number: u32| format!("{number:040x}").parse().expect("that is an object's name");
    let source = Source::Git(GitSource::new(object(checkout), Some(object(0)), true));
    let project = format!("project{}", checkout % USERS).parse().expect("that is one line");
    let mut request = Request::new(project, source, Command::new("cargo", ["test"]));
    request.queue_timeout_ms *= 24;
    let pack = checkout.to_le_bytes();
    Submission {
        key: format!("{:032x}", fastrand::u128(..)).parse().expect("that is one line"),
        request,
        origin: Origin { checkout: Some(Digest::of(&pack)), ..Origin::default() },
        pack: Some(PackOffer {
            digest: Digest::of(&pack),
            base: None,
            bytes: Some(Base64(pack.into())),
        }),
        attach: false,
        silent: false,
    }
}

/// Returns the outcome of a command that passed at once.
pub(crate) fn outcome() -> Outcome {
    let mut execution = Execution::example();
    execution.containment.usage.wall_ms.value = Some(0);
    Outcome::Finished(execution.into())
}
