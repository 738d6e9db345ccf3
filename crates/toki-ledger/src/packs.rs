//! Which blobs hold a source's objects. The ledger never looks inside them.
//!
//! Packs belong to a project, so that one project's uploads can never stand in for another's.

use toki_model::{Digest, GitSource, Project, Result};
use toki_wire::PackOffer;

use crate::sql::{Json, Transaction};

/// The longest chain that a new worker has to fetch.
const MAX_DEPTH: usize = 32;

pub(crate) struct Wanted<'a> {
    pub(crate) project: &'a Project,
    pub(crate) source: &'a GitSource,
    pub(crate) checkout: Option<Digest>,
}

type Stored = (Json<Vec<Digest>>, Json<GitSource>);

impl Wanted<'_> {
    /// The blobs that hold the source, oldest first, with the help of `offer` if it is new.
    pub(crate) fn chain(
        &self,
        tx: &mut Transaction<'_>,
        offer: Option<&PackOffer>,
    ) -> Result<Option<Vec<Digest>>> {
        let objects = self.source.objects_key();
        if let Some((Json(chain), _)) = self.stored(tx, &objects)? {
            return Ok(Some(chain));
        }
        let Some(offer) = offer else { return Ok(None) };
        let (mut chain, root) = match &offer.base {
            None => (Vec::new(), self.source.clone()),
            Some(base) => match self.stored(tx, base)? {
                Some((Json(chain), Json(root))) if chain.len() < MAX_DEPTH => (chain, root),
                _ => return Ok(None),
            },
        };
        chain.push(offer.digest);
        tx.run(
            "INSERT INTO packs (project, objects, source, head, checkout, chain, root)
             VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING",
            &[
                self.project,
                &objects,
                &Json(self.source),
                &self.source.commit,
                &self.checkout,
                &Json(&chain),
                &Json(root),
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
        for base in near.into_iter().chain(roots) {
            if !bases.contains(&base) {
                bases.push(base);
            }
        }
        Ok(bases)
    }

    fn stored(&self, tx: &mut Transaction<'_>, objects: &Digest) -> Result<Option<Stored>> {
        tx.first(
            "SELECT chain, root FROM packs WHERE project = $1 AND objects = $2",
            &[self.project, objects],
        )
    }
}

/// Has the project's next request send everything again, after a worker found a pack damaged.
pub(crate) fn forget(tx: &mut Transaction<'_>, project: &Project) -> Result<()> {
    tx.run("DELETE FROM packs WHERE project = $1", &[project])
}
