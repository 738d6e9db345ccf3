//! The parts that pages are made of. All markup comes from `maud`, which escapes what it is given.

pub(crate) mod address;
pub(crate) mod blocks;
mod frame;
pub(crate) mod marks;
mod pager;
pub(crate) mod plots;
pub(crate) mod words;

use axum::{
    body::Body,
    http::header::{CONTENT_DISPOSITION, CONTENT_TYPE},
    response::{IntoResponse, Response},
};

pub(crate) use self::{
    frame::{Page, Section},
    marks::Tone,
    pager::Pager,
};

/// A file that the browser saves and never shows: a build can put anything into it.
pub(crate) fn attachment(name: &str, body: Body) -> Response {
    let is_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    let spell = |byte| if is_safe(byte) { char::from(byte).into() } else { format!("%{byte:02X}") };
    let name: String = name.bytes().map(spell).collect();
    let headers = [
        (CONTENT_TYPE, "application/octet-stream".to_owned()),
        (CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{name}")),
    ];
    (headers, body).into_response()
}
