//! Submits a plan, and sends the source's objects if the coordinator lacks them.

use std::{cell::Cell, fs, future::pending, panic, sync::Arc};

use toki_client::{Client, Submitted};
use toki_model::{Code, Digest, GitSource, IoContext, Problem, Result, Summary};
use toki_source::Pack;
use toki_wire::{Base64, INLINE_LIMIT, PackOffer, Submission};
use tokio::{sync::watch, task::spawn_blocking};
use tokio_util::sync::CancellationToken;

use crate::{
    client::ReconnectingClient,
    event::{RunEvent, TransferKind, report_transfer},
    handle::RunHandle,
    plan::{LocalSnapshot, RunPlan},
};

/// How many times a plan is posted. The first post has no pack. The coordinator can drop the base of
/// a pack between offering it and receiving the pack, so the last post's pack has no base.
const MAX_POSTS: usize = 3;

/// A request that the coordinator has accepted.
pub enum Admission<'a> {
    /// The request is attached: the coordinator cancels it if the handle stops following it.
    Attached(Box<RunHandle<'a>>),
    /// The request runs with no client. It may have ended already, if it was refused or if its key
    /// was used before.
    Detached(Box<Summary>),
}

impl RunPlan {
    /// Submits the plan. Submitting it again gives the same request, since the key is the same.
    ///
    /// `cancel` stops an upload or the wait for a coordinator, but never a post that may have
    /// arrived: the request may be accepted, and its id is needed to cancel it. An attached handle does that as soon as it follows.
    pub async fn submit<'a>(
        &self,
        client: &'a ReconnectingClient,
        cancel: &CancellationToken,
        mut on_event: impl AsyncFnMut(RunEvent),
    ) -> Result<Admission<'a>> {
        let mut submission = self.submission.clone();
        for posts in 1..=MAX_POSTS {
            let bases = match self.post(client, &submission, cancel).await? {
                Submitted::Attached(follower) => {
                    on_event(RunEvent::Accepted(follower.id().clone())).await;
                    let handle = RunHandle::attached(client, *follower, cancel.clone());
                    return Ok(Admission::Attached(Box::new(handle)));
                }
                Submitted::Detached(summary) => {
                    on_event(RunEvent::Accepted(summary.request.clone())).await;
                    return Ok(Admission::Detached(summary));
                }
                Submitted::SourceMissing(_) if posts == MAX_POSTS => break,
                Submitted::SourceMissing(_) if posts + 1 == MAX_POSTS => Vec::new(),
                Submitted::SourceMissing(bases) => bases,
            };
            let Some(local) = &self.local else {
                let message = "the coordinator no longer has the request's source";
                return Err(Problem::new(Code::SourceMissing, message, "run the command again"));
            };
            let (pack, offer) = pack(Arc::clone(local), bases).await?;
            if offer.bytes.is_none() {
                let upload = upload(client, &pack, &offer.digest, &mut on_event);
                cancel.run_until_cancelled(upload).await.ok_or_else(interrupted)??;
            }
            submission.pack = Some(offer);
        }
        Err(Problem::internal("the coordinator did not take the source"))
    }

    /// Posts the submission, and waits for a coordinator that does not answer.
    async fn post(
        &self,
        client: &ReconnectingClient,
        submission: &Submission,
        cancel: &CancellationToken,
    ) -> Result<Submitted> {
        let may_be_accepted = Cell::new(false);
        let post = async |api: &Client| {
            let earlier = may_be_accepted.replace(true);
            if cancel.is_cancelled() && !earlier {
                return Err(interrupted());
            }
            let answer = api.submit_with(submission, &self.options).await;
            may_be_accepted.set(earlier || api.has_connected());
            answer
        };
        let stopped = async {
            cancel.cancelled().await;
            if may_be_accepted.get() {
                pending().await
            }
        };
        tokio::select! {
            // This comes first, since connecting may start a background process.
            biased;
            () = stopped => Err(interrupted()),
            answer = client.retry(post) => answer.map_err(|problem| self.explain(problem)),
        }
    }

    /// Turns the refusal by a coordinator that is too old for custom commands into the command's own.
    fn explain(&self, problem: Problem) -> Problem {
        let refusal = self.submission.request.command.operation().err();
        refusal.filter(|_| problem.code == Code::VersionUnsupported).unwrap_or(problem)
    }
}

/// Packs the objects that none of `bases` has, on a blocking thread so that other runs go on. The
/// offer holds the pack's bytes if they are few enough to go with the post.
async fn pack(local: Arc<LocalSnapshot>, bases: Vec<GitSource>) -> Result<(Pack, PackOffer)> {
    let packing = spawn_blocking(move || {
        let pack = local.with_snapshot(|snapshot| snapshot.pack(&bases))?;
        let (path, base) = (pack.file.path(), pack.base.map(|index| bases[index].objects_key()));
        let offer = if fs::metadata(path).at("read", path)?.len() <= INLINE_LIMIT as u64 {
            let bytes = fs::read(path).at("read", path)?;
            PackOffer { digest: Digest::of(&bytes), base, bytes: Some(Base64(bytes)) }
        } else {
            let mut hasher = blake3::Hasher::new();
            hasher.update_reader(fs::File::open(path).at("read", path)?).at("read", path)?;
            PackOffer { digest: hasher.finalize().into(), base, bytes: None }
        };
        Ok((pack, offer))
    });
    packing.await.unwrap_or_else(|error| panic::resume_unwind(error.into_panic()))
}

/// Uploads a pack as the blob `digest`.
async fn upload(
    client: &ReconnectingClient,
    pack: &Pack,
    digest: &Digest,
    on_event: impl AsyncFnMut(RunEvent),
) -> Result<()> {
    let path = pack.file.path();
    let size = fs::metadata(path).at("read", path)?.len();
    let upload = async |progress: watch::Sender<u64>| {
        let attempt = async |api: &Client| {
            let progress = progress.clone();
            api.upload(digest, path, move |sent| _ = progress.send(sent)).await
        };
        client.retry(attempt).await
    };
    report_transfer(TransferKind::Source, size, on_event, upload).await
}

/// Returns the error of a run that was cancelled before its outcome was known.
pub fn interrupted() -> Problem {
    Problem::new(
        Code::CancelledByUser,
        "interrupted",
        "a request that was accepted is cancelled now, or once its client has been gone for a minute",
    )
}
