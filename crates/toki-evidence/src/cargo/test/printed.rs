//! Reads what suites print: the output of failed tests, and the reports of the suites that are judged
//! by their output. It removes the markers that the executor prints around each report.

use std::{collections::VecDeque, path::Path, time::Instant};

use toki_model::Stream;

use crate::{
    Sink,
    hook::{micros_since, output_marker},
    libtest::{Failures, Report},
    output::{Finder, Piece, Redactor},
};

/// A reader of the output of the suites of one journal.
pub(super) struct Printed {
    marker: Finder,
    started: Instant,
    /// Whether stdout belongs to the last report.
    is_in_report: bool,
    /// In the order of their suites.
    pub(super) reports: VecDeque<Report>,
    pub(super) failures: Failures,
}

impl Printed {
    pub(super) fn new(hooks_folder: &Path, redactor: &Redactor) -> Self {
        Self {
            marker: Finder::new(output_marker(hooks_folder)),
            started: Instant::now(),
            is_in_report: false,
            reports: VecDeque::new(),
            failures: Failures::new(redactor),
        }
    }

    /// Takes output, and passes on all but the markers.
    pub(super) fn read(&mut self, stream: Stream, bytes: &[u8], sink: Sink<'_>) {
        let mut pass = |bytes: &[u8]| {
            self.failures.observe(stream, bytes);
            sink(stream, bytes);
        };
        if stream == Stream::Stderr {
            return pass(bytes);
        }
        self.marker.push(bytes, |piece| match piece {
            Piece::Needle(_) => {
                self.is_in_report = !self.is_in_report;
                if self.is_in_report {
                    self.reports.push_back(Report::default());
                }
            }
            Piece::Other(bytes) => {
                if let Some(report) = self.reports.back_mut().filter(|_| self.is_in_report) {
                    report.push(bytes, micros_since(self.started));
                }
                pass(bytes);
            }
        });
    }

    /// Passes on what was held back.
    pub(super) fn release(&mut self, sink: Sink<'_>) {
        sink(Stream::Stdout, &self.marker.release());
    }
}
