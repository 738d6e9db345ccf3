//! Extractors of a URL's path and query that answer with an error page when they fail.

use std::fmt::Display;

use axum::{
    extract::{self, FromRequestParts},
    http::request::Parts,
};
use serde::de::DeserializeOwned;
use toki_model::{Code, Problem};

use crate::{failure::Failure, result::PageResult};

/// The parameters in a URL's path.
pub(crate) struct Path<T>(pub(crate) T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> PageResult<Self> {
        let read = extract::Path::from_request_parts(parts, state).await;
        Ok(Self(read.map_err(invalid_url)?.0))
    }
}

/// A URL's query string. A field that a form left empty counts as absent.
pub(crate) struct Query<T>(pub(crate) T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> PageResult<Self> {
        let fields = parts.uri.query().unwrap_or_default().split('&');
        let is_filled = |field: &&str| field.split_once('=').is_some_and(|it| !it.1.is_empty());
        let filled: Vec<_> = fields.filter(is_filled).collect();
        Ok(Self(serde_urlencoded::from_str(&filled.join("&")).map_err(invalid_url)?))
    }
}

/// Returns the error for a URL that cannot be parsed.
pub(crate) fn invalid_url(why: impl Display) -> Problem {
    let message = format!("this URL is not valid: {why}");
    Problem::new(Code::InvalidRequest, message, "correct it, or start from the list of requests")
}
