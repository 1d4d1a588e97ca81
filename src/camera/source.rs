//! Parses a `--source` value into a list of files or the address of a live stream.
//!
//! A URL parser does not fit: a value may be a path or a GStreamer pipeline, an RTP address may omit its host, and a
//! password must be redacted even from a value that is not a valid URL.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

const SOURCE_SYNTAX_HINT: &str =
    "give a file or directory, /dev/videoN, csi://N, rtsp://HOST/PATH, rtp://HOST:PORT[?codec=h265] or gst:PIPELINE";

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// Image and video files, in the order in which they are read.
    Files(Vec<PathBuf>),
    Live(Stream),
}

/// The address of a live camera.
#[derive(Clone, Debug, PartialEq)]
pub enum Stream {
    /// The device path of a Video4Linux camera.
    V4l2(String),
    /// The sensor id of a Jetson's MIPI CSI camera.
    Csi(u32),
    /// A URL, which may include credentials.
    Rtsp(String),
    /// The local UDP address to listen on.
    Rtp {
        host: String,
        port: u16,
        /// `H264` or `H265`. RTP packets do not identify their codec, so it is part of the address.
        encoding: &'static str,
    },
    /// A user's GStreamer pipeline description, without a sink.
    Pipeline(String),
}

impl Source {
    pub fn parse(text: &str) -> Result<Self> {
        let path = Path::new(text.strip_prefix("file://").unwrap_or(text));
        if path.is_file() || path.is_dir() {
            return Self::list_media_files(path).map(Self::Files);
        }
        if text.starts_with("gst:") || text.contains(" ! ") {
            return Ok(Self::Live(parse_user_pipeline(text)));
        }
        let format_error = || format!("`{}` is not a source; {SOURCE_SYNTAX_HINT}", redact_credentials(text));
        let (scheme, address) = text.split_once("://").unwrap_or(("", text));
        let scheme = scheme.to_lowercase();
        let stream = match scheme.as_str() {
            "" | "v4l2" if address.starts_with("/dev/") => Stream::V4l2(address.to_owned()),
            "csi" => Stream::Csi(address.parse().ok().with_context(format_error)?),
            "rtsp" | "rtsps" | "rtspt" if !address.is_empty() => Stream::Rtsp(format!("{scheme}://{address}")),
            "rtp" | "udp" => parse_rtp_address(address).with_context(format_error)?,
            // `user:password@host` without a scheme.
            "" if address.split_once('@').is_some_and(|(credentials, _)| credentials.contains(':')) => {
                bail!(format_error())
            }
            "" | "file" => bail!("there is no file or directory `{}`; {SOURCE_SYNTAX_HINT}", path.display()),
            _ => bail!(format_error()),
        };
        Ok(Self::Live(stream))
    }
}

/// Removes the `gst:` prefix, and the final `appsink` that pipelines written for OpenCV have.
fn parse_user_pipeline(text: &str) -> Stream {
    let description = text.trim_start_matches("gst:");
    let without_sink = match description.rsplit_once('!') {
        Some((upstream, last_element)) if last_element.trim().starts_with("appsink") => upstream,
        _ => description,
    };
    Stream::Pipeline(without_sink.trim().to_owned())
}

/// Parses `[HOST]:PORT[?codec=h264|h265]`. The host defaults to loopback and the codec to H.264.
fn parse_rtp_address(address: &str) -> Option<Stream> {
    let (endpoint, query) = address.split_once('?').unwrap_or((address, "codec=h264"));
    let encoding = match query.to_lowercase().as_str() {
        "codec=h264" => "H264",
        "codec=h265" => "H265",
        _ => return None,
    };
    let (host, port) = endpoint.rsplit_once(':')?;
    let host = if host.is_empty() { "127.0.0.1" } else { host.trim_matches(['[', ']']) };
    Some(Stream::Rtp { host: host.to_owned(), port: port.parse().ok()?, encoding })
}

/// Removes everything between the scheme and the last `@`, because a password may contain an unescaped `@` or `/`.
fn redact_credentials(url: &str) -> String {
    match (url.split_once("://"), url.rsplit_once('@')) {
        (Some((scheme, _)), Some((_, host_and_path))) => format!("{scheme}://{host_and_path}"),
        (None, Some((_, host_and_path))) => host_and_path.to_owned(),
        _ => url.to_owned(),
    }
}

/// Safe to log and store: it omits a URL's credentials and query, and all of a pipeline but its first word.
impl fmt::Display for Stream {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::V4l2(device) => formatter.write_str(device),
            Self::Csi(sensor_id) => write!(formatter, "csi://{sensor_id}"),
            Self::Rtsp(url) => {
                let redacted_url = redact_credentials(url);
                let without_query = redacted_url.split('?').next().unwrap_or_default();
                formatter.write_str(without_query)
            }
            Self::Rtp { host, port, .. } => write!(formatter, "rtp://{host}:{port}"),
            Self::Pipeline(description) => {
                let first_element = description.split_whitespace().next().unwrap_or_default();
                write!(formatter, "gst:{first_element}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_stream(text: &str) -> Stream {
        match Source::parse(text).unwrap() {
            Source::Live(stream) => stream,
            Source::Files(files) => panic!("expected a live stream, got {files:?}"),
        }
    }

    #[test]
    fn valid_stream_addresses_are_parsed() {
        assert_eq!(parse_stream("/dev/video77"), parse_stream("v4l2:///dev/video77"));
        assert_eq!(parse_stream("csi://1"), Stream::Csi(1));
        assert_eq!(
            parse_stream("rtp://:5600?codec=H265"),
            Stream::Rtp { host: "127.0.0.1".into(), port: 5600, encoding: "H265" }
        );
        assert_eq!(parse_stream("videotestsrc ! queue ! appsink drop=1"), parse_stream("gst:videotestsrc ! queue"));
    }

    #[test]
    fn invalid_sources_are_rejected() {
        for text in ["csi://front", "rtp://5600", "rtp://:1?codec=vp9", "ftp://host/clip", "no-such.mp4"] {
            assert!(Source::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn display_and_errors_redact_credentials() {
        assert_eq!(parse_stream("rtsp://admin:p@ss@camera:8554/main?token=1").to_string(), "rtsp://camera:8554/main");
        assert_eq!(parse_stream("gst:rtspsrc user-pw=secret").to_string(), "gst:rtspsrc");
        for text in ["rstp://admin:secret@camera", "admin:secret@camera", "rtsp:/admin:secret@camera"] {
            assert!(!Source::parse(text).unwrap_err().to_string().contains("secret"), "{text}");
        }
    }
}
