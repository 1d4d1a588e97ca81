//! Builds the part of a live camera's GStreamer pipeline that precedes the decoder, in `gst-launch` syntax.

use super::Stream;
use crate::config;

/// The name of the source element, by which its address is set.
pub const SOURCE_NAME: &str = "source";
/// The name of the queue that holds network packets until the decoder takes them.
pub const BACKLOG_QUEUE_NAME: &str = "pylonwatch_backlog";

/// Enough for Wi-Fi jitter. GStreamer's default adds two seconds of latency.
const JITTER_BUFFER_MS: u32 = 100;
/// RTSP falls back from UDP to TCP after this long without a packet.
const RTSP_UDP_TIMEOUT_US: u32 = 2_000_000;
const RTSP_TCP_TIMEOUT_US: u32 = 3_000_000;
const UDP_RECEIVE_BUFFER_BYTES: u32 = 4 << 20;

/// The description omits the stream's address, which the caller sets as a property of the source element.
pub fn build_source_description(stream: &Stream, camera_config: &config::Camera) -> String {
    let mode_caps = build_mode_caps(camera_config);
    let backlog_queue = build_backlog_queue_description();
    match stream {
        // Compressed formats come first, because USB carries a camera's full size and frame rate only when compressed.
        Stream::V4l2(_) => {
            format!("v4l2src name={SOURCE_NAME} ! image/jpeg{mode_caps};video/x-h264{mode_caps};video/x-raw{mode_caps}")
        }
        Stream::Csi(sensor_id) => {
            format!("nvarguscamerasrc sensor-id={sensor_id} ! video/x-raw(memory:NVMM){mode_caps}")
        }
        Stream::Rtsp(_) => format!(
            "rtspsrc name={SOURCE_NAME} latency={JITTER_BUFFER_MS} \
             timeout={RTSP_UDP_TIMEOUT_US} tcp-timeout={RTSP_TCP_TIMEOUT_US} \
             ! application/x-rtp,media=video ! {backlog_queue}"
        ),
        Stream::Rtp { port, encoding, .. } => format!(
            "udpsrc name={SOURCE_NAME} port={port} buffer-size={UDP_RECEIVE_BUFFER_BYTES} \
             ! application/x-rtp,media=video,clock-rate=90000,encoding-name={encoding} \
             ! rtpjitterbuffer latency={JITTER_BUFFER_MS} ! {backlog_queue}"
        ),
        Stream::Pipeline(description) => description.clone(),
    }
}

/// A queue that is limited by duration only.
pub fn build_backlog_queue_description() -> String {
    format!("queue name={BACKLOG_QUEUE_NAME} max-size-buffers=0 max-size-bytes=0")
}

/// The caps fields that request `camera.size` and `camera.frame_rate`. Empty if neither is configured.
fn build_mode_caps(camera_config: &config::Camera) -> String {
    let mut caps = String::new();
    if let Some([width, height]) = camera_config.size {
        caps += &format!(",width={width},height={height}");
    }
    if let Some(frame_rate) = camera_config.frame_rate {
        caps += &format!(",framerate={frame_rate}/1");
    }
    caps
}
