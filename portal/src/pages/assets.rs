//! The files of `static/`. An address holds its file's digest, so browsers may keep it for good.

use std::sync::OnceLock;

use axum::{
    extract::Path,
    http::header::{CACHE_CONTROL, CONTENT_TYPE},
    response::IntoResponse,
};
use oclave_protocol::Digest;

use crate::{Error, Result};

pub struct Asset {
    name: &'static str,
    media_type: &'static str,
    text: &'static str,
    version: OnceLock<String>,
}

macro_rules! asset {
    ($name:literal, $media_type:literal, $($file:literal),+) => {{
        let text = concat!($(include_str!(concat!("../../../static/", $file))),+);
        Asset { name: $name, media_type: concat!($media_type, "; charset=utf-8"), text, version: OnceLock::new() }
    }};
}

pub static ICON: Asset = asset!("favicon.svg", "image/svg+xml", "favicon.svg");
pub static SCRIPT: Asset = asset!("oclave.js", "text/javascript", "oclave.js");
pub static STYLE: Asset = asset!(
    "oclave.css",
    "text/css",
    "style/tokens.css",
    "style/elements.css",
    "style/layout.css",
    "style/components.css",
    "style/pages.css",
    "style/narrow.css"
);

impl Asset {
    pub fn address(&self) -> String {
        format!("/static/{}/{}", self.version(), self.name)
    }

    fn version(&self) -> &str {
        self.version.get_or_init(|| Digest::of(self.text.as_bytes()).to_string()[..12].to_owned())
    }
}

pub async fn serve(Path((version, name)): Path<(String, String)>) -> Result<impl IntoResponse> {
    let asset = [&ICON, &SCRIPT, &STYLE].into_iter().find(|asset| asset.name == name && asset.version() == version);
    let asset = asset.ok_or_else(|| Error::not_found("this file belongs to another version; reload the page"))?;
    Ok(([(CONTENT_TYPE, asset.media_type), (CACHE_CONTROL, "public, max-age=31536000, immutable")], asset.text))
}
