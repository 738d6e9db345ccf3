//! Works out what a report is of: from the options, else from CI, else from the checkout.

use toki_model::{Code, GitSource, ObjectId, Problem, Result};
use toki_wire::ReportContext;

use super::{Context, ci::Job};
use crate::{cli::IngestOptions, commands::tests::project_of, connection::Route, project::Here};

impl Context {
    pub(super) fn report_context(&self, options: &IngestOptions) -> Result<ReportContext> {
        let job = Job::detect(|name| std::env::var(name).ok());
        if job.is_some() && self.connection.route() == Route::Background {
            self.console.warn("TOKI_TOKEN is not set, so the results stay on this CI runner");
        }
        let machine = job.is_some().then(toki_evidence::describe_machine);
        let (job, here) = (job.unwrap_or_default(), Here::find());
        let project = options.project.clone().map_or_else(|| project_of(&here), Ok)?;
        let here = match here {
            Err(problem) if problem.code == Code::NotARepository => None,
            here => Some(here?),
        };
        let named = options.commit.as_deref().map(full_name).transpose()?;
        let is_checkouts = named.is_none();
        let commit = named.or(job.commit);
        let source = match &here {
            Some(here) => self.tested_source(here, commit.as_ref(), is_checkouts)?,
            None => None,
        };
        let is_head =
            |here: &Here| commit.as_ref().is_some_and(|commit| here.checkout.is_at(commit));
        let own_branch = here
            .filter(|here| is_checkouts || is_head(here))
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

    /// In CI it is a commit's and not the working tree, which by now holds the reports themselves.
    fn tested_source(
        &self,
        here: &Here,
        commit: Option<&ObjectId>,
        is_checkouts: bool,
    ) -> Result<Option<GitSource>> {
        let source = |commit: Option<&ObjectId>| {
            let (commit, directory) = (commit.map(ObjectId::as_str), here.checkout.directory());
            Ok::<_, Problem>(here.snapshot(&self.home, commit, directory, None)?.source().clone())
        };
        if is_checkouts {
            let working = source(None)?;
            if commit.is_some() {
                // The job may have checked out another commit than the one that CI names.
                return source(working.commit.as_ref()).map(Some);
            }
            if working.uncommitted {
                self.console.warn(
                    "the results are filed under the working tree with its uncommitted files; \
                     if those are only reports, give --commit",
                );
            }
            return Ok(Some(working));
        }
        match (source(commit), commit) {
            (Err(problem), Some(commit)) if problem.code == Code::UnknownCommit => {
                self.console.warn(format_args!(
                    "this checkout lacks {commit}, so its results are compared only with others sent so"
                ));
                Ok(None)
            }
            (source, _) => source.map(Some),
        }
    }
}

fn full_name(commit: &str) -> Result<ObjectId> {
    commit.to_ascii_lowercase().parse::<ObjectId>().map_err(|error| {
        let hint = "give all its digits, as `git rev-parse HEAD` prints them";
        Problem::new(Code::InvalidCommit, error.to_string(), hint)
    })
}

/// The options that it would take to compare these results with those of other runs.
pub(super) fn lack(context: &ReportContext) -> Option<String> {
    let lacking = [
        (context.source.is_none() && context.commit.is_none()).then_some("--commit"),
        context.platform.is_none().then_some("--platform"),
        context.configuration.is_none().then_some("--configuration"),
    ];
    let lacking: Vec<_> = lacking.into_iter().flatten().collect();
    (!lacking.is_empty()).then(|| lacking.join(" and "))
}
