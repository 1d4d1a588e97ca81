//! Plays a rendered flight in real time: its video over RTP, as a camera would, and its telemetry over UDP, as an
//! autopilot that routes MAVLink between the daemon and the pilot's ground control station.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::net::UdpSocket;
use tokio::time::{Instant, sleep_until};
use tracing::info;

use super::RenderedFlight;
use super::autopilot::{TELEMETRY_MARGIN_S, TelemetryMessage, build_mavlink_header};
use crate::config::Simulate;
use crate::video::RtpSender;

const MAX_DATAGRAM_BYTES: usize = 2048;

/// Returns when the flight ends or `shutdown` completes.
pub async fn stream_flight(
    flight: &RenderedFlight,
    scenario: &Simulate,
    shutdown: impl Future<Output = ()>,
) -> Result<()> {
    let daemon_socket = connect_udp(scenario.daemon).await?;
    let station_socket = connect_udp(scenario.station).await?;
    let video_sender = RtpSender::preroll(&flight.video_path(), scenario.video_to)
        .with_context(|| format!("cannot stream the video to {}", scenario.video_to))?;
    info!(
        "flying, for: pylonwatch run --config {} --source rtp://{} --mavlink udpin:{}",
        flight.config_path().display(),
        scenario.video_to,
        scenario.daemon
    );
    tokio::select! {
        result = play_flight(&flight.telemetry, &video_sender, [&daemon_socket, &station_socket]) => result,
        () = relay_datagrams(&daemon_socket, &station_socket) => Ok(()),
        () = relay_datagrams(&station_socket, &daemon_socket) => Ok(()),
        () = shutdown => Ok(()),
    }
}

/// Sends each message to both `sockets` at its arrival time, and starts the video at flight time zero.
async fn play_flight(telemetry: &[TelemetryMessage], video_sender: &RtpSender, sockets: [&UdpSocket; 2]) -> Result<()> {
    let playback_start = Instant::now();
    let to_instant = |flight_time_s: f64| playback_start + Duration::from_secs_f64(flight_time_s + TELEMETRY_MARGIN_S);
    let mut is_video_playing = false;
    for (message_index, TelemetryMessage { arrival_time, message }) in telemetry.iter().enumerate() {
        if arrival_time.0 >= 0.0 && !is_video_playing {
            sleep_until(to_instant(0.0)).await;
            video_sender.play()?;
            is_video_playing = true;
        }
        sleep_until(to_instant(arrival_time.0)).await;
        let mut datagram = Vec::new();
        mavlink::write_v2_msg(&mut datagram, build_mavlink_header(message_index), message)?;
        for socket in sockets {
            // Errors are ignored, because the receiver may not be listening yet.
            socket.send(&datagram).await.ok();
        }
    }
    video_sender.check_bus_error()
}

/// Returns a socket on an ephemeral port that sends to, and receives only from, `remote_address`.
async fn connect_udp(remote_address: SocketAddr) -> Result<UdpSocket> {
    let local_address = if remote_address.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" };
    let socket = UdpSocket::bind(local_address).await?;
    socket.connect(remote_address).await.with_context(|| format!("cannot send to {remote_address}"))?;
    Ok(socket)
}

/// Never returns, and ignores socket errors.
async fn relay_datagrams(source: &UdpSocket, destination: &UdpSocket) {
    let mut buffer = [0; MAX_DATAGRAM_BYTES];
    loop {
        if let Ok(length) = source.recv(&mut buffer).await {
            destination.send(&buffer[..length]).await.ok();
        }
    }
}
