//! The drone's gRPC client for `Ground.Deliver`.

use std::path::Path;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tonic::metadata::{Ascii, MetadataValue};
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Uri};

use crate::link::codec::wire::Parcel;
use crate::link::codec::wire::ground_client::GroundClient;
use crate::link::{Credential, StationVersion, codec, is_loopback};
use crate::types::{GroundMessage, ProtocolVersion};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const PING_INTERVAL: Duration = Duration::from_secs(5);
/// Long, because on a slow link an HTTP/2 ping is queued behind images.
const PING_TIMEOUT: Duration = Duration::from_secs(20);

/// The address of a ground station, with its TLS and authentication parameters.
pub struct GroundEndpoint {
    endpoint: Endpoint,
    /// The value of the `authorization` metadata. `None` for unencrypted loopback connections.
    authorization: Option<MetadataValue<Ascii>>,
    /// It outlives the connections, so that an older station is logged once.
    station_version: Mutex<StationVersion>,
}

pub struct GroundConnection<'a> {
    client: GroundClient<Channel>,
    ground_endpoint: &'a GroundEndpoint,
}

impl GroundEndpoint {
    /// An `https` URL requires `credential_path`. An `http` URL is accepted only for a loopback host.
    pub fn new(url: &str, credential_path: Option<&Path>) -> Result<Self> {
        let uri = match url.trim().parse::<Uri>() {
            Ok(uri) if matches!(uri.scheme_str(), Some("http" | "https")) => uri,
            _ => bail!("`{url}` is not a ground station's URL; use https://HOST:PORT"),
        };
        let endpoint = Endpoint::from(uri.clone())
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT);
        if uri.scheme_str() == Some("http") {
            ensure!(
                uri.host().is_some_and(is_loopback),
                "{url} would send findings unencrypted; use https://, and see `pylonwatch pair`"
            );
            return Ok(Self { endpoint, authorization: None, station_version: Mutex::default() });
        }

        let credential_path =
            credential_path.with_context(|| format!("{url} needs the --credential that `pylonwatch pair` writes"))?;
        let Credential { token, certificate } = Credential::from_file(credential_path)?;
        let tls_config = ClientTlsConfig::new()
            .domain_name(Credential::TLS_SERVER_NAME)
            .ca_certificate(Certificate::from_pem(certificate))
            .timeout(CONNECT_TIMEOUT);
        let format_error =
            |field_name| format!("invalid {field_name} in the credential {}; copy it again", credential_path.display());
        let authorization = format!("Bearer {token}").parse().with_context(|| format_error("token"))?;
        let endpoint = endpoint.tls_config(tls_config).with_context(|| format_error("certificate"))?;
        Ok(Self { endpoint, authorization: Some(authorization), station_version: Mutex::default() })
    }

    /// An error has only the root cause, without tonic's generic "transport error".
    pub async fn connect(&self) -> Result<GroundConnection<'_>> {
        let channel = self.endpoint.connect().await.map_err(|error| anyhow!("{}", anyhow!(error).root_cause()))?;
        let mut connection = GroundConnection { client: GroundClient::new(channel), ground_endpoint: self };
        // Every station rejects an empty parcel, and its receipt has the station's protocol version.
        connection.send_parcels(vec![Parcel::default()], |_| {}).await?;
        Ok(connection)
    }

    /// The version in the station's latest receipt.
    pub fn lock_station_version(&self) -> MutexGuard<'_, StationVersion> {
        self.station_version.lock().expect("a panic ends the process")
    }

    pub fn uri(&self) -> &Uri {
        self.endpoint.uri()
    }
}

impl GroundConnection<'_> {
    /// Sends `messages` in one call, and calls `handle_ack` for each, in order, as its acknowledgement arrives. The
    /// argument is `None` if the station stored the message, or else its reason for rejecting it.
    pub async fn send_messages(
        &mut self,
        messages: Vec<GroundMessage>,
        handle_ack: impl FnMut(Option<String>),
    ) -> Result<()> {
        self.send_parcels(messages.into_iter().map(codec::encode_message).collect(), handle_ack).await
    }

    async fn send_parcels(&mut self, parcels: Vec<Parcel>, mut handle_ack: impl FnMut(Option<String>)) -> Result<()> {
        let message_count = parcels.len();
        let station_name = format!("the ground station at {}", self.ground_endpoint.uri());
        let mut request = tonic::Request::new(tokio_stream::iter(parcels));
        if let Some(authorization) = &self.ground_endpoint.authorization {
            request.metadata_mut().insert("authorization", authorization.clone());
        }
        let to_error = |status: tonic::Status| anyhow!("{}", status.message());
        let mut acks = self.client.deliver(request).await.map_err(to_error)?.into_inner();
        for _ in 0..message_count {
            let Some(ack) = acks.message().await.map_err(to_error)? else {
                bail!("the station ended the call before it acknowledged every message")
            };
            self.ground_endpoint
                .lock_station_version()
                .update_version(ProtocolVersion(ack.protocol_version), &station_name);
            let rejection = if ack.refusal.is_empty() { None } else { Some(ack.refusal) };
            handle_ack(rejection);
        }
        Ok(())
    }
}
