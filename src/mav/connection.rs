//! A MAVLink connection whose background task reconnects indefinitely.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result};
use mavlink::dialects::ardupilotmega::MavMessage;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tracing::{info, warn};

use super::frame_reader::run_read_loop;
use super::frame_writer::{FrameWriter, OutboundMessage};
use super::{Address, Identity, ReceivedFrame, Signer, transport};

const RECONNECT_DELAY: Duration = Duration::from_millis(500);
const RECEIVE_QUEUE_CAPACITY: usize = 4096;
/// One message only, so that the caller decides which messages wait and in which order.
const SEND_QUEUE_CAPACITY: usize = 1;

/// The sending side of the connection.
pub struct Connection {
    outbound_sender: mpsc::Sender<OutboundMessage>,
    is_open: Arc<AtomicBool>,
}

impl Connection {
    /// Spawns the connection task, and returns the sending side and the channel of received frames.
    ///
    /// Fails only for a `udpin` address that cannot be bound. The task waits for an absent peer or device.
    pub async fn open(address: Address, signer: Option<Arc<Signer>>) -> Result<(Self, mpsc::Receiver<ReceivedFrame>)> {
        if let Address::UdpIn(endpoint) = &address {
            tokio::net::UdpSocket::bind(endpoint).await.with_context(|| {
                format!("cannot listen on {address}; use a free port and an address of this computer")
            })?;
        }
        if let Some(signer) = &signer {
            tokio::spawn(signer.clone().run_timestamp_saver());
        }
        let (outbound_sender, outbound_receiver) = mpsc::channel(SEND_QUEUE_CAPACITY);
        let (inbound_sender, inbound_receiver) = mpsc::channel(RECEIVE_QUEUE_CAPACITY);
        let is_open = Arc::new(AtomicBool::new(false));
        let frame_writer = FrameWriter::new(outbound_receiver, signer.clone());
        tokio::spawn(run_reconnect_loop(address, signer, frame_writer, inbound_sender, is_open.clone()));
        Ok((Self { outbound_sender, is_open }, inbound_receiver))
    }

    /// Calls `get_message` only if the connection is open and its send queue has room. Returns whether a message was
    /// queued.
    pub fn try_send_with(&self, sender: Identity, get_message: impl FnOnce() -> Option<MavMessage>) -> bool {
        let Ok(permit) = self.outbound_sender.try_reserve() else { return false };
        if !self.is_open() {
            return false;
        }
        let Some(message) = get_message() else { return false };
        permit.send(OutboundMessage { sender, message });
        true
    }

    pub fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }
}

/// Runs until the receiver of `inbound_sender` is dropped.
async fn run_reconnect_loop(
    address: Address,
    signer: Option<Arc<Signer>>,
    mut frame_writer: FrameWriter,
    inbound_sender: mpsc::Sender<ReceivedFrame>,
    is_open: Arc<AtomicBool>,
) {
    // An error that repeats on every attempt is logged once.
    let mut last_error_message = String::new();
    while !inbound_sender.is_closed() {
        let error_message = match transport::connect(&address).await {
            Ok(stream) => {
                info!("MAVLink is open on {address}");
                last_error_message.clear();
                is_open.store(true, Relaxed);
                let (read_half, write_half) = tokio::io::split(stream);
                let Err(error) = tokio::select! {
                    result = run_read_loop(read_half, &inbound_sender, signer.as_deref()) => result,
                    result = frame_writer.run_write_loop(write_half) => result,
                };
                is_open.store(false, Relaxed);
                error.to_string()
            }
            Err(error) => error.to_string(),
        };
        if error_message != last_error_message {
            warn!("MAVLink on {address} is down and will be retried: {error_message}");
            last_error_message = error_message;
        }
        sleep(RECONNECT_DELAY).await;
    }
}

#[cfg(test)]
mod tests {
    use mavlink::dialects::ardupilotmega::{COMMAND_LONG_DATA, MavCmd, TUNNEL_DATA};
    use mavlink::{AsyncMavlinkReader, Message};

    use super::*;

    #[tokio::test]
    async fn message_outside_allowlist_is_not_transmitted() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = Address::TcpOut(listener.local_addr().unwrap().to_string());
        let (connection, _inbound_receiver) = Connection::open(address, None).await.unwrap();
        let land_command = COMMAND_LONG_DATA { command: MavCmd::MAV_CMD_NAV_LAND, ..Default::default() };
        for message in [MavMessage::COMMAND_LONG(land_command), MavMessage::TUNNEL(TUNNEL_DATA::default())] {
            while !connection.try_send_with(Identity::GROUND, || Some(message.clone())) {
                sleep(Duration::from_millis(1)).await;
            }
        }

        let (stream, _) = listener.accept().await.unwrap();
        let mut reader = AsyncMavlinkReader::new(stream);
        let (_, first_message) = reader.read_any_message::<MavMessage>().await.unwrap();
        assert_eq!(first_message.message_name(), "TUNNEL");
    }
}
