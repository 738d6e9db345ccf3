//! What a request builds, and the identity that names it.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Digest, Digester, Malformed, RelativePath, RepoName, serde_as_text,
    text::{checked_string, is_lower_hex, words},
};

/// The pinned Git configuration under which workers check sources out.
pub const CHECKOUT_CONFIGURATION: &str = "git-checkout/v1";

/// Where a request's files come from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Source {
    /// Trees whose objects the client sends.
    Git(GitSource),
    /// A commit that the worker reads from a repository that its operator configured.
    Repo { name: RepoName, commit: ObjectId },
    /// A snapshot that Gin has published.
    Gin { snapshot: SourceId },
}

impl Source {
    /// The identity, where it is known before a worker has resolved the source.
    pub fn identity(&self) -> Option<SourceId> {
        match self {
            Self::Git(source) => Some(source.identity()),
            Self::Repo { .. } => None,
            Self::Gin { snapshot } => Some(*snapshot),
        }
    }
}

words! {
    ObjectFormat {
        Sha1 = "sha1",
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
    pub fn format(&self) -> ObjectFormat {
        if self.0.len() == 40 { ObjectFormat::Sha1 } else { ObjectFormat::Sha256 }
    }
}

/// One or more Git trees, and where each lies.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GitSource {
    /// The repository's own tree.
    pub tree: ObjectId,
    /// The commit that `HEAD` names; none in a repository that has no commit yet.
    pub commit: Option<ObjectId>,
    /// Whether the files differ from that commit's.
    pub uncommitted: bool,
    /// Further trees: dependencies outside the repository, and submodules.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mounts: Vec<Mount>,
    /// Files that are laid over the repository byte for byte: ignored ones that are sent anyway,
    /// and the contents of those that Git stores through a filter such as LFS.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overlay: Option<ObjectId>,
    /// The blob that lists the tags, when they and the commit's ancestors are sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history: Option<ObjectId>,
    /// The names of the folders that end in the repository's root, when a tree outside it refers
    /// to it by them.
    #[serde(default, skip_serializing_if = "RelativePath::is_root")]
    pub place: RelativePath,
}

/// A tree that lies inside or beside the repository.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Mount {
    /// How many folders to climb from the repository's root before following `path`.
    pub up: u8,
    pub path: RelativePath,
    pub tree: ObjectId,
    /// The commit that a submodule's `HEAD` names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<ObjectId>,
}

impl GitSource {
    /// One tree alone. Whether it differs from the commit's is the caller's to say.
    pub fn new(tree: ObjectId, commit: Option<ObjectId>, uncommitted: bool) -> Self {
        let (mounts, place) = (Vec::new(), RelativePath::root());
        Self { tree, commit, uncommitted, mounts, overlay: None, history: None, place }
    }

    /// Names the files, whichever commit holds them.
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

    /// Names all the objects that a worker needs: the files, and the commits and history as well.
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
    /// A scheme of source identities.
    Provider {
        Git = "git/v1",
        Gin = "gin-snapshot/v2",
        /// Read in old evidence, never built.
        LegacyGin = "gin-snapshot/v1",
    }
}

/// Written `PROVIDER:DIGEST`. Identities of different providers never compare equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceId {
    pub provider: Provider,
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

/// The source that a worker really placed, as a receipt states it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlacedSource {
    pub identity: SourceId,
    pub commit: Option<ObjectId>,
    /// Whether the files differed from the commit's.
    pub uncommitted: bool,
    /// The pinned configuration under which the files were written, such as `git-checkout/v1`.
    pub checkout: String,
}

/// A file of the source that a run wrote, created or deleted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChangedFile {
    /// From the repository's root.
    pub path: RelativePath,
    /// The Git object that was sent; none if the run created the file.
    pub before: Option<ObjectId>,
    /// The digest of what the run left; none if it deleted the file.
    pub after: Option<Digest>,
    pub executable: bool,
}
