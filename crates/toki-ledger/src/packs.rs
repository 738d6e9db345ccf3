//! Records which packs hold each source's Git objects. The ledger never reads their contents.
//!
//! A source is stored as a *chain* of packs, each a delta against those before it. Packs belong to
//! a project, so that one project's uploads can never stand in for another's.

use std::time::Duration;

use toki_model::{Code, Digest, GitSource, Problem, Project, Result, Timestamp};
use toki_wire::{Base64, PackOffer};

use crate::{
    blobs,
    sql::{Json, Transaction},
};

/// The longest chain, which bounds what a new worker has to fetch.
const MAX_DEPTH: usize = 32;
/// The precision with which a source's last use is recorded, so that most admissions need not write
/// it.
const USE_PRECISION: Duration = Duration::from_secs(60);

/// The source that a submission needs.
pub(crate) struct SourceLookup<'a> {
    pub(crate) project: &'a Project,
    pub(crate) source: &'a GitSource,
    /// The checkout that it was submitted from, whose earlier sources make good bases.
    pub(crate) checkout: Option<Digest>,
}

/// A source's chain of packs, and the source at the start of that chain.
type StoredChain = (Json<Vec<Digest>>, Json<GitSource>);

impl SourceLookup<'_> {
    /// Returns the packs that hold the source, oldest first, storing `offer` if the source is new.
    /// Returns `None` if objects are missing.
    pub(crate) fn chain(
        &self,
        tx: &mut Transaction<'_>,
        offer: Option<&PackOffer>,
    ) -> Result<Option<Vec<Digest>>> {
        let objects = self.source.objects_key();
        if let Some((Json(chain), _)) = self.pin(tx, &objects)? {
            return Ok(Some(chain));
        }
        let Some(offer) = offer else { return Ok(None) };
        let (mut chain, root) = match &offer.base {
            None => (Vec::new(), self.source.clone()),
            Some(base) => match self.pin(tx, base)? {
                Some((Json(chain), Json(root))) if chain.len() < MAX_DEPTH => (chain, root),
                _ => return Ok(None),
            },
        };
        if !store_and_claim(tx, offer)? {
            return Ok(None);
        }
        chain.push(offer.digest);
        let now = tx.now()?;
        tx.run(
            "INSERT INTO packs (project, objects, source, head, checkout, chain, root, used_at)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING",
            &[
                self.project,
                &objects,
                &Json(self.source),
                &self.source.commit,
                &self.checkout,
                &Json(&chain),
                &Json(root),
                &now,
            ],
        )?;
        Ok(Some(chain))
    }

    /// Returns stored sources that the client probably has too, closest first. A source whose chain
    /// is at its maximum length is replaced by the start of that chain.
    pub(crate) fn bases(&self, tx: &mut Transaction<'_>) -> Result<Vec<GitSource>> {
        let mut rows: Vec<(Json<GitSource>, StoredChain)> = tx.all(
            "SELECT source, chain, root FROM packs WHERE project = $1 AND checkout = $2 ORDER BY seq DESC LIMIT 2",
            &[self.project, &self.checkout],
        )?;
        rows.extend(tx.all(
            "SELECT source, chain, root FROM packs WHERE project = $1 AND head = $2 ORDER BY seq LIMIT 2",
            &[self.project, &self.source.commit],
        )?);
        rows.extend(tx.all(
            "SELECT source, chain, root FROM packs WHERE project = $1 ORDER BY seq DESC LIMIT 8",
            &[self.project],
        )?);
        let (near, roots): (Vec<_>, Vec<_>) = (rows.into_iter())
            .map(|(Json(source), (Json(chain), Json(root)))| {
                (if chain.len() < MAX_DEPTH { source } else { root.clone() }, root)
            })
            .unzip();
        let mut bases = Vec::new();
        for base in near.into_iter().chain(roots.iter().cloned()) {
            if !bases.contains(&base) {
                bases.push(base);
            }
        }
        // The start of a chain may have expired before the sources that were built on it.
        for root in bases.clone().iter().filter(|base| roots.contains(base)) {
            let sql = "SELECT chain FROM packs WHERE project = $1 AND objects = $2";
            let chain: Option<Json<Vec<Digest>>> =
                tx.first(sql, &[self.project, &root.objects_key()])?;
            if chain.is_none_or(|Json(chain)| chain.len() >= MAX_DEPTH) {
                bases.retain(|base| base != root);
            }
        }
        Ok(bases)
    }

    /// Looks up a stored source, locks it and records its use.
    ///
    /// The lock keeps retention from deleting the row until this transaction ends. By then the
    /// admitted request refers to the chain.
    fn pin(&self, tx: &mut Transaction<'_>, objects: &Digest) -> Result<Option<StoredChain>> {
        let sql = "SELECT seq, used_at, chain, root FROM packs WHERE project = $1 AND objects = $2 FOR KEY SHARE";
        let Some((seq, used_at, stored)) =
            tx.first::<(u64, Timestamp, StoredChain)>(sql, &[self.project, objects])?
        else {
            return Ok(None);
        };
        let now = tx.now()?;
        if now.since(used_at) >= USE_PRECISION {
            tx.run("UPDATE packs SET used_at = $2 WHERE seq = $1", &[&seq, &now])?;
        }
        Ok(Some(stored))
    }
}

/// Stores the offered pack if its bytes are included, and claims it. Returns `false` if it was
/// neither included nor uploaded.
fn store_and_claim(
    tx: &mut Transaction<'_>,
    PackOffer { digest, bytes, .. }: &PackOffer,
) -> Result<bool> {
    if let Some(Base64(bytes)) = bytes {
        if Digest::of(bytes) != *digest {
            let message = format!("the pack's bytes do not have the digest {digest}");
            return Err(Problem::new(Code::InvalidRequest, message, "send them again"));
        }
        blobs::record_inline(tx, digest, bytes)?;
    }
    blobs::claim(tx, digest)
}

/// Claims the packs of an earlier request again, for a retry. Fails if one has expired.
pub(crate) fn claim_again(tx: &mut Transaction<'_>, chain: &[Digest]) -> Result<()> {
    // Every transaction locks blobs in digest order, which prevents deadlocks.
    for pack in std::collections::BTreeSet::from_iter(chain) {
        if !blobs::claim(tx, pack)? {
            return Err(Problem::new(
                Code::SourceExpired,
                "the request's source has expired, so it cannot be retried",
                "run the command again from a checkout of that source, which sends it anew",
            ));
        }
    }
    Ok(())
}

/// Calls `each` with the sequence number and chain of every stored source, in constant memory.
pub(crate) fn each_chain(
    tx: &mut Transaction<'_>,
    mut each: impl FnMut(&mut Transaction<'_>, u64, &[Digest]) -> Result<()>,
) -> Result<()> {
    let (sql, mut last) =
        ("SELECT seq, chain FROM packs WHERE seq > $1 ORDER BY seq LIMIT 1024", 0);
    loop {
        let page: Vec<(u64, Json<Vec<Digest>>)> = tx.all(sql, &[&last])?;
        let Some((seq, _)) = page.last() else { return Ok(()) };
        last = *seq;
        page.iter().try_for_each(|(seq, Json(chain))| each(tx, *seq, chain))?;
    }
}

/// Forgets the project's sources, so that its next request sends everything again. Used after a
/// worker finds a damaged pack.
pub(crate) fn forget(tx: &mut Transaction<'_>, project: &Project) -> Result<()> {
    tx.run("DELETE FROM packs WHERE project = $1", &[project])
}
