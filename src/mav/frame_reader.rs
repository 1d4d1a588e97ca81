//! Parses inbound MAVLink frames from a byte stream and verifies their signatures.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use mavlink::dialects::ardupilotmega::MavMessage;
use mavlink::error::MessageReadError;
use mavlink::{AsyncMavlinkReader, MAVLinkMessageRaw, MavHeader, MavlinkVersion, Message};
use tokio::io::AsyncRead;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::Signer;

/// Once the peer has sent a frame, it counts as disconnected after this long without another.
const READ_TIMEOUT: Duration = Duration::from_secs(5);
/// Larger than any UDP datagram, which must fit in one read.
const READ_BUFFER_BYTES: usize = 1 << 17;

#[derive(Clone, Debug)]
pub struct ReceivedFrame {
    pub header: MavHeader,
    pub version: MavlinkVersion,
    pub message: MavMessage,
    /// True if no signing key is configured, or if the frame has a valid signature and is not a replay.
    pub is_trusted: bool,
}

/// Forwards the frames of `stream` to `inbound_sender` until the stream fails or times out, or the channel closes.
pub async fn run_read_loop(
    stream: impl AsyncRead + Unpin,
    inbound_sender: &mpsc::Sender<ReceivedFrame>,
    signer: Option<&Signer>,
) -> io::Result<Infallible> {
    let mut reader = AsyncMavlinkReader::with_capacity(READ_BUFFER_BYTES, stream);
    // The first frame has no timeout.
    let mut read_timeout = Duration::MAX;
    loop {
        let raw_frame = match timeout(read_timeout, reader.read_any_raw_message::<MavMessage>()).await {
            Ok(Ok(raw_frame)) => raw_frame,
            Ok(Err(MessageReadError::Io(error))) => return Err(error),
            Ok(Err(error)) => return Err(io::Error::other(error)),
            Err(_) => {
                let timeout_s = READ_TIMEOUT.as_secs();
                return Err(io::Error::other(format!("read timeout: no MAVLink message for {timeout_s} s")));
            }
        };
        read_timeout = READ_TIMEOUT;
        if let Some(frame) = decode_frame(&raw_frame, signer) {
            inbound_sender.send(frame).await.map_err(io::Error::other)?;
        }
    }
}

/// Returns `None` for a payload that cannot be parsed, such as one with an enum value that is newer than the dialect.
fn decode_frame(raw_frame: &MAVLinkMessageRaw, signer: Option<&Signer>) -> Option<ReceivedFrame> {
    let version = raw_frame.version();
    let message = MavMessage::parse(version, raw_frame.message_id(), raw_frame.payload()).ok()?;
    let header = MavHeader {
        system_id: raw_frame.system_id(),
        component_id: raw_frame.component_id(),
        sequence: raw_frame.sequence(),
    };
    let is_trusted = match (signer, raw_frame) {
        (None, _) => true,
        (Some(signer), MAVLinkMessageRaw::V2(v2_frame)) => signer.verify_frame(v2_frame),
        // MAVLink 1 has no signatures.
        (Some(_), _) => false,
    };
    Some(ReceivedFrame { header, version, message, is_trusted })
}
