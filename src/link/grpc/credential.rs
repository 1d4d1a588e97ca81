//! The credential file with which a drone and a ground station authenticate each other.

use std::net::IpAddr;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

/// Permits delivery to one ground station, but not reading its findings.
#[derive(Clone, Serialize, Deserialize)]
pub struct Credential {
    /// The secret bearer token.
    pub token: String,
    /// The station's self-signed certificate as PEM. It is the only one that the drone trusts.
    pub certificate: String,
}

impl Credential {
    /// The name in the certificate. It is fixed, so that the station's address may change.
    pub const TLS_SERVER_NAME: &str = "pylonwatch-ground";

    pub fn from_file(path: &Path) -> Result<Self> {
        let format_error = || format!("cannot read the credential {}", path.display());
        let text = std::fs::read_to_string(path).with_context(format_error)?;
        // The parser's error is discarded, because it would quote the token.
        toml::from_str(&text).ok().context("it is not a file that `pylonwatch pair` wrote").with_context(format_error)
    }
}

/// Whether the `host` of a URL is this computer, for which no credential is needed.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}
