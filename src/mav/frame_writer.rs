//! Checks outbound MAVLink messages against the allowlist, then serializes, signs and writes them.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use mavlink::dialects::ardupilotmega::MavMessage;
use mavlink::{MAVLinkV2MessageRaw, MavHeader, MavlinkVersion, Message};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tracing::error;

use super::allowlist::is_allowed;
use super::wire_format::requires_v2;
use super::{Identity, Signer};

const WRITE_TIMEOUT: Duration = Duration::from_secs(3);

pub struct OutboundMessage {
    pub sender: Identity,
    pub message: MavMessage,
}

/// The sending state, which persists across reconnections.
pub struct FrameWriter {
    outbound_receiver: mpsc::Receiver<OutboundMessage>,
    /// Taken from `outbound_receiver` and not yet written. It is written again after a reconnection.
    pending_message: Option<OutboundMessage>,
    signer: Option<Arc<Signer>>,
    /// The next frame's sequence number.
    sequence: u8,
}

impl FrameWriter {
    pub fn new(outbound_receiver: mpsc::Receiver<OutboundMessage>, signer: Option<Arc<Signer>>) -> Self {
        Self { outbound_receiver, pending_message: None, signer, sequence: 0 }
    }

    /// Writes messages to `stream` until a write fails or times out. Cancelling it loses no message.
    pub async fn run_write_loop(&mut self, mut stream: impl AsyncWrite + Unpin) -> io::Result<Infallible> {
        loop {
            if let Some(outbound) = &self.pending_message {
                let frame = self.serialize_frame(outbound)?;
                timeout(WRITE_TIMEOUT, stream.write_all(&frame)).await??;
                self.sequence = self.sequence.wrapping_add(1);
                self.pending_message = None;
            }
            match self.outbound_receiver.recv().await {
                Some(outbound) => self.pending_message = Some(outbound),
                // The channel has closed. Returning would also end the read loop.
                None => return std::future::pending().await,
            }
        }
    }

    /// The only function that produces outbound bytes. It produces none for a message that the allowlist rejects.
    fn serialize_frame(&self, OutboundMessage { sender, message }: &OutboundMessage) -> io::Result<Vec<u8>> {
        let header = MavHeader {
            system_id: sender.system_id.into(),
            component_id: sender.component_id,
            sequence: self.sequence,
        };
        if !is_allowed(&header, message) {
            error!("refused to send {}, which is not on the allowlist", message.message_name());
            return Ok(Vec::new());
        }
        if let Some(signer) = &self.signer {
            let mut raw_frame = MAVLinkV2MessageRaw::new();
            raw_frame.serialize_message_for_signing(header, message);
            signer.sign_frame(&mut raw_frame);
            return Ok(raw_frame.raw_bytes().to_vec());
        }
        // A MAVLink 2 heartbeat makes an autopilot that supports MAVLink 2 switch to it.
        let is_heartbeat = matches!(message, MavMessage::HEARTBEAT(_));
        let version = if requires_v2(message) || is_heartbeat { MavlinkVersion::V2 } else { sender.version };
        let mut frame = Vec::new();
        mavlink::write_versioned_msg(&mut frame, version, header, message).map_err(io::Error::other)?;
        Ok(frame)
    }
}
