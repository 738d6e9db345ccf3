//! Serves the style sheets and scripts, which are compiled into the executable unchanged.

use axum::{
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};

use crate::{extract::Path, failure::no_such_page};

const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLES: &str = concat!(
    include_str!("../assets/theme.css"),
    include_str!("../assets/page.css"),
    include_str!("../assets/status.css"),
    include_str!("../assets/log.css"),
    include_str!("../assets/narrow.css"),
);

/// Responds with the asset called `name`.
pub(crate) async fn serve(Path(name): Path<String>) -> Response {
    let (kind, text) = match name.as_str() {
        "toki.css" => ("text/css; charset=utf-8", STYLES),
        "icon.svg" => ("image/svg+xml", include_str!("../assets/icon.svg")),
        "actions.js" => (SCRIPT, include_str!("../assets/actions.js")),
        "fetch.js" => (SCRIPT, include_str!("../assets/fetch.js")),
        "keys.js" => (SCRIPT, include_str!("../assets/keys.js")),
        "log.js" => (SCRIPT, include_str!("../assets/log.js")),
        "page.js" => (SCRIPT, include_str!("../assets/page.js")),
        "patch.js" => (SCRIPT, include_str!("../assets/patch.js")),
        "theme.js" => (SCRIPT, include_str!("../assets/theme.js")),
        _ => return no_such_page().await.into_response(),
    };
    ([(CONTENT_TYPE, kind)], text).into_response()
}
