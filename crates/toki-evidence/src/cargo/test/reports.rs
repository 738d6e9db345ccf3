//! Reads the reports of the suites that are judged by their output, and removes the markers that
//! the executor prints around each.

use std::{collections::VecDeque, path::Path, time::Instant};

use crate::{
    hook::{micros_since, output_marker},
    libtest::Report,
    output::{Finder, Piece},
};

/// A reader of the stdout that follows the build.
pub(super) struct Reports {
    marker: Finder,
    started: Instant,
    reports: VecDeque<Report>,
    /// Whether the output belongs to the last report.
    is_in_suite: bool,
}

impl Reports {
    pub(super) fn new(hooks_folder: &Path) -> Self {
        let marker = Finder::new(output_marker(hooks_folder));
        Self { marker, started: Instant::now(), reports: VecDeque::new(), is_in_suite: false }
    }

    /// Takes stdout, and passes on all but the markers.
    pub(super) fn read(&mut self, bytes: &[u8], pass: &mut impl FnMut(&[u8])) {
        self.marker.push(bytes, |piece| match piece {
            Piece::Needle(_) => {
                self.is_in_suite = !self.is_in_suite;
                if self.is_in_suite {
                    self.reports.push_back(Report::default());
                }
            }
            Piece::Other(bytes) => {
                if let Some(report) = self.reports.back_mut().filter(|_| self.is_in_suite) {
                    report.push(bytes, micros_since(self.started));
                }
                pass(bytes);
            }
        });
    }

    /// Passes on what was held back, and returns the reports in the order of their suites.
    pub(super) fn finish(mut self, pass: &mut impl FnMut(&[u8])) -> VecDeque<Report> {
        pass(&self.marker.release());
        self.reports
    }
}
