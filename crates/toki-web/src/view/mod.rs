//! The components that pages are made of. All markup comes from `maud`, which escapes its input.

pub(crate) mod ansi;
pub(crate) mod blocks;
pub(crate) mod format;
mod layout;
pub(crate) mod output;
pub(crate) mod pager;
pub(crate) mod plots;
pub(crate) mod status;
pub(crate) mod url;

use axum::{
    body::Body,
    http::header::{CONTENT_DISPOSITION, CONTENT_TYPE},
    response::{IntoResponse, Response},
};

pub(crate) use self::{
    layout::{Page, Refresh, Section},
    pager::Pager,
    status::Tone,
};

/// Returns a response that the browser saves and never displays, since a build can put anything
/// into a file.
pub(crate) fn attachment(name: &str, body: Body) -> Response {
    let is_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    let encode =
        |byte| if is_safe(byte) { char::from(byte).into() } else { format!("%{byte:02X}") };
    let name: String = name.bytes().map(encode).collect();
    let headers = [
        (CONTENT_TYPE, "application/octet-stream".to_owned()),
        (CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{name}")),
    ];
    (headers, body).into_response()
}
