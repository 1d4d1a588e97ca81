//! MAVLink 2 message signing and verification.
//!
//! The `mavlink` crate's implementation takes its timestamps from the system clock, which may be unset when a Jetson
//! boots. This one advances a monotonic timestamp and saves it across restarts.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use mavlink::MAVLinkV2MessageRaw;
use sha2::{Digest, Sha256};

use crate::system::atomic_file;

/// The file in the data directory that holds the latest timestamp.
const TIMESTAMP_FILE: &str = "signing-clock";
const SAVE_INTERVAL: Duration = Duration::from_secs(10);
/// A signing timestamp counts ticks of this many microseconds from `EPOCH_UNIX_S`.
const TICK_US: u32 = 10;
const TICKS_PER_S: u64 = 1_000_000 / TICK_US as u64;
/// 2015-01-01 00:00 UTC.
const EPOCH_UNIX_S: i64 = 1_420_070_400;
/// How far the first timestamp of a new stream may be behind the local one.
const TIMESTAMP_TOLERANCE_TICKS: u64 = 60 * TICKS_PER_S;
const TIMESTAMP_BYTES: usize = 6;
/// The local timestamp is never advanced to this value or beyond. It is half of the 48-bit range, which ends in 2104.
const MAX_TIMESTAMP: u64 = 1 << 47;
const SIGNATURE_VALUE_BYTES: usize = 6;
/// `MAVLINK_IFLAG_SIGNED` in a frame's incompatibility flags.
const SIGNED_FLAG: u8 = 1;
const BYTE_ORDER_MARK: char = '\u{feff}';

/// Identifies a sender's stream of signed frames, within which timestamps must increase.
#[derive(PartialEq, Eq, Hash)]
struct StreamId {
    link_id: u8,
    system_id: u32,
    component_id: u8,
}

pub struct Signer {
    key: [u8; 32],
    timestamp_path: PathBuf,
    started_at: Instant,
    /// The current timestamp is this value plus the ticks since `started_at`. It never decreases.
    base_timestamp: AtomicU64,
    /// The latest timestamp of each stream that has sent a valid signature.
    stream_timestamps: Mutex<HashMap<StreamId, u64>>,
}

impl Signer {
    /// Reads the key, and resumes from the later of the system clock and the timestamp saved in `data_dir`.
    pub fn open(key_file: &Path, data_dir: &Path) -> Result<Arc<Self>> {
        let key = read_key(key_file)?;
        let timestamp_path = data_dir.join(TIMESTAMP_FILE);
        let saved_timestamp = fs::read_to_string(&timestamp_path).ok().and_then(|text| text.parse().ok()).unwrap_or(0);
        let signer = Self {
            key,
            timestamp_path,
            started_at: Instant::now(),
            base_timestamp: AtomicU64::new(saved_timestamp),
            stream_timestamps: Mutex::default(),
        };
        signer.advance_to(to_signing_timestamp(Timestamp::now()));
        Ok(Arc::new(signer))
    }

    /// Advances the timestamp to `utc`. That comes from unauthenticated telemetry, so it is used only if the system
    /// clock is unset and no validly signed frame has been received.
    pub fn sync_from_gnss(&self, utc: Timestamp) {
        let is_system_clock_unset = to_signing_timestamp(Timestamp::now()) == 0;
        if is_system_clock_unset && self.stream_timestamps.lock().expect("a panic ends the process").is_empty() {
            self.advance_to(to_signing_timestamp(utc));
        }
    }

    pub(super) fn sign_frame(&self, frame: &mut MAVLinkV2MessageRaw) {
        // The increment keeps timestamps strictly increasing, even for two frames within one tick.
        let base_timestamp = self.base_timestamp.fetch_add(1, Relaxed) + 1;
        let timestamp = base_timestamp + self.elapsed_ticks();
        frame.signature_timestamp_bytes_mut().copy_from_slice(&timestamp.to_le_bytes()[..TIMESTAMP_BYTES]);
        let signature = self.compute_signature(frame);
        frame.signature_value_mut().copy_from_slice(&signature);
    }

    /// Returns whether `frame` is signed with the key and is not a replay. If so, records its timestamp.
    pub(super) fn verify_frame(&self, frame: &MAVLinkV2MessageRaw) -> bool {
        let is_signed = frame.incompatibility_flags() & SIGNED_FLAG != 0;
        if !is_signed || self.compute_signature(frame) != frame.signature_value() {
            return false;
        }
        let timestamp = frame.signature_timestamp();
        let stream_id = StreamId {
            link_id: frame.signature_link_id(),
            system_id: frame.system_id(),
            component_id: frame.component_id(),
        };
        let mut stream_timestamps = self.stream_timestamps.lock().expect("a panic ends the process");
        let is_fresh = match stream_timestamps.get(&stream_id) {
            Some(&latest_timestamp) => timestamp > latest_timestamp,
            None => timestamp + TIMESTAMP_TOLERANCE_TICKS >= self.current_timestamp(),
        };
        if is_fresh {
            stream_timestamps.insert(stream_id, timestamp);
            self.advance_to(timestamp);
        }
        is_fresh
    }

    /// Saves the timestamp every `SAVE_INTERVAL`. After a restart it may therefore be slightly behind the last one
    /// sent, until a signed frame is received.
    pub(super) async fn run_timestamp_saver(self: Arc<Self>) {
        loop {
            let signer = self.clone();
            if let Ok(Err(error)) = tokio::task::spawn_blocking(move || signer.save_timestamp()).await {
                tracing::warn!("cannot save {}: {error}", self.timestamp_path.display());
            }
            tokio::time::sleep(SAVE_INTERVAL).await;
        }
    }

    fn save_timestamp(&self) -> io::Result<()> {
        atomic_file::write_atomic(&self.timestamp_path, self.current_timestamp().to_string(), atomic_file::MODE_0600)
    }

    fn compute_signature(&self, frame: &MAVLinkV2MessageRaw) -> [u8; SIGNATURE_VALUE_BYTES] {
        let mut signature = [0; SIGNATURE_VALUE_BYTES];
        frame.calculate_signature(&self.key, &mut signature);
        signature
    }

    /// Has no effect if `timestamp` is behind the current timestamp.
    fn advance_to(&self, timestamp: u64) {
        if timestamp < MAX_TIMESTAMP {
            self.base_timestamp.fetch_max(timestamp.saturating_sub(self.elapsed_ticks()), Relaxed);
        }
    }

    fn current_timestamp(&self) -> u64 {
        self.base_timestamp.load(Relaxed) + self.elapsed_ticks()
    }

    fn elapsed_ticks(&self) -> u64 {
        (self.started_at.elapsed().as_micros() / u128::from(TICK_US)) as u64
    }
}

/// The file contains 64 hex digits, or a passphrase, which is hashed with SHA-256 as ground stations do.
fn read_key(key_file: &Path) -> Result<[u8; 32]> {
    let contents = fs::read_to_string(key_file)
        .with_context(|| format!("cannot read the signing key {}; check mavlink.key_file", key_file.display()))?;
    let key_text = contents.trim_start_matches(BYTE_ORDER_MARK).trim();
    ensure!(!key_text.is_empty(), "{} is empty; put the signing passphrase in it", key_file.display());
    Ok(hex::FromHex::from_hex(key_text).unwrap_or_else(|_| Sha256::digest(key_text).into()))
}

/// Returns 0 for a time before 2015.
fn to_signing_timestamp(utc: Timestamp) -> u64 {
    let unix_ticks = utc.as_microsecond() / i64::from(TICK_US);
    u64::try_from(unix_ticks - EPOCH_UNIX_S * TICKS_PER_S as i64).unwrap_or(0)
}
