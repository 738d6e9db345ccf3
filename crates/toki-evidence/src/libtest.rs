//! What Toki knows about libtest, Rust's built-in test harness, and about the harnesses that imitate
//! it: their arguments, their listing, the log that `--logfile` makes libtest write, and the report
//! that they print.

mod arguments;
mod durations;
mod failures;
mod listing;
mod log;
mod printed;
mod report;
mod results;

pub(crate) use self::{
    arguments::{
        Arguments, MAX_FILTER_BYTES, MAX_LINE_BYTES, Schedule, run_options, with_filters,
        without_output_options,
    },
    failures::Failures,
    listing::{Listing, has_listing_footer, printed_names},
    log::{LogLine, listed_name, split_doctest},
    printed::{Fault, printed_results},
    report::{Report, Totals},
    results::{results, stabilize_doctests},
};
