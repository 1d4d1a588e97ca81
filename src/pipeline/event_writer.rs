//! Records the inspection engine's input events in an event log, on a background thread.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread::{self, JoinHandle};

use anyhow::{Result, ensure};
use crossbeam_channel::{Receiver, Sender, bounded};
use tracing::warn;

use super::event_format::{EventLogHeader, FORMAT_VERSION, MAX_LOG_BYTES};
use super::event_rotation::rotate_logs;
use crate::detect::ExecutionMode;
use crate::inspect::{Event, InspectionConfig};
use crate::types::EVENTS_DIRECTORY;

/// About one minute at 30 frames/s, with two events per frame.
const EVENT_QUEUE_CAPACITY: usize = 4096;

/// A write failure ends the log, but never the inspection.
pub struct EventWriter {
    /// `None` once recording has stopped.
    event_sender: Option<Sender<Event>>,
    writer_thread: JoinHandle<()>,
    execution_mode: ExecutionMode,
}

impl EventWriter {
    pub fn spawn(data_dir: &Path, config: InspectionConfig, execution_mode: ExecutionMode) -> Self {
        let directory = data_dir.join(EVENTS_DIRECTORY);
        let (event_sender, event_receiver) = bounded(EVENT_QUEUE_CAPACITY);
        let writer_thread = thread::spawn(move || {
            if let Err(error) = write_events(&directory, config, &event_receiver) {
                warn!("events are no longer recorded in {}: {error:#}", directory.display());
            }
        });
        Self { event_sender: Some(event_sender), writer_thread, execution_mode }
    }

    /// If the queue is full, this stops recording in [`ExecutionMode::Latency`] (a live camera), and otherwise blocks.
    pub fn append_event(&mut self, event: Event) {
        let Some(event_sender) = &self.event_sender else { return };
        // A log with a gap would replay to different actions, so it ends at the first dropped event.
        if self.execution_mode == ExecutionMode::Latency && event_sender.is_full() {
            self.event_sender = None;
            warn!("events are no longer recorded: the disk has stalled with {EVENT_QUEUE_CAPACITY} events queued");
            return;
        }
        // Sending fails once the writer thread has exited, which logs its own error.
        if event_sender.send(event).is_err() {
            self.event_sender = None;
        }
    }

    /// Waits until the queued events have been written.
    pub fn finish(self) {
        drop(self.event_sender);
        self.writer_thread.join().expect("a panic ends the process");
    }
}

/// Creates a log in `directory`, and writes the header and then each event until the channel disconnects.
fn write_events(directory: &Path, config: InspectionConfig, event_receiver: &Receiver<Event>) -> Result<()> {
    let path = rotate_logs(directory)?;
    let mut writer = BufWriter::new(File::create_new(path)?);
    let mut line = serde_json::to_vec(&EventLogHeader { format_version: FORMAT_VERSION, config })?;
    let mut total_bytes = 0;
    loop {
        line.push(b'\n');
        total_bytes += line.len() as u64;
        ensure!(total_bytes <= MAX_LOG_BYTES, "the event log has reached its limit of 1 GiB");
        writer.write_all(&line)?;
        if event_receiver.is_empty() {
            writer.flush()?;
            // A deleted file occupies disk space for as long as it is open.
            let is_deleted = writer.get_ref().metadata()?.nlink() == 0;
            ensure!(!is_deleted, "the event log was deleted to free disk space");
        }
        let Ok(event) = event_receiver.recv() else { break };
        line = serde_json::to_vec(&event)?;
    }
    writer.flush()?;
    Ok(())
}
