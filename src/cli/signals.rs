//! Runs an async service on Tokio and notifies it of SIGTERM and SIGINT.

use std::pin::Pin;

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};

/// Completes at the first SIGTERM or SIGINT.
pub type ShutdownSignal = Pin<Box<dyn Future<Output = ()>>>;

/// Runs `service` to completion on a single-threaded runtime. It must return when its [`ShutdownSignal`] completes.
pub fn block_on_with_signals<T>(service: impl AsyncFnOnce(ShutdownSignal) -> Result<T>) -> Result<T> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().context("cannot start the Tokio runtime")?;
    let result = runtime.block_on(async {
        let mut sigterm = signal(SignalKind::terminate())?;
        let mut sigint = signal(SignalKind::interrupt())?;
        let shutdown = async move {
            tokio::select! {
                _ = sigterm.recv() => {}
                _ = sigint.recv() => {}
            }
        };
        service(Box::pin(shutdown)).await
    });
    // Dropping the runtime would wait for its blocking tasks, such as a DNS lookup on an unreachable network.
    runtime.shutdown_background();
    result
}
