//! The released names of stable types that have been renamed.

use crate::{
    BackupQuery, BlobTotal, CollectionOptions, InviteOptions, ListQuery, RetryOptions, RunLocation,
    StorageUsage, TokenOptions,
};

/// The released name of [`BackupQuery`].
#[deprecated(note = "renamed to `BackupQuery`")]
pub type BackupOrder = BackupQuery;

/// The released name of [`CollectionOptions`].
#[deprecated(note = "renamed to `CollectionOptions`")]
pub type CollectionOrder = CollectionOptions;

/// The released name of [`StorageUsage`].
#[deprecated(note = "renamed to `StorageUsage`")]
pub type Holdings = StorageUsage;

/// The released name of [`InviteOptions`].
#[deprecated(note = "renamed to `InviteOptions`")]
pub type InviteOrder = InviteOptions;

/// The released name of [`ListQuery`].
#[deprecated(note = "renamed to `ListQuery`")]
pub type Listing = ListQuery;

/// The released name of [`RunLocation`].
#[deprecated(note = "renamed to `RunLocation`")]
pub type Place = RunLocation;

/// The released name of [`RetryOptions`].
#[deprecated(note = "renamed to `RetryOptions`")]
pub type RetryOrder = RetryOptions;

/// The released name of [`BlobTotal`].
#[deprecated(note = "renamed to `BlobTotal`")]
pub type Tally = BlobTotal;

/// The released name of [`TokenOptions`].
#[deprecated(note = "renamed to `TokenOptions`")]
pub type TokenOrder = TokenOptions;
