//! Computes a toolchain's fingerprint: hashes the tools' files in parallel, and runs each tool to
//! get its version.

use std::{
    cmp::Reverse,
    collections::HashMap,
    panic,
    path::{Path, PathBuf},
    thread,
};

use parking_lot::Mutex;
use toki_model::{Digest, Digester, Result, Tool, Toolchain};

use crate::{environment::Environment, probes::ProbeCache, watch::FileStamp};

const MAX_THREADS: usize = 8;

/// A tool and its files, before they are hashed.
pub(crate) struct ToolFiles {
    pub(crate) name: String,
    pub(crate) files: Vec<ToolFile>,
    /// The program and arguments that print its version.
    pub(crate) version: Option<(PathBuf, Vec<String>)>,
}

/// One file of a tool.
pub(crate) struct ToolFile {
    /// The file's name within the tool, which is the same on every machine.
    pub(crate) label: String,
    pub(crate) path: PathBuf,
    pub(crate) stamp: FileStamp,
}

/// Returns the toolchain that these tools make up, with each one's digest and version.
pub(crate) fn fingerprint(
    tools: &[ToolFiles],
    environment: Environment,
    probes: &ProbeCache,
) -> Result<Toolchain> {
    let digests = hash_all(tools.iter().flat_map(|tool| &tool.files).collect(), probes)?;
    let describe = |tool| describe(tool, &digests, environment, probes);
    Ok(Toolchain::new(in_parallel(tools.iter().collect(), describe)))
}

/// Combines the `digests` of one tool's files, and probes its version.
fn describe(
    tool: &ToolFiles,
    digests: &HashMap<&Path, Digest>,
    environment: Environment,
    probes: &ProbeCache,
) -> Tool {
    let mut digester = Digester::new("toki.tool/v1");
    for ToolFile { label, path, .. } in &tool.files {
        digester.field(label).field(digests[path.as_path()].as_bytes());
    }
    let digest = digester.finish();
    let output = tool.version.as_ref().and_then(|(program, args)| {
        let args: Vec<_> = args.iter().map(String::as_str).collect();
        probes.output(program, &args, digest, environment)
    });
    let line = output.as_deref().and_then(|text| text.lines().next()).unwrap_or_default();
    let version = line.chars().filter(|c| !c.is_control()).take(200).collect();
    Tool { name: tool.name.clone(), version, digest }
}

fn hash_all<'a>(
    mut files: Vec<&'a ToolFile>,
    probes: &ProbeCache,
) -> Result<HashMap<&'a Path, Digest>> {
    // Largest first, so that the other threads do not idle while one hashes a large file last.
    files.sort_by_key(|file| Reverse(file.stamp.size));
    let hash = |file: &'a ToolFile| Ok((file.path.as_path(), probes.hash(&file.path, file.stamp)?));
    in_parallel(files, hash).into_iter().collect()
}

/// Applies `work` to each item on several threads. The results are in no particular order.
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
