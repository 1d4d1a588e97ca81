//! Turns network stream faults that GStreamer does not report into pipeline errors, so that the camera reconnects.

use std::sync::OnceLock;

use gstreamer::{self as gst, prelude::*};

/// Posts an error when `queue` holds `max_backlog_s` of packets.
///
/// Encoded packets cannot be dropped individually, so they would queue without limit before a slow decoder.
pub fn fail_on_overrun(queue: &gst::Element, max_backlog_s: f64) {
    queue.set_property("max-size-time", gst::ClockTime::from_seconds_f64(max_backlog_s).nseconds());
    queue.connect("overrun", false, move |arguments| {
        let queue: gst::Element = arguments[0].get().expect("a signal's first argument is its emitter");
        gst::element_error!(
            queue,
            gst::StreamError::Decode,
            (
                "frames arrive faster than they can be decoded (backlog over {:.1} s); \
                 lower the camera's resolution or frame rate",
                max_backlog_s
            )
        );
        None
    });
}

/// Posts an error when the RTP synchronization source (SSRC) differs from that of the first packet.
///
/// A restarted sender has a new SSRC, new sequence numbers and new timestamps, and the jitter buffer may drop all of
/// its packets as late.
pub fn fail_on_ssrc_change(udp_source: &gst::Element) {
    let source_pad = udp_source.static_pad("src").expect("a source element has a src pad");
    let first_ssrc = OnceLock::new();
    source_pad.add_probe(gst::PadProbeType::BUFFER, move |pad, probe_info| {
        let Some(ssrc) = probe_info.buffer().and_then(read_rtp_ssrc) else { return gst::PadProbeReturn::Ok };
        let expected_ssrc = *first_ssrc.get_or_init(|| ssrc);
        if ssrc != expected_ssrc
            && let Some(udp_source) = pad.parent_element()
        {
            gst::element_error!(
                udp_source,
                gst::StreamError::Failed,
                ("the RTP sender has restarted: SSRC changed from {:#010x} to {:#010x}", expected_ssrc, ssrc)
            );
            return gst::PadProbeReturn::Remove;
        }
        gst::PadProbeReturn::Ok
    });
}

/// Returns `None` unless `packet` starts with an RTP header (RFC 3550, section 5.1).
fn read_rtp_ssrc(packet: &gst::Buffer) -> Option<u32> {
    const HEADER_BYTES: usize = 12;
    const SSRC_OFFSET: usize = 8;
    const RTP_VERSION: u8 = 2;
    const RTCP_PACKET_TYPES: std::ops::RangeInclusive<u8> = 200..=207;

    let mut header = [0u8; HEADER_BYTES];
    packet.copy_to_slice(0, &mut header).ok()?;
    let version = header[0] >> 6;
    // Some senders multiplex RTCP on the RTP port.
    let is_rtcp = RTCP_PACKET_TYPES.contains(&header[1]);
    if version != RTP_VERSION || is_rtcp {
        return None;
    }
    Some(u32::from_be_bytes(header[SSRC_OFFSET..].try_into().ok()?))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::camera::source_description::{BACKLOG_QUEUE_NAME, build_backlog_queue_description};
    use crate::system::gstreamer::{parse_pipeline, pop_bus_error};

    #[test]
    fn backlog_before_slow_decoder_posts_error() {
        let queue = build_backlog_queue_description();
        let pipeline =
            parse_pipeline(&format!("videotestsrc ! {queue} ! identity sleep-time=100000 ! fakesink")).unwrap();
        fail_on_overrun(&pipeline.by_name(BACKLOG_QUEUE_NAME).unwrap(), 2.0);
        pipeline.set_state(gst::State::Playing).unwrap();
        let error = (0..400).find_map(|_| {
            std::thread::sleep(Duration::from_millis(50));
            pop_bus_error(&pipeline)
        });
        pipeline.set_state(gst::State::Null).unwrap();
        assert!(error.unwrap().to_string().contains("faster than they can be decoded"));
    }
}
