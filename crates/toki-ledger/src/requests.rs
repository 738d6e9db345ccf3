//! Reads what is stored of a request: its submission, its requirements and its attempts.
//!
//! In SQL, `needs` is a request's requirements. `origin` holds its options too, where the first
//! release ignores them. `body` is the request with the essential options once more, where that
//! release fails on them, so that it cannot run the request without them.

use toki_model::{
    Attempt, Code, Digest, FullRequirements, IdempotencyKey, Member, ObjectId, Partition, Problem,
    Request, RequestId, RequestOptions, Result, RunDetails, Source, Subject, Timestamp,
    WithOptions,
};
use toki_wire::Origin;

use crate::sql::{FromRow, Json, Row, Transaction};

/// The parts of a stored request that never change after admission.
pub(crate) struct StoredRequest {
    /// Who submitted the request.
    pub(crate) subject: Subject,
    pub(crate) origin: Origin,
    /// The packs that hold the source's objects, oldest first. Empty for a named repository.
    pub(crate) chain: Vec<Digest>,
    pub(crate) submitted_at: Timestamp,
    pub(crate) request: Request,
    pub(crate) options: RequestOptions,
}

impl StoredRequest {
    pub(crate) fn load(tx: &mut Transaction<'_>, id: &RequestId) -> Result<Self> {
        Self::find(tx, id)?.ok_or_else(|| not_found(id))
    }

    /// Returns the request, unless it has been deleted.
    pub(crate) fn find(tx: &mut Transaction<'_>, id: &RequestId) -> Result<Option<Self>> {
        tx.first(
            "SELECT subject, origin, chain, submitted_at, body FROM requests WHERE id = $1",
            &[id],
        )
    }

    /// Returns the commit that the source is, or is based on.
    pub(crate) fn commit(&self) -> Option<&ObjectId> {
        match &self.request.source {
            Source::Git(source) => source.commit.as_ref(),
            Source::Repo { commit, .. } => Some(commit),
            Source::Gin { .. } => None,
        }
    }

    /// Returns whether the verdict `no-tests` is a success for a run with these details.
    pub(crate) fn allows_no_tests(&self, details: &RunDetails) -> bool {
        self.origin.allow_no_tests || self.options.member.is_some() || details.has_left_out_passes()
    }

    /// Returns whether both run the same command in the same folder of one project.
    pub(crate) fn has_same_command(&self, other: &Self) -> bool {
        let (a, b) = (&self.request, &other.request);
        (&a.project, &a.command, &a.directory) == (&b.project, &b.command, &b.directory)
    }
}

impl FromRow for StoredRequest {
    fn from_row(row: &mut Row) -> Result<Self> {
        let (
            subject,
            Json(WithOptions { base: origin, options }),
            Json(chain),
            submitted_at,
            Json(WithOptions { base: request, options: _ }),
        ) = FromRow::from_row(row)?;
        Ok(Self { subject, origin, chain, submitted_at, request, options })
    }
}

/// Returns the request that `subject` submitted with `key`, if any. Fails if the key was used for a
/// request with another digest.
pub(crate) fn find_by_key(
    tx: &mut Transaction<'_>,
    subject: &Subject,
    key: &IdempotencyKey,
    request_digest: Digest,
) -> Result<Option<RequestId>> {
    let sql = "SELECT id, digest FROM requests WHERE subject = $1 AND idempotency = $2";
    match tx.first::<(RequestId, Digest)>(sql, &[subject, key])? {
        Some((id, digest)) if digest != request_digest => Err(Problem::new(
            Code::IdempotencyConflict,
            format!(
                "the key {:?} belongs to {id}, which has another command, source or option",
                key.as_str()
            ),
            "use a new --key for a new request",
        )),
        found => Ok(found.map(|(id, _)| id)),
    }
}

/// Returns the request's stored requirements, with the platform and toolchain that have been
/// pinned.
pub(crate) fn requirements(tx: &mut Transaction<'_>, id: &RequestId) -> Result<FullRequirements> {
    tx.one("SELECT needs FROM requests WHERE id = $1", &[id]).map(|Json(requirements)| requirements)
}

/// Returns whether the request is a group, which is the only kind that is in no fair queue.
pub(crate) fn is_group(tx: &mut Transaction<'_>, id: &RequestId) -> Result<bool> {
    Ok(tx.first::<()>("SELECT 1 FROM requests WHERE id = $1 AND share IS NULL", &[id])?.is_some())
}

/// Returns the group that the request is a member of, or else the request itself.
pub(crate) fn whole_run(tx: &mut Transaction<'_>, id: &RequestId) -> Result<RequestId> {
    let sql = "SELECT coalesce(parent, id) FROM requests WHERE id = $1";
    tx.first(sql, &[id])?.ok_or_else(|| not_found(id))
}

/// Returns a group's members, its build first. Any other request has none.
pub(crate) fn members(
    tx: &mut Transaction<'_>,
    group: &RequestId,
) -> Result<Vec<(Member, RequestId)>> {
    let rows: Vec<(Json<WithOptions<Origin>>, _)> =
        tx.all("SELECT origin, id FROM requests WHERE parent = $1 ORDER BY seq", &[group])?;
    Ok(rows
        .into_iter()
        .filter_map(|(Json(origin), id)| Some((origin.options.member?, id)))
        .collect())
}

/// Returns the partition of a group that has members.
pub(crate) fn partition(tx: &mut Transaction<'_>, group: &RequestId) -> Result<Partition> {
    tx.one("SELECT test_partition FROM requests WHERE id = $1", &[group]).map(|Json(it)| it)
}

/// Returns the request's attempts, oldest first.
pub(crate) fn attempts(tx: &mut Transaction<'_>, id: &RequestId) -> Result<Vec<Attempt>> {
    tx.all(
        "SELECT id, worker, lease, epoch, state, dispatched_at, began_at, ended_at
         FROM attempts WHERE request = $1 ORDER BY epoch",
        &[id],
    )
}

impl FromRow for Attempt {
    fn from_row(row: &mut Row) -> Result<Self> {
        let (id, worker, lease, epoch, state, dispatched_at, began_at, ended_at) =
            FromRow::from_row(row)?;
        Ok(Self { id, worker, lease, epoch, state, dispatched_at, began_at, ended_at })
    }
}

/// Returns the error for an id or prefix that matches no request.
pub(crate) fn not_found(reference: &impl std::fmt::Display) -> Problem {
    let message = format!("there is no request {:?}", reference.to_string());
    Problem::new(Code::NotFound, message, "see `toki list`")
}
