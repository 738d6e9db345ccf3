//! The people, machines, requests and results of the load.

use toki_model::{
    Command, Digest, Execution, GitSource, Identity, Outcome, ProcessId, Request, Role, Secret,
    Source, WorkerProfile,
};
use toki_wire::{Base64, Hello, Origin, PackOffer, Protocols, Submission};

/// How many subjects submit, each to a project of their own.
pub(crate) const USERS: u32 = 16;

/// What every command prints.
pub(crate) const LOG: &[u8] = &[b'.'; 256];

pub(crate) fn user(number: u32) -> (Identity, Secret) {
    member(format!("user{}", number % USERS), Role::Client)
}

pub(crate) fn worker(number: u32) -> (Identity, Secret) {
    member(format!("worker{number}"), Role::Worker)
}

/// Tokens are good for this run alone.
fn member(name: String, role: Role) -> (Identity, Secret) {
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
        profile: WorkerProfile::example(),
    }
}

pub(crate) fn tools() -> Digest {
    Digest::of(b"tools")
}

/// `cargo test` under a new key, from the checkout of this number, whose source never changes.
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

pub(crate) fn outcome() -> Outcome {
    let mut execution = Execution::example();
    execution.containment.usage.wall_ms.value = Some(0);
    Outcome::Finished(execution.into())
}
