//! Creates and loads the TLS key and the tokens of a ground station that listens on a non-loopback address.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result, bail};
use rcgen::{CertificateParams, DnType, KeyPair};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::link::Credential;
use crate::system::atomic_file;

/// In the data directory.
const PAIRING_FILE: &str = "pairing.toml";

/// The contents of `PAIRING_FILE`.
#[derive(Serialize, Deserialize)]
pub struct Pairing {
    /// Authenticates a browser to the web UI. Drones do not have it.
    #[serde(rename = "page_key")]
    pub ui_token: String,
    /// The TLS private key, in PEM format.
    pub(super) private_key: String,
    /// The part that is copied to each drone: its bearer token and the self-signed certificate.
    pub(super) credential: Credential,
}

impl Pairing {
    /// Returns `None` if `data_dir` has no pairing file.
    pub fn read(data_dir: &Path) -> Result<Option<Self>> {
        let path = data_dir.join(PAIRING_FILE);
        let text = match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            result => result.with_context(|| format!("cannot read {}", path.display()))?,
        };
        // The parser's error is discarded, because it quotes the file and could reveal a secret.
        let Ok(pairing) = toml::from_str(&text) else {
            bail!("{} is not a valid pairing file; run `pylonwatch pair --renew`", path.display());
        };
        Ok(Some(pairing))
    }

    /// Generates new secrets and saves them in `data_dir`, replacing any existing pairing file.
    pub fn create(data_dir: &Path) -> Result<Self> {
        let mut certificate_params = CertificateParams::new([Credential::TLS_SERVER_NAME.to_owned()])?;
        certificate_params.distinguished_name.push(DnType::CommonName, Credential::TLS_SERVER_NAME);
        // A drone without a real-time clock battery boots at the Unix epoch, and must still accept the certificate.
        certificate_params.not_before = rcgen::date_time_ymd(1970, 1, 1);
        let key_pair = KeyPair::generate()?;
        let certificate = certificate_params.self_signed(&key_pair)?.pem();
        let credential = Credential { token: generate_token(), certificate };
        let pairing = Self { ui_token: generate_token(), private_key: key_pair.serialize_pem(), credential };
        fs::create_dir_all(data_dir)
            .with_context(|| format!("cannot create the data directory {}", data_dir.display()))?;
        write_secret_file(&data_dir.join(PAIRING_FILE), &pairing)?;
        Ok(pairing)
    }

    /// Writes the credential file for the drones.
    pub fn write_credential(&self, path: &Path) -> Result<()> {
        write_secret_file(path, &self.credential)
    }
}

/// 32 hexadecimal digits, with 122 random bits.
fn generate_token() -> String {
    Uuid::new_v4().simple().to_string()
}

/// Writes `secrets` as TOML, atomically. The temporary file has mode 0600 from its creation.
fn write_secret_file(path: &Path, secrets: &impl Serialize) -> Result<()> {
    atomic_file::write_atomic(path, toml::to_string(secrets)?, atomic_file::MODE_0600)
        .with_context(|| format!("cannot write {}", path.display()))
}
