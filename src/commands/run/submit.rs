//! Submits a request, and sends the source's objects if the coordinator lacks them.

use std::fs;

use toki_client::Submitted;
use toki_model::{Code, Digest, GitSource, IoContext, Problem, Result};
use toki_source::Snapshot;
use toki_wire::{Base64, INLINE_LIMIT, PackOffer, Submission};
use tokio_util::sync::CancellationToken;

use super::{Context, order::Order};

/// A base can be forgotten between being offered and being built on.
const ROUNDS: usize = 3;

impl Context {
    /// The key makes every repetition the same request. A call in flight is never abandoned, so
    /// that a request which was accepted can be cancelled.
    pub(super) async fn submit(
        &self,
        order: &Order,
        mut submission: Submission,
        interrupt: &CancellationToken,
    ) -> Result<Submitted> {
        for _ in 0..ROUNDS {
            let submitted =
                self.connection.insist(async |client| client.submit(&submission).await).await?;
            let (Submitted::SourceMissing(bases), Some(snapshot)) = (&submitted, &order.snapshot)
            else {
                return Ok(submitted);
            };
            let offer = interrupt.run_until_cancelled(self.offer(snapshot, bases)).await;
            submission.pack = Some(offer.ok_or_else(interrupted)??);
        }
        Ok(Submitted::SourceMissing(Vec::new()))
    }

    async fn offer(&self, snapshot: &Snapshot, bases: &[GitSource]) -> Result<PackOffer> {
        let pack = snapshot.pack(bases)?;
        let (path, base) = (pack.file.path(), pack.base.map(|index| bases[index].objects_key()));
        let size = fs::metadata(path).at("read", path)?.len();
        if size <= INLINE_LIMIT as u64 {
            let bytes = fs::read(path).at("read", path)?;
            return Ok(PackOffer { digest: Digest::of(&bytes), base, bytes: Some(Base64(bytes)) });
        }
        let mut hasher = blake3::Hasher::new();
        fs::File::open(path)
            .and_then(|file| hasher.update_reader(file).map(drop))
            .at("read", path)?;
        let digest = hasher.finalize().into();

        let progress = self.console.progress("sending the source", size);
        let upload = async |client: &toki_client::Client| {
            let progress = progress.clone();
            client.upload(&digest, path, move |sent| progress.reach(sent)).await
        };
        let uploaded = self.connection.insist(upload).await;
        progress.finish();
        uploaded.map(|()| PackOffer { digest, base, bytes: None })
    }
}

pub(super) fn interrupted() -> Problem {
    Problem::new(
        Code::CancelledByUser,
        "interrupted",
        "a request that was accepted is cancelled now, or once its client has been gone for a minute",
    )
}
