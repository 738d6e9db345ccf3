//! The result type of handlers and extractors.

use crate::failure::Failure;

/// A result whose error is rendered as an error page.
pub(crate) type PageResult<T> = Result<T, Failure>;
