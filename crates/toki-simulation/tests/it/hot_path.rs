//! Counts the ledger's commits between a submission and its receipt. Each one costs a disk sync.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering},
};

use toki_blob::BlobFolder;
use toki_coordinator::{Hub, Link};
use toki_ledger::{Ledger, LedgerEnvironment, Location, Policy, SystemEnvironment};
use toki_model::{
    Command, Digest, Execution, GitSource, Identity, Outcome, ProcessId, Request, RequestState,
    Result, Role, Secret, Source, WarmWorkspace, WorkerProfile,
};
use toki_wire::{Base64, Hello, Origin, PackOffer, Protocols, Submission, ToCoordinator, ToWorker};

/// A ledger environment that counts commits.
#[derive(Default)]
struct CommitCounter(AtomicU32);

impl LedgerEnvironment for CommitCounter {
    fn random(&self) -> u128 {
        SystemEnvironment.random()
    }

    fn committed(&self) -> Result<()> {
        self.0.fetch_add(1, Ordering::SeqCst);
        Ok(())
    }
}

#[test]
fn a_request_with_a_new_source_and_a_log_costs_three_commits() {
    let (folder, commits) = (tempfile::tempdir().unwrap(), Arc::new(CommitCounter::default()));
    let ledger = Ledger::open(&Location::Memory, Policy::default(), commits.clone()).unwrap();
    let (token, subject) = (Secret::presented("token"), "big".parse().unwrap());
    ledger.enrol(&token, &Identity { subject, role: Role::Worker }).unwrap();
    let hub = Arc::new(Hub::new(ledger, BlobFolder::open(folder.path()).unwrap()));
    let hello = Hello {
        protocols: Protocols::OURS,
        number: 1,
        holder: ProcessId::from_bits(1),
        seat: Digest::of(b"seat"),
        profile: WorkerProfile::example().into(),
    };
    let (sender, mut received) = tokio::sync::mpsc::unbounded_channel();
    let mut link = Link::open(Arc::clone(&hub), &token, hello, sender).unwrap();
    let mut send = |message| link.receive(message).unwrap();
    send(ToCoordinator::Ready { warm: Vec::new() });
    let take_count = || commits.0.swap(0, Ordering::SeqCst);
    take_count();

    for edit in 0..3_u8 {
        let source = GitSource::new(format!("{edit:040}").parse().unwrap(), None, true);
        let warm = WarmWorkspace::new("shop".parse().unwrap(), source.identity());
        let (digest, bytes) = (Digest::of(&[edit]), Some(Base64(vec![edit])));
        let command = Command::new("cargo", ["test"]);
        let submission = Submission {
            key: edit.to_string().parse().unwrap(),
            request: Request::new(warm.project.clone(), Source::Git(source), command),
            origin: Origin::default(),
            pack: Some(PackOffer { digest, base: None, bytes }),
            attach: true,
            silent: false,
        };
        hub.submit(&"ada".parse().unwrap(), &submission, &Default::default()).unwrap();
        let Some(ToWorker::Assign(assignment)) =
            std::iter::from_fn(|| received.try_recv().ok()).last()
        else {
            panic!("admission did not dispatch");
        };
        assert_eq!(take_count(), 1, "to admit and lease");

        let fence = || assignment.grant.clone();
        send(ToCoordinator::Begin { fence: fence(), serial: 1, toolchain: Digest::of(b"tools") });
        assert_eq!(take_count(), 1, "to begin");

        send(ToCoordinator::Log { fence: fence(), offset: 0, bytes: b"ok".into() });
        let outcome = Outcome::Finished(Execution::example().into());
        send(ToCoordinator::Report { fence: fence(), outcome, log_length: 2 });
        assert_eq!(take_count(), 1, "to store the log and publish");
        assert_eq!(hub.ledger().summary(&assignment.id).unwrap().state, RequestState::Completed);

        send(ToCoordinator::Ready { warm: vec![warm] });
        assert_eq!(take_count(), 0, "to be ready again");
    }
}
