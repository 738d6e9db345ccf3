//! Determines the source, branch and platform that a report is for.

use toki_model::{Code, GitSource, ObjectId, Problem, Result};
use toki_wire::ReportContext;

use super::{Context, ci::CiJob};
use crate::{
    cli::IngestOptions, commands::tests::project_of, connection::Route, project::LocalProject,
};

impl Context {
    /// Takes each value from the options, or else from CI's variables, or else from the checkout.
    pub(super) fn report_context(&self, options: &IngestOptions) -> Result<ReportContext> {
        let job = CiJob::detect(|name| std::env::var(name).ok());
        if job.is_some() && self.connection.route() == Route::Background {
            self.console.warn("TOKI_TOKEN is not set, so the results stay on this CI runner");
        }
        let machine = job.is_some().then(toki_evidence::describe_machine);
        let (job, here) = (job.unwrap_or_default(), LocalProject::find());
        let project = options.project.clone().map_or_else(|| project_of(&here), Ok)?;
        let here = match here {
            Err(problem) if problem.code == Code::NotARepository => None,
            here => Some(here?),
        };
        let named = options.commit.as_deref().map(parse_commit).transpose()?;
        let uses_checkout = named.is_none();
        let commit = named.or(job.commit);
        let source = match &here {
            Some(here) => self.tested_source(here, commit.as_ref(), uses_checkout)?,
            None => None,
        };
        let is_head =
            |here: &LocalProject| commit.as_ref().is_some_and(|commit| here.checkout.is_at(commit));
        let own_branch = here
            .filter(|here| uses_checkout || is_head(here))
            .and_then(|here| here.checkout.branch());
        Ok(ReportContext {
            project,
            source: source.as_ref().map(GitSource::identity),
            uncommitted: source.as_ref().is_some_and(|source| source.uncommitted),
            commit: source.map_or(commit, |source| source.commit),
            branch: options.branch.clone().or(job.branch).or(own_branch),
            platform: options.platform.or(job.platform),
            configuration: options.configuration.clone(),
            run_id: options.run_id.clone().or(job.run_id),
            machine,
        })
    }

    /// Returns the source that was tested, or `None` if the checkout lacks `commit`. In CI this is
    /// a commit's source, because the working tree by now also contains the reports.
    fn tested_source(
        &self,
        here: &LocalProject,
        commit: Option<&ObjectId>,
        uses_checkout: bool,
    ) -> Result<Option<GitSource>> {
        let source = |commit: Option<&ObjectId>| {
            let (commit, directory) = (commit.map(ObjectId::as_str), here.checkout.directory());
            Ok::<_, Problem>(here.snapshot(&self.home, commit, directory, None)?.source().clone())
        };
        if uses_checkout {
            let working = source(None)?;
            if commit.is_some() {
                // Use `HEAD`: the job may have checked out a different commit from the one CI names.
                return source(working.commit.as_ref()).map(Some);
            }
            if working.uncommitted {
                self.console.warn(
                    "the results are recorded for the working tree, including its uncommitted files; \
                     if those are only reports, give --commit",
                );
            }
            return Ok(Some(working));
        }
        match (source(commit), commit) {
            (Err(problem), Some(commit)) if problem.code == Code::UnknownCommit => {
                self.console.warn(format_args!(
                    "this checkout lacks {commit}, so the results are compared only with other \
                     reports of that commit that were ingested without its source"
                ));
                Ok(None)
            }
            (source, _) => source.map(Some),
        }
    }
}

/// Parses `--commit`, which must be a full hash.
fn parse_commit(commit: &str) -> Result<ObjectId> {
    commit.to_ascii_lowercase().parse::<ObjectId>().map_err(|error| {
        let hint = "give the full hash, as `git rev-parse HEAD` prints it";
        Problem::new(Code::InvalidCommit, error.to_string(), hint)
    })
}

/// Names the options still needed to compare these results with other runs, if there are any.
pub(super) fn missing_options(context: &ReportContext) -> Option<String> {
    let missing = [
        (context.source.is_none() && context.commit.is_none()).then_some("--commit"),
        context.platform.is_none().then_some("--platform"),
        context.configuration.is_none().then_some("--configuration"),
    ];
    let missing: Vec<_> = missing.into_iter().flatten().collect();
    (!missing.is_empty()).then(|| missing.join(" and "))
}
