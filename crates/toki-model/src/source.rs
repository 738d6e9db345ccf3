//! Sources: the files that a request builds, and the identities that name them.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Digest, Digester, Malformed, RelativePath, RepoName, Tolerant, UnknownValue, serde_as_text,
    text::{checked_string, is_lower_hex, words},
    tolerant,
};

/// The name of the fixed Git configuration under which workers check sources out.
pub const CHECKOUT_CONFIGURATION: &str = "git-checkout/v1";

/// The files that a request builds, by where they come from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Source {
    /// Git trees, whose objects the client sends.
    Git(GitSource),
    /// A commit that the worker reads from a repository that its operator configured.
    Repo {
        /// The name that the operator gave the repository.
        name: RepoName,
        /// The commit's full object name.
        commit: ObjectId,
    },
    /// A snapshot that Gin has published.
    Gin {
        /// The snapshot's identity.
        snapshot: SourceId,
    },
}

impl Source {
    /// Returns the source's identity, or `None` for a commit, which a worker must resolve first.
    pub fn identity(&self) -> Option<SourceId> {
        match self {
            Self::Git(source) => Some(source.identity()),
            Self::Repo { .. } => None,
            Self::Gin { snapshot } => Some(*snapshot),
        }
    }
}

words! {
    /// The hash function of a Git repository.
    ObjectFormat {
        /// SHA-1, whose object names have 40 digits.
        Sha1 = "sha1",
        /// SHA-256, whose object names have 64 digits.
        Sha256 = "sha256",
    }
}

checked_string!(
    /// The full name of a Git object.
    ObjectId, "a full Git object name of 40 or 64 hexadecimal digits", |text| {
        matches!(text.len(), 40 | 64) && is_lower_hex(text)
    }
);

impl ObjectId {
    /// Returns the hash function, judged by the name's length.
    pub fn format(&self) -> ObjectFormat {
        if self.0.len() == 40 { ObjectFormat::Sha1 } else { ObjectFormat::Sha256 }
    }
}

/// A source made of one or more Git trees, with the position of each.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GitSource {
    /// The repository's own tree.
    pub tree: ObjectId,
    /// The commit that `HEAD` names. Null in a repository that has no commit yet.
    pub commit: Option<ObjectId>,
    /// Whether the files differ from that commit's.
    pub uncommitted: bool,
    /// Further trees: dependencies outside the repository, and submodules.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mounts: Vec<Mount>,
    /// A tree of files that are copied over the repository byte for byte: ignored files that are
    /// sent anyway, and the contents of files that Git stores through a filter such as LFS.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overlay: Option<ObjectId>,
    /// The blob that lists the tags. Present when the tags and the commit's ancestors are sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history: Option<ObjectId>,
    /// The last folder names in the path of the repository's root. Present when a tree outside the
    /// repository refers to it by those names.
    #[serde(default, skip_serializing_if = "RelativePath::is_root")]
    pub place: RelativePath,
}

/// A further tree of a source, inside or beside the repository.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Mount {
    /// How many folders to go up from the repository's root before following `path`.
    pub up: u8,
    /// The tree's folder, relative to the folder that `up` leads to.
    pub path: RelativePath,
    /// The Git tree.
    pub tree: ObjectId,
    /// The commit that a submodule's `HEAD` names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<ObjectId>,
}

impl GitSource {
    /// Creates a source of one tree. `uncommitted` says whether it differs from the commit's tree.
    pub fn new(tree: ObjectId, commit: Option<ObjectId>, uncommitted: bool) -> Self {
        let (mounts, place) = (Vec::new(), RelativePath::root());
        Self { tree, commit, uncommitted, mounts, overlay: None, history: None, place }
    }

    /// Returns the identity of the files, which does not depend on the commit that holds them.
    pub fn identity(&self) -> SourceId {
        let mut mounts: Vec<_> = (self.mounts.iter())
            .map(|mount| ("../".repeat(mount.up.into()) + mount.path.as_str(), &mount.tree))
            .chain([(String::new(), &self.tree)])
            .chain(self.overlay.iter().map(|tree| (".".to_owned(), tree)))
            .collect();
        mounts.sort();
        let mut digester = Digester::new("toki.source.git/v1");
        for (path, tree) in mounts {
            digester.field(path).field(tree.format().as_str()).field(tree.as_str());
        }
        SourceId { provider: Provider::Git, digest: digester.finish() }
    }

    /// Returns a key for all the objects that a worker needs: the files, the commits and the history.
    pub fn objects_key(&self) -> Digest {
        let mut digester = Digester::new("toki.source.objects/v1");
        digester.field(self.identity().digest.as_bytes());
        let submodules = self.mounts.iter().map(|mount| &mount.commit);
        for object in [&self.commit, &self.history].into_iter().chain(submodules) {
            digester.field(object.as_ref().map_or("", ObjectId::as_str));
        }
        digester.finish()
    }
}

words! {
    /// The scheme by which a source identity is computed.
    Provider {
        /// A digest of Git trees.
        Git = "git/v1",
        /// A Gin snapshot.
        Gin = "gin-snapshot/v2",
        /// An older Gin snapshot. It is read in old evidence, and never built.
        LegacyGin = "gin-snapshot/v1",
    }
}

/// The identity of a source's files, written `PROVIDER:DIGEST`. Identities of different providers
/// never compare equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceId {
    /// The scheme by which the digest was computed.
    pub provider: Provider,
    /// The digest of the files.
    pub digest: Digest,
}

impl FromStr for SourceId {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let (provider, digest) = text
            .split_once(':')
            .ok_or_else(|| Malformed::new(text, "a source identity, PROVIDER:DIGEST"))?;
        Ok(Self { provider: provider.parse()?, digest: digest.parse()? })
    }
}

impl fmt::Display for SourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.provider, self.digest)
    }
}

serde_as_text!(SourceId);

impl Tolerant for SourceId {
    fn downgrade(json: &mut serde_json::Value) -> Result<(), UnknownValue> {
        match json.as_str().and_then(|text| text.split_once(':')) {
            Some((provider, _)) if provider.parse::<Provider>().is_err() => {
                Err(UnknownValue::new(provider))
            }
            _ => Ok(()),
        }
    }
}

/// The source that a worker placed in the workspace, as a receipt records it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlacedSource {
    /// The identity of the files, as `PROVIDER:DIGEST`.
    pub identity: SourceId,
    /// The commit that `HEAD` named, if there was one.
    pub commit: Option<ObjectId>,
    /// Whether the files differed from the commit's.
    pub uncommitted: bool,
    /// The fixed configuration under which the files were written, such as `git-checkout/v1`.
    pub checkout: String,
}

tolerant!(PlacedSource { "identity": SourceId });

/// A file of the source that a run wrote, created or deleted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChangedFile {
    /// The file's path, relative to the repository's root.
    pub path: RelativePath,
    /// The Git object that was sent. Null if the run created the file.
    pub before: Option<ObjectId>,
    /// The digest of its contents after the run. Null if the run deleted it.
    pub after: Option<Digest>,
    /// Whether it has the executable permission after the run.
    pub executable: bool,
}
