//! The ground station: receives the drones' messages over MAVLink and gRPC, stores them, and serves the web UI.

mod auth;
mod finding_details;
mod fleet;
mod grpc;
mod http;
mod pairing;
mod radio;
mod reviews;
mod state;
mod state_cache;
mod state_polling;
mod tiles;
mod versioned_rows;

use std::io;
use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use tokio::task::JoinHandle;
use tracing::info;

use crate::config::Config;
use crate::mav::Address;
use crate::system::systemd;
pub use pairing::Pairing;
use radio::MavlinkTask;
pub use state::AppState;

const DEFAULT_LISTEN_ADDRESS: &str = "127.0.0.1:8700";

/// The HTTP/2 flow-control window of one stream. The h2 crate closes a connection when its small unread frames,
/// counted as 256 bytes each, exceed half of the connection window. The stream window must be far smaller, so that
/// backpressure slows a client with a long backlog before that happens.
const STREAM_WINDOW_BYTES: u32 = 256 << 10;
const CONNECTION_WINDOW_BYTES: u32 = 128 * STREAM_WINDOW_BYTES;

/// A running ground station.
pub struct GroundStation {
    pub state: Arc<AppState>,
    /// The base URL of the web UI and the gRPC service.
    pub url: String,
    server_task: JoinHandle<io::Result<()>>,
    mavlink_task: Option<MavlinkTask>,
}

impl GroundStation {
    /// Starts the HTTP and gRPC server, and a MAVLink receiver if `mavlink_address` is given. A listen address other
    /// than loopback requires a [`Pairing`], and enables TLS and authentication.
    pub async fn start(config: &Config, mavlink_address: Option<Address>) -> Result<Self> {
        let listen_address = config.ground.listen.as_deref().unwrap_or(DEFAULT_LISTEN_ADDRESS);
        let data_dir = &config.store.data_dir;
        let listener = TcpListener::bind(listen_address).with_context(|| {
            format!("cannot listen on {listen_address}; give --listen a free HOST:PORT of this computer")
        })?;
        listener.set_nonblocking(true)?;
        let bound_address = listener.local_addr()?;
        let pairing =
            if bound_address.ip().is_loopback() { None } else { Some(require_pairing(data_dir, listen_address)?) };
        let state = Arc::new(AppState::open(config)?);
        let mavlink_task = match mavlink_address {
            Some(address) => Some(MavlinkTask::spawn(state.clone(), address, config).await?),
            None => None,
        };

        let scheme = if pairing.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{bound_address}");
        let server_task = spawn_server(listener, &state, pairing).await?;
        info!("the page is at {url}, and the findings are kept in {}", data_dir.display());
        Ok(Self { state, url, server_task, mavlink_task })
    }

    /// Runs until `shutdown` completes or the server ends, and notifies the systemd watchdog meanwhile.
    pub async fn run_until(self, shutdown: impl Future<Output = ()>) -> Result<()> {
        let status_text = format!("the page is at {}", self.url);
        systemd::spawn_watchdog_notifier(move || (status_text.clone(), true));
        tokio::select! {
            server_result = self.server_task => server_result?.context("the HTTP server failed")?,
            () = shutdown => {}
        }
        if let Some(mavlink_task) = self.mavlink_task {
            mavlink_task.stop().await?;
        }
        Ok(())
    }
}

fn require_pairing(data_dir: &Path, listen_address: &str) -> Result<Pairing> {
    Pairing::read(data_dir)?.with_context(|| {
        format!(
            "{listen_address} is not a loopback address, so it requires credentials; \
             first run `pylonwatch pair --data-dir {}`",
            data_dir.display()
        )
    })
}

/// Serves the HTTP routes and the gRPC service on `listener`, over TLS if there is a `pairing`.
async fn spawn_server(
    listener: TcpListener,
    state: &Arc<AppState>,
    pairing: Option<Pairing>,
) -> Result<JoinHandle<io::Result<()>>> {
    let router =
        Router::new().merge(http::build_router()).merge(grpc::build_router(state.clone())).with_state(state.clone());
    let service = auth::with_auth_layer(router, pairing.as_ref(), &state.tiles)?.into_make_service();
    let mut server = axum_server::from_tcp(listener)?;
    server
        .http_builder()
        .http2()
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES);

    let Some(Pairing { credential, private_key, .. }) = pairing else {
        return Ok(tokio::spawn(server.acceptor(NoDelayAcceptor).serve(service)));
    };
    let tls_config = RustlsConfig::from_pem(credential.certificate.into(), private_key.into())
        .await
        .context("invalid TLS certificate or private key in the pairing file; run `pylonwatch pair --renew`")?;
    let tls_acceptor = RustlsAcceptor::new(tls_config).acceptor(NoDelayAcceptor);
    Ok(tokio::spawn(server.acceptor(tls_acceptor).serve(service)))
}
