//! Searches requests by state, result, branch and text.
//!
//! The database selects by state, and the rest is matched here. So both databases match alike, and
//! the searched text never reaches SQL.

use toki_model::{Extended, RequestId, RequestState, Result, RunDetails, RunResult};
use toki_wire::{RequestPage, RequestSearch};

use crate::{
    Ledger,
    requests::StoredRequest,
    sql::{Json, Transaction},
    views,
};

const DEFAULT_FOUND: u32 = 100;
const MAX_FOUND: u32 = 1000;
/// The most requests that one search examines, which bounds its cost.
const MAX_EXAMINED: u32 = 10_000;
/// The most requests that one statement reads.
const MAX_BATCH: u32 = 500;

/// A request's sequence number, id, result and submission.
type Candidate = (u64, RequestId, Option<Json<Extended<RunResult, RunDetails>>>, StoredRequest);

impl Ledger {
    /// Returns one page of the requests that match, newest first. A group's members are left out.
    pub fn search(&self, search: &RequestSearch) -> Result<RequestPage> {
        let limit = search.limit.unwrap_or(DEFAULT_FOUND).clamp(1, MAX_FOUND);
        let matcher = Matcher::new(search);
        let state = search.state.or(search.failed.then_some(RequestState::Completed));
        self.read(|tx| {
            let (mut requests, mut before) = (Vec::new(), search.before.unwrap_or(u64::MAX));
            // Without a filter, the first batch fills the page and shows whether there is another.
            let (mut examined, mut batch) = (0, MAX_BATCH.min(limit + 1));
            while examined < MAX_EXAMINED {
                let candidates = candidates(tx, state, before, batch)?;
                for candidate @ (seq, id, ..) in &candidates {
                    if matcher.matches(candidate) {
                        if requests.len() == limit as usize {
                            return Ok(RequestPage { requests, next: Some(before) });
                        }
                        requests.push(views::listed(tx, id)?);
                    }
                    before = *seq;
                }
                if candidates.len() < batch as usize {
                    return Ok(RequestPage { requests, next: None });
                }
                (examined, batch) = (examined + batch, MAX_BATCH);
            }
            Ok(RequestPage { requests, next: Some(before) })
        })
    }
}

/// Returns up to `limit` requests in `state` with a sequence number below `before`, newest first.
fn candidates(
    tx: &mut Transaction<'_>,
    state: Option<RequestState>,
    before: u64,
    limit: u32,
) -> Result<Vec<Candidate>> {
    macro_rules! select {
        ($condition:literal) => {
            concat!(
                "SELECT seq, id, result, subject, origin, chain, submitted_at, body FROM requests
                 WHERE seq < $1 AND parent IS NULL ",
                $condition,
                " ORDER BY seq DESC LIMIT $2"
            )
        };
    }
    // Each condition repeats that of a partial index, so that the index is used.
    match state {
        None => tx.all(select!(""), &[&before, &limit]),
        Some(RequestState::Completed) => {
            tx.all(select!("AND state = 'completed'"), &[&before, &limit])
        }
        Some(state) => {
            tx.all(select!("AND state = $3 AND state <> 'completed'"), &[&before, &limit, &state])
        }
    }
}

/// The conditions of a search that the database does not apply.
struct Matcher<'a> {
    search: &'a RequestSearch,
    /// The words of the search's text, in lower case.
    words: Vec<String>,
}

impl<'a> Matcher<'a> {
    fn new(search: &'a RequestSearch) -> Self {
        let words = search.text.iter().flat_map(|text| text.split_whitespace());
        Self { search, words: words.map(str::to_lowercase).collect() }
    }

    fn matches(&self, (_, id, result, stored): &Candidate) -> bool {
        let has_failed = result.as_ref().is_some_and(|Json(result)| {
            result.exit_status(stored.allows_no_tests(&result.details)) != 0
        });
        (self.search.branch.is_none() || self.search.branch == stored.origin.branch)
            && (self.words.is_empty() || self.has_every_word(id, stored))
            && (!self.search.failed || has_failed)
    }

    fn has_every_word(&self, id: &RequestId, stored: &StoredRequest) -> bool {
        let StoredRequest { subject, origin, request, .. } = stored;
        let branch = origin.branch.as_ref().map_or("", |branch| branch.as_str());
        let text = format!("{} {} {subject} {branch}", request.command, request.project);
        let text = text.to_lowercase();
        // A short word such as `add` is somewhere in many ids, so only their starts count.
        let commit = stored.commit().map_or("", |commit| commit.as_str());
        let ids = [id.as_str(), &id.as_str()[RequestId::PREFIX.len()..], commit];
        (self.words.iter())
            .all(|word| text.contains(word) || ids.iter().any(|id| id.starts_with(word)))
    }
}
