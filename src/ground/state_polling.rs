//! The long polling behind `GET /api/state`: returns what changed after the client's cursor.

use std::fmt;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use uuid::Uuid;

use super::AppState;
use super::fleet::RadioStatus;
use super::state_cache::StateDelta;

/// If the store does not change, the response is sent after this time, to update the drones' live state.
const LONG_POLL_TIMEOUT: Duration = Duration::from_secs(1);
/// Identifies this process. Versions restart with the process, so a cursor with another id is invalid.
static INSTANCE_ID: LazyLock<Uuid> = LazyLock::new(Uuid::new_v4);

#[derive(Serialize)]
pub struct StateResponse {
    /// The client sends this in its next request.
    cursor: String,
    /// Whether the response has the complete state, which replaces the client's, instead of a delta.
    #[serde(rename = "is_whole")]
    is_snapshot: bool,
    #[serde(flatten)]
    delta: StateDelta,
    drones: Vec<Value>,
    radio: Option<RadioStatus>,
    tiles: Value,
}

/// The versions that a client has received. Its text form is `INSTANCE_ID.cache_version.track_version`.
#[derive(Clone, Copy, Default)]
struct Cursor {
    cache_version: u64,
    track_version: u64,
}

impl Cursor {
    /// Returns `None` if `text` is malformed or from another process.
    fn parse(text: &str) -> Option<Self> {
        let versions = text.strip_prefix(&format!("{}.", *INSTANCE_ID))?;
        let (cache_version, track_version) = versions.split_once('.')?;
        Some(Self { cache_version: cache_version.parse().ok()?, track_version: track_version.parse().ok()? })
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}.{}", *INSTANCE_ID, self.cache_version, self.track_version)
    }
}

/// Waits up to `LONG_POLL_TIMEOUT` if the client is up to date. Returns a snapshot without a valid `cursor_text`.
pub async fn poll_state(state: &Arc<AppState>, cursor_text: Option<&str>) -> Result<StateResponse> {
    let client_cursor = cursor_text.and_then(Cursor::parse);
    let Cursor { cache_version, track_version } = client_cursor.unwrap_or_default();
    // Subscribing before the first read ensures that no write between the read and the wait is missed.
    let mut change_receiver = state.change_notifier.subscribe();
    let mut delta = load_delta(state.clone(), cache_version).await?;
    if delta.version == cache_version {
        // Read again after a timeout too: writes by other processes are not signalled.
        let _ = timeout(LONG_POLL_TIMEOUT, change_receiver.changed()).await;
        delta = load_delta(state.clone(), cache_version).await?;
    }

    let fleet = state.lock_fleet();
    let next_cursor = Cursor { cache_version: delta.version, track_version: fleet.track_version };
    Ok(StateResponse {
        cursor: next_cursor.to_string(),
        is_snapshot: client_cursor.is_none(),
        delta,
        drones: fleet.to_json(state.clock.now(), track_version),
        radio: fleet.radio_state.clone(),
        tiles: state.tiles.to_json(),
    })
}

async fn load_delta(state: Arc<AppState>, client_version: u64) -> Result<StateDelta> {
    spawn_blocking(move || state.lock_refreshed_cache().map(|cache| cache.compute_delta_since(client_version))).await?
}
