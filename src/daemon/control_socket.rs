//! The Unix socket on which a daemon answers `status` and `doctor`. A request is one byte, and the response is a
//! `DaemonStatus` as JSON.
//!
//! The socket is in the abstract namespace, under a name derived from the data directory. It therefore works when the
//! disk does not, and a second daemon on the same directory fails to bind it.

use std::io::{self, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, SocketAddr};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{getegid, geteuid, getgroups};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::DaemonStatus;
use super::health::{HealthEvent, HealthHandle};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_secs(3);
const ROOT_USER_ID: u32 = 0;
/// The constant reading of the power management chip of a Jetson Xavier, which is not a measurement.
const PLACEHOLDER_MILLIDEGREES: i32 = 100_000;

/// The discriminant is the request byte.
#[derive(Clone, Copy)]
pub enum ControlRequest {
    Status = 0,
    /// Also sends a test alert, if the client runs as root or as the daemon's user.
    TestAlert = 1,
}

/// Binds the socket of `data_dir`, and spawns a task that handles one request at a time.
pub fn spawn_server(data_dir: &Path, health: &HealthHandle) -> Result<()> {
    let listener = net::UnixListener::bind_addr(&resolve_socket_address(data_dir)?).with_context(|| {
        format!("a daemon is running on {} already; stop it, or give another --data-dir", data_dir.display())
    })?;
    listener.set_nonblocking(true)?;
    let listener = UnixListener::from_std(listener)?;
    let health = health.clone();
    tokio::spawn(async move {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    timeout(REQUEST_TIMEOUT, handle_request(stream, &health)).await.ok();
                }
                Err(_) => sleep(ACCEPT_RETRY_DELAY).await,
            }
        }
    });
    Ok(())
}

/// Returns the daemon's status, or `None` if no daemon is running on `data_dir`.
pub fn send_request(data_dir: &Path, request: ControlRequest) -> Result<Option<DaemonStatus>> {
    let mut stream = match net::UnixStream::connect_addr(&resolve_socket_address(data_dir)?) {
        Ok(stream) => stream,
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => return Ok(None),
        Err(error) => return Err(error.into()),
    };
    stream.set_read_timeout(Some(2 * REQUEST_TIMEOUT))?;
    let mut response = Vec::new();
    stream
        .write_all(&[request as u8])
        .and_then(|()| stream.read_to_end(&mut response))
        .context("the daemon does not answer")?;
    serde_json::from_slice(&response)
        .context("cannot parse the daemon's status; if it runs another version, restart it")
}

async fn handle_request(mut stream: UnixStream, health: &HealthHandle) -> Result<()> {
    let user_id = geteuid().as_raw();
    let is_authorized = [ROOT_USER_ID, user_id].contains(&stream.peer_cred()?.uid());
    let request_byte = stream.read_u8().await?;
    if request_byte == ControlRequest::TestAlert as u8 && is_authorized {
        health.send(HealthEvent::TestAlertRequested).await;
    }
    // Reading a temperature sensor may block.
    let temperature_c = spawn_blocking(read_max_temperature_c).await?;
    let status = DaemonStatus { temperature_c, user_id, group_ids: list_group_ids(), ..health.fetch_status().await };
    Ok(stream.write_all(&serde_json::to_vec(&status)?).await?)
}

fn resolve_socket_address(data_dir: &Path) -> io::Result<SocketAddr> {
    let absolute_dir = data_dir.canonicalize().or_else(|_| std::path::absolute(data_dir))?;
    let path_hash = blake3::hash(absolute_dir.as_os_str().as_encoded_bytes());
    SocketAddr::from_abstract_name(format!("pylonwatch/{path_hash}"))
}

/// The supplementary groups of this process, then its effective group.
fn list_group_ids() -> Vec<u32> {
    let mut groups = getgroups().unwrap_or_default();
    groups.push(getegid());
    groups.into_iter().map(|group| group.as_raw()).collect()
}

fn read_max_temperature_c() -> Option<f32> {
    let sensor_paths = glob::glob("/sys/class/thermal/thermal_zone*/temp").ok()?.flatten();
    let max_millidegrees = sensor_paths
        .filter_map(|path| std::fs::read_to_string(path).ok()?.trim().parse::<i32>().ok())
        .filter(|&millidegrees| millidegrees != PLACEHOLDER_MILLIDEGREES)
        .max()?;
    Some(max_millidegrees as f32 / 1e3)
}
