//! Gets a request's source onto this machine.

use std::{fs, thread};

use toki_client::{Backoff, is_transient};
use toki_model::{Code, Digest, Problem, Result, Source};
use toki_source::Tree;

use super::Context;

pub(super) fn tree(context: &Context, source: &Source) -> Result<Box<dyn Tree>> {
    let site = &context.site;
    match source {
        Source::Git(source) => {
            let missing: Vec<_> =
                context.assignment.packs.iter().filter(|pack| !site.store.has_pack(pack)).collect();
            missing.into_iter().try_for_each(|pack| import(context, pack))?;
            site.store.tree(source)
        }
        Source::Repo { name, commit } => {
            let location = site.settings.repositories.get(name).ok_or_else(|| unoffered(name))?;
            site.store.tree(&site.store.fetch(location, commit, &site.variables.to_vec())?)
        }
        Source::Gin { snapshot } => site
            .gin
            .as_ref()
            .ok_or_else(|| unoffered("gin"))?
            .tree(snapshot, &context.papers.folder),
    }
}

/// Waits out a coordinator's absence: nothing has begun, so nothing is lost by it.
fn import(context: &Context, pack: &Digest) -> Result<()> {
    let file = context.papers.folder.join("pack");
    let mut backoff = Backoff::default();
    loop {
        match context.runtime.block_on(context.client.download(pack, &file, |_| ())) {
            Ok(()) => break,
            Err(problem) if is_transient(&problem) && context.gate.verdict().is_none() => {
                thread::sleep(backoff.next_pause());
            }
            Err(problem) if matches!(problem.code, Code::NotFound | Code::StateCorrupt) => {
                let hint = "run the command again, which sends the whole source";
                return Err(Problem::new(Code::SourceCorrupt, problem.message, hint));
            }
            Err(problem) => return Err(problem),
        }
    }
    let imported = context.site.store.import(pack, &file);
    _ = fs::remove_file(file);
    imported
}

fn unoffered(what: impl std::fmt::Display) -> Problem {
    Problem::internal(format!(
        "the worker was given a request that needs {what}, which it does not offer"
    ))
}
