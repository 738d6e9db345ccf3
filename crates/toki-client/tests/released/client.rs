//! The items of `toki-client`, all of which are stable.

use std::{fmt::Debug, num::NonZeroU32, path::Path, time::Duration};

use reqwest::Upgraded;
use toki_client::*;
use toki_model::*;
use toki_wire::*;

use crate::Json;

functions! {
    Backoff {
        fn next_pause(this: &mut Backoff) -> Duration;
    }
    Client {
        fn new(credential: &Credential) -> Result<Client>;
        fn has_connected(this: &Client) -> bool;
    }
    Credential {
        fn new(endpoint: Endpoint, token: Secret) -> Credential;
        fn load(path: &Path) -> Result<Option<Credential>>;
        fn save(this: &Credential, path: &Path) -> Result<()>;
        fn came_from(this: &Credential, invite: &Invite) -> bool;
    }
    Follower {
        fn new(id: RequestId, cursor: Cursor) -> Follower;
        fn id(this: &'a Follower) -> &'a RequestId;
    }
}

async_functions! {
    Client {
        fn audit(this: &Client, query: &AuditQuery) -> Result<Vec<AuditEntry>>;
        fn released(this: &Client, release: &Release) -> Result<()>;
        fn upload(
            this: &Client, digest: &Digest, path: &Path, progress: impl Fn(u64) + Send + 'static,
        ) -> Result<()>;
        fn download(
            this: &Client, digest: &Digest, path: &Path, progress: impl Fn(u64),
        ) -> Result<()>;
        fn submit(this: &Client, submission: &Submission) -> Result<Submitted>;
        fn list(this: &Client, listing: &Listing) -> Result<Vec<Summary>>;
        fn show(this: &Client, request: &str) -> Result<Summary>;
        fn attempts(this: &Client, id: &RequestId) -> Result<Vec<Attempt>>;
        fn receipt(this: &Client, id: &RequestId) -> Result<Vec<u8>>;
        fn attend(this: &Client, id: &RequestId) -> Result<()>;
        fn cancel(this: &Client, id: &RequestId) -> Result<Summary>;
        fn retry(this: &Client, id: &RequestId, order: &RetryOrder) -> Result<Summary>;
        fn pending(this: &Client, limit: Option<u32>) -> Result<Vec<OutboxEntry>>;
        fn acknowledge(this: &Client, ids: Vec<EntryId>) -> Result<Acknowledgement>;
        fn workers(this: &Client) -> Result<Vec<WorkerStatus>>;
        fn drain(this: &Client, name: &Subject) -> Result<()>;
        fn resume(this: &Client, name: &Subject) -> Result<()>;
        fn caller(this: &Client) -> Result<Caller>;
        fn surrender(this: &Client) -> Result<()>;
        fn invite(this: &Client, order: &InviteOrder) -> Result<IssuedInvite>;
        fn token(this: &Client, order: &TokenOrder) -> Result<IssuedToken>;
        fn revoke(this: &Client, name: &Subject) -> Result<()>;
        fn shut_down(this: &Client, order: Shutdown) -> Result<()>;
        fn open_session(this: &Client, websocket_key: &str) -> Result<Upgraded>;
        fn projects(this: &Client) -> Result<Vec<ProjectOverview>>;
        fn list_tests(this: &Client, query: &TestQuery) -> Result<Vec<TestOverview>>;
        fn page_of_tests(this: &Client, query: &TestQuery, page: NonZeroU32) -> Result<TestPage>;
        fn test_results(this: &Client, query: &TestQuery) -> Result<Vec<TestResult>>;
        fn flaky_tests(this: &Client, query: &TestQuery) -> Result<Vec<FlakyTest>>;
        fn failing_tests(this: &Client, query: &TestQuery) -> Result<Vec<FailingTest>>;
        fn slow_tests(this: &Client, query: &TestQuery) -> Result<Vec<TestOverview>>;
        fn ingest(this: &Client, context: &ReportContext, report: &Path) -> Result<Ingested>;
        fn collect(this: &Client, order: CollectionOrder) -> Result<Collection>;
        fn back_up(this: &Client, order: BackupOrder, path: &Path) -> Result<()>;
    }
    Credential {
        fn join(
            invite: &Invite, replica: Option<Subject>, path: &Path,
        ) -> Result<(Credential, Identity)>;
    }
    Follower {
        fn next(this: &mut Follower, client: &Client) -> Result<Event>;
    }
}

implement! {
    (Clone + Debug): [Client]
    (Clone + Debug + Eq + Json): [Credential]
    (Copy + Debug + Default): [Backoff]
    (Debug): [Follower, Submitted]
}

const _: fn(&Problem) -> bool = is_transient;
const _: fn() -> [u8; 32] = random;

fn credential(credential: Credential) -> (Endpoint, Secret) {
    (credential.endpoint, credential.token)
}

fn submitted(submitted: Submitted) {
    match submitted {
        Submitted::Detached(summary) => drop::<Box<Summary>>(summary),
        Submitted::Attached(follower) => drop::<Box<Follower>>(follower),
        Submitted::SourceMissing(bases) => drop::<Vec<GitSource>>(bases),
    }
}
