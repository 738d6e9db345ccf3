//! Fetches a request's source onto this machine.

use std::fs;

use toki_model::{Code, Digest, Problem, Result, Source};
use toki_source::Tree;

use super::context::AttemptContext;

/// Downloads whatever the worker lacks of `source`, and returns its file tree.
pub(super) fn tree(context: &AttemptContext, source: &Source) -> Result<Box<dyn Tree>> {
    let shared = &context.shared;
    match source {
        Source::Git(source) => {
            let missing: Vec<_> = context
                .assignment
                .packs
                .iter()
                .filter(|pack| !shared.store.has_pack(pack))
                .collect();
            for pack in missing {
                import(context, pack)?;
            }
            shared.store.tree(source)
        }
        Source::Repo { name, commit } => {
            let location =
                shared.settings.repositories.get(name).ok_or_else(|| not_offered(name))?;
            shared.store.tree(&shared.store.fetch(location, commit, &shared.variables.to_vec())?)
        }
        Source::Gin { snapshot } => shared
            .gin
            .as_ref()
            .ok_or_else(|| not_offered("gin"))?
            .tree(snapshot, &context.attempt_folder.folder),
    }
}

/// Downloads a pack into the source store.
fn import(context: &AttemptContext, pack: &Digest) -> Result<()> {
    let file = context.attempt_folder.folder.join("pack");
    match context.call(async |client| client.download(pack, &file, |_| ()).await) {
        Err(problem) if matches!(problem.code, Code::NotFound | Code::StateCorrupt) => {
            let hint = "run the command again, which sends the whole source";
            return Err(Problem::new(Code::SourceCorrupt, problem.message, hint));
        }
        downloaded => downloaded?,
    }
    let imported = context.shared.store.import(pack, &file);
    _ = fs::remove_file(file);
    imported
}

fn not_offered(what: impl std::fmt::Display) -> Problem {
    Problem::internal(format!(
        "the worker was given a request that needs {what}, which it does not offer"
    ))
}
