//! Readiness, status and watchdog notifications to systemd (sd_notify). Without `NOTIFY_SOCKET`, nothing is sent.

use std::time::Duration;

use sd_notify::NotifyState;

const NOTIFY_INTERVAL: Duration = Duration::from_millis(500);

/// Whether the process runs as a systemd service of `Type=notify`.
pub fn is_notify_socket_set() -> bool {
    std::env::var_os("NOTIFY_SOCKET").is_some()
}

/// Reports readiness, and then calls `check_liveness` periodically until the Tokio runtime shuts down.
///
/// `check_liveness` returns the text for `systemctl status`, and whether the service is making progress. The watchdog
/// timer is reset only while it is.
pub fn spawn_watchdog_notifier(mut check_liveness: impl FnMut() -> (String, bool) + Send + 'static) {
    send_notification(&[NotifyState::Ready]);
    tokio::spawn(async move {
        loop {
            let (status_text, is_progressing) = check_liveness();
            // Sending blocks while systemd is not reading the socket.
            tokio::task::spawn_blocking(move || send_status(&status_text, is_progressing)).await.ok();
            tokio::time::sleep(NOTIFY_INTERVAL).await;
        }
    });
}

fn send_status(status_text: &str, reset_watchdog: bool) {
    if reset_watchdog {
        send_notification(&[NotifyState::Status(status_text), NotifyState::Watchdog]);
    } else {
        send_notification(&[NotifyState::Status(status_text)]);
    }
}

/// Sends `states` in one datagram, and ignores an error.
fn send_notification(states: &[NotifyState]) {
    let unset_environment = false;
    sd_notify::notify(unset_environment, states).ok();
}
