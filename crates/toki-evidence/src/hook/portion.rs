//! Narrows a suite of `cargo test` to one shard's portion of it.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs::{self, File},
};

use toki_model::{Digest, Portion, test_unit};

use super::{
    Context, ShardSettings, Source,
    listing::file_contains,
    suite::{Harness, Suite},
};
use crate::libtest::{MAX_LINE_BYTES, with_filters};

/// Returns the shard's portion of a suite, unless that depends on the suite's listing.
///
/// Only libtest's own filters are trusted, and only a suite that can be listed without running it is
/// started in more than one shard.
pub(super) fn before_listing(context: &Context<'_>, suite: &Suite) -> Option<Portion> {
    let ShardSettings { plan, has_one_target, .. } = context.settings.shard.as_ref()?;
    let is_divisible = *has_one_target
        && !(suite.is_plain || suite.is_serial)
        && suite.runner.is_none()
        && context.settings.log_warning.is_some()
        && match suite.harness {
            Harness::Libtest { .. } => true,
            Harness::Rustdoc { .. } => !cfg!(windows),
            Harness::Own { .. } => false,
        };
    (!is_divisible || !plan.has_part(&suite.name))
        .then(|| plan.undivided(&suite.name, suite.is_serial))
}

/// Returns the shard's portion of a listed suite. If that is a part, it takes the other tests out of
/// the listing in `source`, and gives the suite the arguments that select the rest.
pub(super) fn divide(shard: &ShardSettings, suite: &mut Suite, source: &mut Source) -> Portion {
    let (plan, undivided) = (&shard.plan, shard.plan.undivided(&suite.name, suite.is_serial));
    let Source::Log(Some(listed)) = &*source else { return undivided };
    let names = Vec::from_iter(listed.iter().map(String::as_str));
    let Some(shards) = plan.divide(&suite.name, &names, &mut { MAX_LINE_BYTES }) else {
        return undivided;
    };
    let tests = || names.iter().copied().zip(shards.iter().copied());
    let own = Vec::from_iter(tests().filter(|(_, shard)| plan.is(*shard)).map(|(name, _)| name));
    suite.args = if suite.executable().is_some() {
        with_filters(&suite.args, &own, true)
    } else {
        // rustdoc splits its arguments at spaces, so doctests are skipped by their files' names.
        let files =
            BTreeSet::from_iter(tests().map(|(name, shard)| (test_unit(&suite.name, name), shard)));
        let is_exact = |&(file, shard): &(&str, u32)| {
            !file.contains(char::is_whitespace)
                && tests().all(|(name, other)| other == shard || !name.contains(file))
        };
        if suite.args.iter().any(|arg| arg == "--exact") || !files.iter().all(is_exact) {
            return undivided;
        }
        let skipped = files.iter().filter(|(_, shard)| !plan.is(*shard));
        let skips = skipped.flat_map(|(file, _)| ["--skip", file]).map(OsString::from);
        skips.chain(suite.args.iter().cloned()).collect()
    };
    let portion = Portion::part(&names, own.len());
    *source = Source::Log(Some(own.into_iter().map(str::to_owned).collect()));
    portion
}

/// If a test binary uses `serial_test`, whose lock holds only within one process, waits until no other
/// part of it runs on the machine. Returns the lock that keeps it so.
pub(super) fn take_turn(shard: &ShardSettings, suite: &Suite) -> Option<File> {
    suite.executable().filter(|binary| file_contains(binary, "serial_test").unwrap_or(true))?;
    fs::create_dir_all(&shard.locks).ok()?;
    let file = File::create(shard.locks.join(Digest::of(suite.name.as_bytes()).short())).ok()?;
    file.lock().ok().map(|()| file)
}
