//! The state that the MAVLink task, the gRPC service and the HTTP handlers share.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tracing::info;

use super::fleet::Fleet;
use super::reviews::validate_event;
use super::state_cache::StateCache;
use super::tiles::TileSource;
use crate::config::Config;
use crate::formats::read::towers::load_towers;
use crate::report::{ReportIndex, ReportOptions};
use crate::store::Store;
use crate::types::{Clock, Finding, GroundMessage, Link, ReviewEvent, Status};

pub struct AppState {
    pub(super) data_dir: PathBuf,
    pub(super) tiles: TileSource,
    pub(super) clock: Clock,
    /// Signalled after each write to the store, to wake the pending long-poll requests.
    pub(super) change_notifier: watch::Sender<()>,
    /// The database connection for writes. `state_cache` has its own for reads.
    write_store: Mutex<Store>,
    /// Deliveries never lock it. A thread that needs both locks takes this one before `write_store`.
    state_cache: Mutex<StateCache>,
    fleet: Mutex<Fleet>,
}

impl AppState {
    pub(super) fn open(config: &Config) -> Result<Self> {
        let data_dir = config.store.data_dir.clone();
        let towers = load_towers(&config.line)?;
        let tiles = TileSource::open(config.ground.tiles.as_deref())?;
        let write_store = Store::create(&data_dir)?;
        let state_cache = StateCache::load(Store::open(&data_dir)?, ReportOptions::new(config, towers))?;
        Ok(Self {
            data_dir,
            tiles,
            clock: Clock::start(),
            change_notifier: watch::Sender::new(()),
            write_store: Mutex::new(write_store),
            state_cache: Mutex::new(state_cache),
            fleet: Mutex::default(),
        })
    }

    /// Updates the live state of the drone that sent `status` over `link`.
    pub fn handle_status(&self, link: Link, status: &Status) {
        if status.is_test {
            info!("a test alert from drone {} has arrived", status.system_id);
        }
        self.lock_fleet().handle_status(self.clock.now(), link, status);
    }

    /// Applies status messages to the fleet, and stores all others. Returns after they are committed to disk.
    pub(super) async fn ingest_messages(self: &Arc<Self>, link: Link, messages: Vec<GroundMessage>) -> Result<()> {
        let mut messages_to_store = Vec::new();
        for message in messages {
            match message {
                GroundMessage::Status(status) => self.handle_status(link, &status),
                other => messages_to_store.push(other),
            }
        }
        if messages_to_store.is_empty() {
            return Ok(());
        }
        self.run_write(move |state| {
            let updated_findings = state.lock_write_store().ingest_messages(&messages_to_store)?;
            for finding in updated_findings {
                log_finding(finding);
            }
            Ok(())
        })
        .await
    }

    /// Validates and appends the events that `create_events` returns for the current state: all of them, or none.
    pub(super) async fn save_reviews(
        self: &Arc<Self>,
        create_events: impl FnOnce(&ReportIndex) -> Result<Vec<ReviewEvent>> + Send + 'static,
    ) -> Result<()> {
        self.run_write(move |state| {
            // Held until the events are stored, so that a concurrent request creates its events from the new heads.
            let cache = state.lock_refreshed_cache()?;
            let events = create_events(cache.index())?;
            events.iter().try_for_each(|event| validate_event(cache.index(), event))?;
            state.lock_write_store().append_reviews(&events)?;
            Ok(())
        })
        .await
    }

    /// Blocks the thread while it applies the store's changes to the cache.
    pub(super) fn lock_refreshed_cache(&self) -> Result<MutexGuard<'_, StateCache>> {
        let mut cache = self.state_cache.lock().expect("a panic ends the process");
        cache.refresh()?;
        Ok(cache)
    }

    pub(super) fn lock_fleet(&self) -> MutexGuard<'_, Fleet> {
        self.fleet.lock().expect("a panic ends the process")
    }

    fn lock_write_store(&self) -> MutexGuard<'_, Store> {
        self.write_store.lock().expect("a panic ends the process")
    }

    /// Runs `write` on the blocking thread pool, then signals `change_notifier`, even if `write` failed.
    async fn run_write(self: &Arc<Self>, write: impl FnOnce(&Self) -> Result<()> + Send + 'static) -> Result<()> {
        let state = self.clone();
        let result = spawn_blocking(move || write(&state)).await?;
        self.change_notifier.send_replace(());
        result
    }
}

fn log_finding(finding: &Finding) {
    let position_text = match finding.position {
        Some(position) => {
            let [latitude, longitude] = position.point.lat_lon_rounded();
            format!("within {:.0} m of {latitude}, {longitude}", position.error_m)
        }
        None => "no position".to_owned(),
    };
    let drone_text = finding.drone.map_or(String::new(), |system_id| format!(" of drone {system_id}"));
    let Finding { number, revision, class, score, .. } = finding;
    info!("defect {number}{drone_text}, revision {revision}: {class:?}, {:.0}%, {position_text}", score * 100.0);
}
