//! Digests Git's *rules*: everything outside the working tree that affects what `git add -A`
//! records.

use std::{env, fs, fs::Metadata, path::PathBuf};

use bstr::ByteSlice;
use toki_model::{Digest, Digester};

use super::folders::Stamp;
use crate::{git, listing::to_native, repository::Repository};

/// Returns a digest of Git's configuration, its global ignore and attributes files, and the index.
/// Returns `None` if the configuration names a file by a path that only Git can expand.
pub(super) fn digest(repository: &Repository, index: &Metadata) -> Option<Digest> {
    let settings = repository.git().call("config -z --list").run().ok()?;
    let home = PathBuf::from(env::var_os("HOME").unwrap_or_default());
    let own = env::var_os("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty());
    let own = own.map_or_else(|| home.join(".config"), PathBuf::from).join("git");
    let info = repository.common_dir.join("info");
    let mut files = Vec::from([
        own.join("ignore"),
        own.join("attributes"),
        info.join("exclude"),
        info.join("attributes"),
    ]);
    for (key, value) in git::records(&settings).filter_map(|it| it.split_once_str("\n")) {
        if matches!(key, b"core.excludesfile" | b"core.attributesfile") {
            files.push(match value {
                [b'~', b'/', below @ ..] => home.join(to_native(below)),
                [b'~' | b'%' | b':', ..] => return None,
                path => repository.folder().join(to_native(path)),
            });
        }
    }

    // Garbage collection may remove objects of the cached tree. It also changes the pack folder.
    let packs = repository.objects().join("pack").metadata().ok();
    let stamps = (Stamp::of(index), packs.as_ref().map(Stamp::of));
    let mut digester = Digester::new("toki.source.rules/v1");
    digester.field(&settings).field(format!("{stamps:?}"));
    for file in files {
        digester.field(fs::read(file).unwrap_or_default());
    }
    Some(digester.finish())
}
