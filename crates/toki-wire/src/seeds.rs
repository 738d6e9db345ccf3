//! The bodies and queries of the routes for seeds, which carry build output between workers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toki_model::{Digest, Extended, ObjectId, Project, tolerant};

use crate::{Collection, StorageUsage};

/// The coordinator's terms for seeds, which it gives each worker that connects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SeedTerms {
    /// The shortest build that is worth a seed, in milliseconds.
    pub min_build_ms: u64,
    /// The most bytes that the coordinator keeps for all seeds together.
    pub budget_bytes: u64,
}

/// What a seed holds, or what a worker wants one to hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SeedQuery {
    /// The project, which must be equal.
    pub project: Project,
    /// A digest of the format, tools, system and variables, which must be equal.
    pub key: Digest,
    /// A digest of what the command builds. An equal one is preferred first.
    pub command: Digest,
    /// The digest of the source's files. An equal one is preferred next.
    pub source: Digest,
    /// The source's commit. An equal one is preferred last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<ObjectId>,
}

/// A seed whose blobs have been uploaded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NewSeed {
    /// The digest of its manifest, which is one of its blobs.
    pub id: Digest,
    /// What it holds.
    pub label: SeedQuery,
    /// The digests of its other blobs.
    pub packs: Vec<Digest>,
    /// An estimate of how long its contents take to compile, in milliseconds.
    pub build_ms: u64,
}

/// A seed that will not be published.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AbandonedSeed {
    /// The digests of the blobs that may have been uploaded for it.
    pub blobs: Vec<Digest>,
}

/// The seed that is nearest to what a worker wants.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NearestSeed {
    /// The digest of its manifest.
    pub id: Digest,
    /// Whether it was built by the wanted command.
    pub same_command: bool,
    /// Whether it was built from the wanted source.
    pub same_source: bool,
    /// An estimate of how long its contents take to compile, in milliseconds.
    pub build_ms: u64,
    /// How long ago it was published, in milliseconds.
    pub age_ms: u64,
}

tolerant!(NearestSeed {});

/// The later fields of a garbage collection's report. An older coordinator gives none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CollectionDetails {
    /// The seeds. A blob that several share counts once.
    #[serde(default)]
    pub seeds: StorageUsage,
}

tolerant!(CollectionDetails {});

/// A garbage collection's report, with its later fields.
pub type FullCollection = Extended<Collection, CollectionDetails>;
