//! Hashes the files of each tool, on all cores, and asks it for its version.

use std::{
    cmp::Reverse,
    collections::HashMap,
    panic,
    path::{Path, PathBuf},
    thread,
};

use parking_lot::Mutex;
use toki_model::{Digest, Digester, Result, Tool, Toolchain};

use crate::{probes::Probes, variables::Variables, watch::Stamp};

const MAX_THREADS: usize = 8;

/// A tool that is yet to be hashed.
pub(crate) struct Part {
    pub(crate) name: String,
    pub(crate) files: Vec<Piece>,
    /// The program and arguments that print its version.
    pub(crate) version: Option<(PathBuf, Vec<String>)>,
}

pub(crate) struct Piece {
    /// Its place within the tool, which is the same on every machine.
    pub(crate) label: String,
    pub(crate) path: PathBuf,
    pub(crate) stamp: Stamp,
}

pub(crate) fn fingerprint(
    parts: &[Part],
    variables: Variables,
    probes: &Probes,
) -> Result<Toolchain> {
    let digests = hash_all(parts.iter().flat_map(|part| &part.files).collect(), probes)?;
    let describe = |part| describe(part, &digests, variables, probes);
    Ok(Toolchain::new(in_parallel(parts.iter().collect(), describe)))
}

fn describe(
    part: &Part,
    digests: &HashMap<&Path, Digest>,
    variables: Variables,
    probes: &Probes,
) -> Tool {
    let mut digester = Digester::new("toki.tool/v1");
    for Piece { label, path, .. } in &part.files {
        digester.field(label).field(digests[path.as_path()].as_bytes());
    }
    let digest = digester.finish();
    let said = part.version.as_ref().and_then(|(program, args)| {
        let args: Vec<_> = args.iter().map(String::as_str).collect();
        probes.output(program, &args, digest, variables)
    });
    let line = said.as_deref().and_then(|text| text.lines().next()).unwrap_or_default();
    let version = line.chars().filter(|c| !c.is_control()).take(200).collect();
    Tool { name: part.name.clone(), version, digest }
}

fn hash_all<'a>(mut pieces: Vec<&'a Piece>, probes: &Probes) -> Result<HashMap<&'a Path, Digest>> {
    // The largest first, so that no thread is left alone with one at the end.
    pieces.sort_by_key(|piece| Reverse(piece.stamp.size));
    let hash =
        |piece: &'a Piece| Ok((piece.path.as_path(), probes.hash(&piece.path, piece.stamp)?));
    in_parallel(pieces, hash).into_iter().collect()
}

/// The results come in any order.
fn in_parallel<T: Send, R: Send>(items: Vec<T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let queue = Mutex::new(items.into_iter());
    let drain = || std::iter::from_fn(|| queue.lock().next()).map(&work).collect::<Vec<_>>();
    thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(drain)).collect();
        let joined = threads.into_iter().map(|thread| thread.join());
        joined.flat_map(|results| results.unwrap_or_else(|why| panic::resume_unwind(why))).collect()
    })
}
