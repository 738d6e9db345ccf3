//! Chooses the member whose log a group's follower reads. It reads them all, one after another.

use toki_model::{AttemptId, Lifecycle, RequestId, RequestState, Result};
use toki_wire::Cursor;

use crate::{lifecycle, logs, requests, sql::Transaction};

/// How far a follower has got among a group's members.
pub(crate) struct MemberCursor {
    /// The members, in order.
    pub(crate) members: Vec<(RequestId, Lifecycle)>,
    /// The attempt whose log is to be read, once there is one.
    pub(crate) attempt: Option<AttemptId>,
    /// Whether the next member's log follows as soon as the rest of that one has been read.
    pub(crate) has_next: bool,
}

impl MemberCursor {
    /// Finds the first log, from the one at `cursor` on, that has unread bytes or may yet grow. Only
    /// the log of a member that `is_settled` cannot.
    pub(crate) fn find(
        tx: &mut Transaction<'_>,
        group: &RequestId,
        cursor: &Cursor,
        is_settled: impl Fn(&Lifecycle) -> bool,
    ) -> Result<Self> {
        let members = requests::members(tx, group)?;
        let load = |(_, id)| lifecycle::load(tx, &id).map(|lifecycle| (id, lifecycle));
        let members = members.into_iter().map(load).collect::<Result<Vec<_>>>()?;
        let sql = "SELECT request FROM attempts WHERE id = $1";
        let reading: Option<RequestId> = tx.first(sql, &[&cursor.attempt])?;
        let start = members.iter().position(|(id, _)| Some(id) == reading.as_ref());

        let mut attempt = cursor.attempt.clone().filter(|_| start.is_some());
        let mut has_next = false;
        for (_, member) in &members[start.unwrap_or(0)..] {
            let is_done = cursor.snapshot || is_settled(member);
            // A queued member's last attempt was abandoned, and so was its log.
            if let Some(own) =
                member.attempt.as_ref().filter(|_| member.state != RequestState::Queued)
            {
                attempt = Some(own.id.clone());
                let is_read =
                    attempt == cursor.attempt && cursor.offset >= logs::length(tx, &own.id)?;
                has_next = is_done && !is_read && !cursor.silent;
            }
            if has_next || !is_done {
                break;
            }
        }
        Ok(Self { members, attempt, has_next })
    }
}
