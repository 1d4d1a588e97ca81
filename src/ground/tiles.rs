//! The source of the web UI's base map tiles (`--tiles`).

use std::path::Path;

use anyhow::{Context, Result};
use axum::http::Uri;
use serde_json::{Value, json};

use crate::formats::read::mbtiles::MbTiles;

/// The highest zoom level of most tile servers.
const DEFAULT_MAX_ZOOM: u8 = 19;
/// Leaflet's placeholders: zoom, column, row, inverted row, subdomain and high-resolution suffix.
const URL_PLACEHOLDERS: [&str; 6] = ["{z}", "{x}", "{y}", "{-y}", "{s}", "{r}"];

pub enum TileSource {
    /// No base map.
    None,
    /// The ground station serves the tiles.
    File(MbTiles),
    /// The browser fetches the tiles directly from a tile server.
    Server { url_template: String, origin: String },
}

impl TileSource {
    /// `source` is the path of an MBTiles file or a URL template.
    pub fn open(source: Option<&str>) -> Result<Self> {
        let Some(source) = source else { return Ok(Self::None) };
        if !source.contains("://") {
            return MbTiles::open(Path::new(source)).map(Self::File);
        }
        // The error omits the URL, because it may contain an API key.
        let origin = parse_origin(source)
            .context("--tiles is not a tile URL template; expected one like https://HOST/{z}/{x}/{y}.png")?;
        Ok(Self::Server { url_template: source.to_owned(), origin })
    }

    /// The tile server's origin, as a source expression for the content security policy.
    pub fn origin(&self) -> Option<&str> {
        match self {
            Self::Server { origin, .. } => Some(origin),
            Self::None | Self::File(_) => None,
        }
    }

    /// The value of `tiles` in `GET /api/state`.
    pub fn to_json(&self) -> Value {
        match self {
            Self::None => Value::Null,
            Self::File(file) => json!({"url": "/tiles/{z}/{x}/{y}", "max_zoom": file.max_zoom}),
            Self::Server { url_template, .. } => json!({"url": url_template, "max_zoom": DEFAULT_MAX_ZOOM}),
        }
    }
}

/// Returns `scheme://host`, with a wildcard for a `{s}` subdomain, or `None` if `url_template` is invalid.
fn parse_origin(url_template: &str) -> Option<String> {
    let example_url =
        URL_PLACEHOLDERS.iter().fold(url_template.to_owned(), |url, placeholder| url.replace(placeholder, "0"));
    let has_unknown_placeholder = example_url.contains('{');
    if !url_template.contains("{z}") || has_unknown_placeholder {
        return None;
    }
    let uri: Uri = example_url.parse().ok()?;
    let scheme = uri.scheme_str().filter(|scheme| scheme.starts_with("http"))?;
    let authority = uri.authority()?.as_str();
    let host = if url_template.contains("{s}") {
        let (_subdomain, parent_domain) = authority.split_once('.')?;
        format!("*.{parent_domain}")
    } else {
        authority.to_owned()
    };
    // These characters would inject a directive, a second policy or credentials into the content security policy.
    if host.contains([';', ',', '@']) {
        return None;
    }
    Some(format!("{scheme}://{host}"))
}
