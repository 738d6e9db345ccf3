//! The ledger's tests, most of which run on both SQLite and PostgreSQL.

/// Runs each of these functions on SQLite and on PostgreSQL.
macro_rules! on_both {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn sqlite() {
                super::$test(&crate::fixture::Fixture::sqlite());
            }

            #[cfg(unix)]
            #[test]
            #[ignore = "needs PostgreSQL"]
            fn postgres() {
                super::$test(&crate::fixture::Fixture::postgres());
            }
        }
    )+};
}

mod admission;
mod audit;
mod backup;
mod browsing;
mod credentials;
mod fixture;
mod groups;
mod history;
mod leases;
mod opening;
mod options;
mod outbox;
#[cfg(unix)]
mod postgres;
#[cfg(unix)]
mod postgres_connections;
mod presence;
mod races;
mod repeats;
mod retention;
mod scheduling;
mod schemas;
mod seeds;
