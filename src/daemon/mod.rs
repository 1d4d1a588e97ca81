//! Starts and stops the daemon: camera, inspection, autopilot connection and ground links.
//!
//! The Tokio event loop only does non-blocking I/O. Inference and disk access run on other threads.

mod context;
mod control_socket;
mod disk_monitor;
mod grpc_task;
mod health;
mod marker_positions;
mod mavlink_task;
mod model_fallback;
mod outbox;
pub mod status;
mod vision;

use std::pin::{Pin, pin};
use std::time::Duration;

use anyhow::Result;
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use tracing::error;

use crate::camera::Source;
use crate::config::Config;
use crate::detect::ExecutionMode;
use crate::link::GroundEndpoint;
use crate::mav::Address;
use crate::pipeline::{ActionExecutor, Announcement};
use crate::system::systemd;
use crate::types::Fault;
use context::DaemonContext;
pub use control_socket::{ControlRequest, send_request};
use grpc_task::Uploader;
use health::{HealthEvent, HealthHandle, VisionSample};
use mavlink_task::MavlinkTask;
pub use model_fallback::load_model_with_fallback;
use outbox::OutboxHandle;
pub use status::DaemonStatus;
use status::NetworkStatus;

/// How long a shutdown waits for the frames in progress, and then again for the links. A hung GPU never returns.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a service that failed to start stays up before it exits and systemd restarts it.
const START_RETRY_DELAY: Duration = Duration::from_secs(30);
/// A full queue blocks the executor's alert thread, because an alert may not be dropped.
const ANNOUNCEMENT_QUEUE_CAPACITY: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum RunMode {
    /// Exits when the source ends, or when inspection cannot start.
    Inspection,
    /// Keeps running without a model or a camera, so that `doctor` can check the other components.
    Diagnosis,
}

enum ExitCause {
    StopRequested,
    InspectionEnded,
}

/// Runs the daemon until `stop_signal` completes or, in `RunMode::Inspection`, until inspection ends.
pub async fn run(
    config: Config,
    source: Source,
    mavlink_address: Address,
    run_mode: RunMode,
    stop_signal: impl Future<Output = ()>,
) -> Result<()> {
    let (ground_endpoint, endpoint_error) = match create_ground_endpoint(&config) {
        Ok(endpoint) => (endpoint, None),
        // An unattended service still delivers by radio and records to disk.
        Err(error) if systemd::is_notify_socket_set() => (None, Some(format!("{error:#}"))),
        Err(error) => return Err(error),
    };
    let execution_mode = match source {
        Source::Live(_) => ExecutionMode::Latency,
        Source::Files(_) => ExecutionMode::Throughput,
    };
    let context = DaemonContext::new(config);
    let data_dir = &context.config.store.data_dir;
    let health = HealthHandle::spawn_monitor(&context);
    control_socket::spawn_server(data_dir, &health)?;
    if let Some(message) = endpoint_error {
        error!("nothing will be delivered by network: {message}");
        health.send(HealthEvent::NetworkChanged(NetworkStatus { fault: Some(message), ..Default::default() })).await;
    }

    let (executor, announcements) = spawn_action_executor(&context, execution_mode).await?;
    health.send(HealthEvent::ExecutorStarted(executor.subscribe_write_health())).await;
    disk_monitor::spawn_disk_monitor(&context, &health)?;
    let radio_outbox = OutboxHandle::new(data_dir, &executor);
    let mut mavlink_task = MavlinkTask::open(&context, &health, mavlink_address, announcements, radio_outbox).await?;
    let uploader = ground_endpoint.map(|endpoint| {
        Uploader::spawn(&health, endpoint, mavlink_task.subscribe_status(), OutboxHandle::new(data_dir, &executor))
    });
    spawn_watchdog(&health);
    let inspection_result = vision::spawn_inspection_thread(&context, &health, source, execution_mode, executor)?;

    let mut stop_signal = pin!(stop_signal);
    let exit = wait_for_exit(&context, &health, run_mode, inspection_result, stop_signal.as_mut());
    let (exit_cause, result) = mavlink_task.run_until(exit).await?;
    // A daemon that never started inspecting has nothing to report, and its links may never have connected.
    if !health.is_loading().await {
        health.report_shutdown().await;
        mavlink_task.send_shutdown_notice();
        let drain = drain_links(&mut mavlink_task, uploader);
        match exit_cause {
            ExitCause::StopRequested => tokio::select! {
                () = drain => {}
                () = sleep(STOP_TIMEOUT) => {}
            },
            ExitCause::InspectionEnded => tokio::select! {
                () = drain => {}
                () = stop_signal => {}
            },
        }
    }
    result
}

/// Returns `None` if `ground.url` is not set.
fn create_ground_endpoint(config: &Config) -> Result<Option<GroundEndpoint>> {
    let Some(url) = &config.ground.url else { return Ok(None) };
    Ok(Some(GroundEndpoint::new(url, config.ground.credential.as_deref())?))
}

/// Returns the executor, and a channel of its announcements, from which the pilot's alerts are made.
async fn spawn_action_executor(
    context: &DaemonContext,
    execution_mode: ExecutionMode,
) -> Result<(ActionExecutor, mpsc::Receiver<Announcement>)> {
    let (sender, receiver) = mpsc::channel(ANNOUNCEMENT_QUEUE_CAPACITY);
    // Sending fails only once the MAVLink task has ended.
    let announce = move |announcement| {
        sender.blocking_send(announcement).ok();
    };
    let data_dir = context.config.store.data_dir.clone();
    let executor = spawn_blocking(move || ActionExecutor::spawn(&data_dir, execution_mode, announce)).await??;
    Ok((executor, receiver))
}

/// Reports the vision state to systemd, and feeds its watchdog unless the daemon is stuck.
fn spawn_watchdog(health: &HealthHandle) {
    let health = health.clone();
    systemd::spawn_watchdog_notifier(move || {
        let snapshot = health.latest_snapshot();
        let description = match snapshot.health.vision_state {
            Ok(provider) => format!("inspecting on {provider}"),
            Err(Fault::Loading) => "loading the model; building a TensorRT engine can take ten minutes".into(),
            Err(fault) => fault.description().into(),
        };
        (description, !snapshot.is_stuck)
    });
}

/// Waits until the daemon should exit, and returns the cause with the inspection thread's result.
async fn wait_for_exit(
    context: &DaemonContext,
    health: &HealthHandle,
    run_mode: RunMode,
    mut inspection_result: oneshot::Receiver<Result<()>>,
    mut stop_signal: Pin<&mut impl Future<Output = ()>>,
) -> Result<(ExitCause, Result<()>)> {
    tokio::select! {
        received = &mut inspection_result, if run_mode == RunMode::Inspection => {
            let result = received?;
            if let Err(error) = &result
                && systemd::is_notify_socket_set()
                && health.is_loading().await
            {
                error!("{error:#}");
                announce_startup_failure(context, health, stop_signal).await;
            }
            Ok((ExitCause::InspectionEnded, result))
        }
        () = &mut stop_signal => {
            context.camera.stop();
            // Building a TensorRT engine cannot be interrupted, so a model that is loading is not waited for.
            let stop_timeout = if health.is_loading().await { Duration::ZERO } else { STOP_TIMEOUT };
            let result = match timeout(stop_timeout, inspection_result).await {
                Ok(received) => received?,
                Err(_elapsed) => Ok(()),
            };
            Ok((ExitCause::StopRequested, result))
        }
    }
}

/// Reports `Fault::StartupFailed` for `START_RETRY_DELAY`. A service that exited at once would be restarted without
/// ever running long enough to notify the pilot.
async fn announce_startup_failure(
    context: &DaemonContext,
    health: &HealthHandle,
    stop_signal: impl Future<Output = ()>,
) {
    health.send(HealthEvent::VisionSampled(VisionSample::new(context, Err(Fault::StartupFailed)))).await;
    timeout(START_RETRY_DELAY, stop_signal).await.ok();
    // Inspection never started, so the daemon exits without a shutdown notice.
    health.send(HealthEvent::VisionSampled(VisionSample::new(context, Err(Fault::Loading)))).await;
}

async fn drain_links(mavlink_task: &mut MavlinkTask, uploader: Option<Uploader>) {
    let drain_uploader = async {
        if let Some(uploader) = uploader {
            uploader.drain().await;
        }
    };
    tokio::join!(mavlink_task.drain(), drain_uploader);
}
