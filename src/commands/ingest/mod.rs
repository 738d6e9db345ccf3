//! `toki ingest`: adds JUnit reports to test history. Each file is accepted or refused separately.

mod ci;
mod context;
mod search;

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use serde::Serialize;
use toki_model::{Code, IoContext, Problem, Repeats, Result, status};
use toki_wire::{CaseCounts, Ingested, ReportContext, ReportOptions};

use self::search::FoundFiles;
use super::Context;
use crate::{cli::IngestOptions, console::count};

const STDIN: &str = "-";

/// The JSON output of `toki ingest`.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct IngestOutput {
    /// The totals of the accepted files.
    #[serde(flatten)]
    counts: CaseCounts,
    files: Vec<FileResult>,
    /// The files in folders that are XML of another kind.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    passed_over: Vec<String>,
    /// The error of the first file that was refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Problem>,
}

/// The result for one file: its counts if it was accepted, or else its error.
#[derive(Serialize)]
struct FileResult {
    file: String,
    #[serde(flatten)]
    ingested: Option<Ingested>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Problem>,
}

impl Context {
    /// Sends every report, and returns the exit status.
    pub(super) async fn ingest(&self, options: &IngestOptions) -> Result<i32> {
        let context = self.report_context(options)?;
        let (mut document, mut reading) = (IngestOutput::default(), ReportOptions::default());
        // An older coordinator knows the default, and no word for it.
        reading.repeats = options.repeats.filter(|repeats| *repeats != Repeats::Namesakes);
        for path in &options.paths {
            for report in self.reports_at(path, &mut document.passed_over) {
                let file = report.as_ref().unwrap_or(path).display().to_string();
                let sent = match report {
                    Ok(report) => self.send_report(&context, &reading, &report).await?,
                    Err(problem) => Err(problem),
                };
                match &sent {
                    Ok(ingested) => self.print_counts(&file, ingested),
                    Err(problem) if !self.console.json => self.console.error(problem),
                    Err(_) => {}
                }
                let (ingested, error) = (sent.as_ref().ok().copied(), sent.err());
                document.counts += ingested.map(|it| it.counts).unwrap_or_default();
                document.error = document.error.or_else(|| error.clone());
                document.files.push(FileResult { file, ingested, error });
            }
        }
        if document.counts.cases > 0
            && let Some(missing) = context::missing_options(&context)
        {
            self.console.warn(format_args!(
                "without {missing}, results are compared only within their report"
            ));
        }
        self.console.report(&document, String::new);
        Ok(if document.error.is_some() { status::UNABLE } else { 0 })
    }

    /// Returns the reports at `path`: the file itself, or those in a folder. A folder's other XML files
    /// are added to `passed_over`.
    fn reports_at(&self, path: &Path, passed_over: &mut Vec<String>) -> Vec<Result<PathBuf>> {
        if path == STDIN || !path.is_dir() {
            return vec![Ok(path.to_owned())];
        }
        let FoundFiles { reports, others } = FoundFiles::below(path);
        for (file, root) in others {
            let file = file.display().to_string();
            self.console.note(format_args!("{file}: passed over, since <{root}> is not JUnit XML"));
            passed_over.push(file);
        }
        reports
    }

    /// Sends one report. An inner error concerns only this file; an outer one ends the command.
    async fn send_report(
        &self,
        context: &ReportContext,
        options: &ReportOptions,
        file: &Path,
    ) -> Result<Result<Ingested>> {
        // A pipe can be read only once, but the upload may have to be retried.
        let spool = match spool(file) {
            Ok(spool) => spool,
            Err(problem) => return Ok(Err(problem)),
        };
        let path = spool.as_ref().map_or(file, |spool| spool.path());
        match self
            .connection
            .retry(async |client| client.ingest_with(context, options, path).await)
            .await
        {
            Err(problem) if matches!(problem.code, Code::InvalidReport | Code::ReportTooLarge) => {
                let name = if file == STDIN { "stdin".as_ref() } else { file }.display();
                Ok(Err(Problem { message: format!("{name}: {}", problem.message), ..problem }))
            }
            Err(problem) if problem.code == Code::Io => Ok(Err(problem)),
            sent => sent.map(Ok),
        }
    }

    fn print_counts(&self, file: &str, Ingested { counts, repeated }: &Ingested) {
        let CaseCounts { cases, passed, failed, skipped, flaky } = *counts;
        if cases == 0 {
            return self.console.warn(format_args!("{file} contains no test cases"));
        }
        self.console.note(format_args!(
            "{file}: {}: {passed} passed ({flaky} on a retry), {failed} failed, {skipped} skipped{}",
            count(cases, "case"),
            if *repeated { "; already ingested" } else { "" }
        ));
    }
}

/// Copies stdin or a pipe to a temporary file. Returns `None` for a regular file.
fn spool(file: &Path) -> Result<Option<tempfile::NamedTempFile>> {
    let mut from: Box<dyn io::Read> = match file {
        _ if file == STDIN => Box::new(io::stdin()),
        _ if file.is_file() => return Ok(None),
        _ => Box::new(fs::File::open(file).at("read", file)?),
    };
    let mut spool = tempfile::NamedTempFile::new().at("create a file in", std::env::temp_dir())?;
    io::copy(&mut from, &mut spool).at("copy", file)?;
    Ok(Some(spool))
}
