//! Which blobs hold a source's objects. The ledger never looks inside them.
//!
//! Packs belong to a project, so that one project's uploads can never stand in for another's.

use std::time::Duration;

use toki_model::{Code, Digest, GitSource, Problem, Project, Result, Timestamp};
use toki_wire::{Base64, PackOffer};

use crate::{
    blobs,
    sql::{Json, Transaction},
};

/// The longest chain that a new worker has to fetch.
const MAX_DEPTH: usize = 32;
/// How exactly a source's last use is recorded. Most admissions thus write nothing here.
const USE_PRECISION: Duration = Duration::from_secs(60);

pub(crate) struct ArtifactFilter<'a> {
    pub(crate) project: &'a Project,
    pub(crate) source: &'a GitSource,
    pub(crate) checkout: Option<Digest>,
}

type Stored = (Json<Vec<Digest>>, Json<GitSource>);

impl ArtifactFilter<'_> {
    /// The blobs that hold the source, oldest first, with the help of `offer` if it is new.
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
        if !receive(tx, offer)? {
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

    /// Sources that the client probably has too, nearest first. One whose chain is full gives way
    /// to the start of that chain.
    pub(crate) fn bases(&self, tx: &mut Transaction<'_>) -> Result<Vec<GitSource>> {
        let mut rows: Vec<(Json<GitSource>, Stored)> = tx.all(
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
        // A root may have expired before what was built on it.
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

    /// Retention cannot drop the row until this transaction has ended, and by then the request
    /// that it admits holds the chain.
    fn pin(&self, tx: &mut Transaction<'_>, objects: &Digest) -> Result<Option<Stored>> {
        let sql = "SELECT seq, used_at, chain, root FROM packs WHERE project = $1 AND objects = $2 FOR KEY SHARE";
        let Some((seq, used_at, stored)) =
            tx.first::<(u64, Timestamp, Stored)>(sql, &[self.project, objects])?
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

/// False if the pack neither comes with its offer nor has been uploaded.
fn receive(tx: &mut Transaction<'_>, PackOffer { digest, bytes, .. }: &PackOffer) -> Result<bool> {
    if let Some(Base64(bytes)) = bytes {
        if Digest::of(bytes) != *digest {
            let message = format!("the pack's bytes do not have the digest {digest}");
            return Err(Problem::new(Code::InvalidRequest, message, "send them again"));
        }
        blobs::record_inline(tx, digest, bytes)?;
    }
    blobs::claim(tx, digest)
}

/// Takes up an earlier request's chain again, for a retry.
pub(crate) fn reclaim(tx: &mut Transaction<'_>, chain: &[Digest]) -> Result<()> {
    // The order in which everybody locks blobs.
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

/// Passes on each listed source's number and chain, in flat memory.
pub(crate) fn each(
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

/// Has the project's next request send everything again, after a worker found a pack damaged.
pub(crate) fn forget(tx: &mut Transaction<'_>, project: &Project) -> Result<()> {
    tx.run("DELETE FROM packs WHERE project = $1", &[project])
}
