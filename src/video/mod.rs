//! Video output: the MP4 writer and the RTP sender.

mod file_location;
mod file_writer;
mod rtp_sender;

pub use file_writer::VideoWriter;
pub use rtp_sender::RtpSender;
