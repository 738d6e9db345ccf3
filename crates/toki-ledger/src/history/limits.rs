//! The limits that several history queries share.

/// The number of a test's latest runs that an answer shows.
pub(super) const RECENT: usize = 20;
/// The most tests that are looked up one by one. For more, reading all is cheaper.
pub(super) const MAX_LOOKUPS: usize = 16;

/// Returns the first `limit` entries, or all of them if there is no limit.
pub(super) fn limited<T>(mut entries: Vec<T>, limit: Option<u32>) -> Vec<T> {
    entries.truncate(limit.map_or(usize::MAX, |limit| limit as usize));
    entries
}
