//! Submits a request, and sends the source's objects if the coordinator lacks them.

use std::{fs, time::Duration};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use toki_client::Submitted;
use toki_model::{Code, Digest, GitSource, IoContext, Problem, Result};
use toki_source::Snapshot;
use toki_wire::{Base64, INLINE_LIMIT, PackOffer, Submission};
use tokio_util::sync::CancellationToken;

use super::{Context, order::Order};

/// A base can be forgotten between being offered and being built on.
const ROUNDS: usize = 3;
/// A shorter upload shows no bar.
const LONG_UPLOAD: Duration = Duration::from_millis(300);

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

        let bar = ProgressBar::with_draw_target(Some(size), ProgressDrawTarget::hidden())
            .with_style(
                ProgressStyle::with_template(
                    "toki: sending the source {bar:30} {bytes}/{total_bytes}, {eta} left",
                )
                .map_err(Problem::internal)?,
            )
            .with_finish(ProgressFinish::AndClear);
        let is_chatty = self.console.is_chatty();
        let show = |bar: ProgressBar| {
            move |sent| {
                if is_chatty && bar.is_hidden() && bar.elapsed() > LONG_UPLOAD {
                    bar.set_draw_target(ProgressDrawTarget::stderr());
                }
                bar.set_position(sent);
            }
        };
        let uploaded = self
            .connection
            .insist(async |client| client.upload(&digest, path, show(bar.clone())).await)
            .await;
        bar.finish_and_clear();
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
