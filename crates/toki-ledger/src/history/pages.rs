//! Writes and reads a run's results, which are sorted by test and stored in pages.

use toki_model::{Result, RunNumber, TestKey, Try};

use super::{limits::MAX_LOOKUPS, packing::Packed};
use crate::sql::Transaction;

/// The size of a page, about 4 KiB. One test's history reads one page of each run.
const TRIES_PER_PAGE: usize = 300;

/// Splits sorted tries into pages, keeping all tries of one test on one page.
pub(super) fn split(mut tries: &[Try]) -> Vec<&[Try]> {
    let mut pages = Vec::new();
    while let Some(last) = tries.get(TRIES_PER_PAGE - 1).or(tries.last()) {
        let page;
        (page, tries) = tries.split_at(tries.partition_point(|it| it.test <= last.test));
        pages.push(page);
    }
    pages
}

pub(super) fn write(tx: &mut Transaction<'_>, run: RunNumber, page: &[Try]) -> Result<()> {
    tx.run(
        "INSERT INTO history_pages (run, last_test, bytes) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
        &[&run, &page.last().map(|last| last.test), &Packed(page)],
    )
}

/// Returns all tries of the run, sorted by test.
pub(super) fn all(tx: &mut Transaction<'_>, run: RunNumber) -> Result<Vec<Try>> {
    let sql = "SELECT bytes FROM history_pages WHERE run = $1 ORDER BY last_test";
    Ok(tx.all::<Packed<Vec<Try>>>(sql, &[&run])?.into_iter().flat_map(|page| page.0).collect())
}

/// Returns the run's tries of `tests`, which must be sorted.
pub(super) fn read_tests(
    tx: &mut Transaction<'_>,
    run: RunNumber,
    tests: &[TestKey],
) -> Result<Vec<Try>> {
    const PAGE: &str = "SELECT bytes FROM history_pages WHERE run = $1 AND last_test >= $2
                        ORDER BY last_test LIMIT 1";
    let mut tries = Vec::new();
    if tests.len() > MAX_LOOKUPS {
        tries = all(tx, run)?;
    } else {
        for test in tests {
            if tries.last().is_none_or(|last: &Try| last.test < *test) {
                let page = tx.first::<Packed<Vec<Try>>>(PAGE, &[&run, test])?;
                tries.extend(page.into_iter().flat_map(|page| page.0));
            }
        }
    }
    let mut tests = tests.iter().peekable();
    tries.retain(|it| {
        while tests.next_if(|&&test| test < it.test).is_some() {}
        tests.peek() == Some(&&it.test)
    });
    Ok(tries)
}
