//! The released names of stable types that have been renamed.
//!
//! Enums are re-exported rather than aliased, because `use Alias::Variant` does not compile. The
//! compiler gives no deprecation warning for a re-export.

use crate::{
    ArtifactFilter, FailureHistory, RequestDetails, Requirements, RustRequirement, WarmWorkspace,
    WorkerProfile,
};

/// The released name of [`RequestDetails`].
#[deprecated(note = "renamed to `RequestDetails`")]
pub type Asked = RequestDetails;

/// The released name of [`Affinity`](crate::Affinity).
#[deprecated(note = "renamed to `Affinity`")]
pub use crate::Affinity as Nearness;

/// The released name of [`Requirements`].
#[deprecated(note = "renamed to `Requirements`")]
pub type Needs = Requirements;

/// The released name of [`WorkerProfile`].
#[deprecated(note = "renamed to `WorkerProfile`")]
pub type Profile = WorkerProfile;

/// The released name of [`FailureHistory`].
#[deprecated(note = "renamed to `FailureHistory`")]
pub type Reputation = FailureHistory;

/// The released name of [`RustRequirement`].
#[deprecated(note = "renamed to `RustRequirement`")]
pub type RustAsk = RustRequirement;

/// The released name of [`AggregateOutcome`](crate::AggregateOutcome).
#[deprecated(note = "renamed to `AggregateOutcome`")]
pub use crate::AggregateOutcome as Showing;

/// The released name of [`ToolchainRequirement`](crate::ToolchainRequirement).
#[deprecated(note = "renamed to `ToolchainRequirement`")]
pub use crate::ToolchainRequirement as ToolchainAsk;

/// The released name of [`ArtifactFilter`].
#[deprecated(note = "renamed to `ArtifactFilter`")]
pub type Wanted = ArtifactFilter;

/// The released name of [`WarmWorkspace`].
#[deprecated(note = "renamed to `WarmWorkspace`")]
pub type Warm = WarmWorkspace;
