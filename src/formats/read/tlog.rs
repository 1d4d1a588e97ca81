//! MAVLink telemetry logs (`.tlog`). Each record is a big-endian Unix time in microseconds and one MAVLink frame.

use std::io;
use std::path::Path;

use anyhow::{Context, Result, bail};
use mavlink::dialects::ardupilotmega::MavMessage;
use mavlink::{MAV_STX, MAV_STX_V2, MAVLinkMessageRaw, MAVLinkV1MessageRaw, MAVLinkV2MessageRaw, MavHeader, Message};

use crate::system::limited_read::read_limited;
use crate::types::MonotonicTime;

/// A day of flying produces about 250 MB.
const MAX_FILE_MIB: u64 = 1024;
/// The first valid record must start within this many bytes.
const MAX_FIRST_RECORD_OFFSET: usize = 1 << 16;
/// No checksum covers the timestamp, so a larger jump is accepted only when the next record confirms it.
const MAX_TIME_STEP_US: u64 = 5_000_000;

pub struct Record {
    /// Relative to the first record.
    pub time: MonotonicTime,
    pub header: MavHeader,
    pub message: MavMessage,
}

/// An iterator over the valid records of a log, in file order. It skips corrupt data.
pub struct Tlog {
    bytes: Vec<u8>,
    /// The index in `bytes` at which parsing continues.
    offset: usize,
    first_time_us: u64,
    /// The timestamp of the last record that passed the `MAX_TIME_STEP_US` check.
    last_accepted_time_us: u64,
    /// The timestamp of the last record with a valid checksum, whether or not it passed that check.
    last_parsed_time_us: u64,
}

/// A record with a valid checksum, whose payload is not yet decoded.
struct RawRecord {
    time_us: u64,
    frame: MAVLinkMessageRaw,
    /// Of the timestamp and the frame together.
    length_bytes: usize,
}

impl Tlog {
    pub fn read(path: &Path) -> Result<Self> {
        read_log_file(path)
            .and_then(Self::parse)
            .with_context(|| format!("cannot use {} as --telemetry", path.display()))
    }

    fn parse(bytes: Vec<u8>) -> Result<Self> {
        let search_length = bytes.len().min(MAX_FIRST_RECORD_OFFSET);
        let Some(RawRecord { time_us, .. }) = (0..search_length).find_map(|offset| parse_record(&bytes[offset..]))
        else {
            bail!("no MAVLink records in the first {search_length} bytes; give the .tlog that a ground station wrote");
        };
        Ok(Self {
            bytes,
            offset: 0,
            first_time_us: time_us,
            last_accepted_time_us: time_us,
            last_parsed_time_us: time_us,
        })
    }

    /// Records `time_us`, and returns whether it is within `MAX_TIME_STEP_US` of the last accepted or parsed timestamp.
    fn accept_timestamp(&mut self, time_us: u64) -> bool {
        let step_us = time_us.abs_diff(self.last_accepted_time_us).min(time_us.abs_diff(self.last_parsed_time_us));
        self.last_parsed_time_us = time_us;
        if step_us > MAX_TIME_STEP_US {
            return false;
        }
        self.last_accepted_time_us = time_us;
        true
    }
}

impl Iterator for Tlog {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        while self.offset < self.bytes.len() {
            let Some(RawRecord { time_us, frame, length_bytes }) = parse_record(&self.bytes[self.offset..]) else {
                // Resynchronize one byte at a time.
                self.offset += 1;
                continue;
            };
            self.offset += length_bytes;
            if !self.accept_timestamp(time_us) {
                continue;
            }
            let Ok(message) = MavMessage::parse(frame.version(), frame.message_id(), frame.payload()) else { continue };
            let header = MavHeader {
                system_id: frame.system_id(),
                component_id: frame.component_id(),
                sequence: frame.sequence(),
            };
            let time = MonotonicTime(time_us.saturating_sub(self.first_time_us) as f64 / 1e6);
            return Some(Record { time, header, message });
        }
        None
    }
}

/// Appends a record with a MAVLink 2 frame to `log`.
pub fn append_record(log: &mut Vec<u8>, unix_time_s: f64, header: MavHeader, message: &MavMessage) -> Result<()> {
    let time_us = (unix_time_s * 1e6).round() as u64;
    log.extend(time_us.to_be_bytes());
    mavlink::write_v2_msg(log, header, message)?;
    Ok(())
}

fn read_log_file(path: &Path) -> Result<Vec<u8>> {
    match read_limited(path, MAX_FILE_MIB) {
        Err(error) if error.kind() == io::ErrorKind::FileTooLarge => bail!("{error}; split the log by flight"),
        result => Ok(result?),
    }
}

/// Returns `None` unless `bytes` starts with a complete record that has a valid checksum.
fn parse_record(bytes: &[u8]) -> Option<RawRecord> {
    let (time_bytes, frame_bytes) = bytes.split_first_chunk::<8>()?;
    let (frame, frame_length) = match *frame_bytes.first()? {
        MAV_STX => {
            let frame = MAVLinkV1MessageRaw::from_bytes_unparsed(to_padded_array(frame_bytes));
            if !frame.has_valid_crc::<MavMessage>() {
                return None;
            }
            (MAVLinkMessageRaw::V1(frame), frame.raw_bytes().len())
        }
        MAV_STX_V2 => {
            let frame = MAVLinkV2MessageRaw::from_bytes_unparsed(to_padded_array(frame_bytes));
            if !frame.has_valid_crc::<MavMessage>() {
                return None;
            }
            (MAVLinkMessageRaw::V2(frame), frame.raw_bytes().len())
        }
        _ => return None,
    };
    if frame_length > frame_bytes.len() {
        return None;
    }
    Some(RawRecord { time_us: u64::from_be_bytes(*time_bytes), frame, length_bytes: time_bytes.len() + frame_length })
}

/// Truncates or zero-pads `bytes` to length `N`.
fn to_padded_array<const N: usize>(bytes: &[u8]) -> [u8; N] {
    let mut array = [0; N];
    let length = bytes.len().min(N);
    array[..length].copy_from_slice(&bytes[..length]);
    array
}

#[cfg(test)]
mod tests {
    use mavlink::MavlinkVersion::{V1, V2};
    use mavlink::dialects::ardupilotmega::ATTITUDE_DATA;
    use proptest::prelude::*;

    use super::*;

    /// Record `index` of a 4 Hz log that alternates between MAVLink 1 and 2.
    fn make_record(index: u32) -> Vec<u8> {
        let mut bytes = (1_800_000_000_000_000 + u64::from(index) * 250_000).to_be_bytes().to_vec();
        let message = MavMessage::ATTITUDE(ATTITUDE_DATA { time_boot_ms: index, ..Default::default() });
        let version = [V1, V2][index as usize % 2];
        mavlink::write_versioned_msg(&mut bytes, version, MavHeader::default(), &message).unwrap();
        bytes
    }

    fn parse_record_times(log: Vec<u8>) -> Vec<f64> {
        Tlog::parse(log).unwrap().map(|record| record.time.0).collect()
    }

    #[test]
    fn corrupt_timestamp_is_skipped_and_confirmed_time_jump_is_accepted() {
        let mut records = [0, 1, 2, 3, 400, 401, 402].map(make_record);
        // Flip a high bit of the third record's timestamp.
        records[2][1] ^= 0x40;
        assert_eq!(parse_record_times(records.concat()), [0.0, 0.25, 0.75, 100.25, 100.5]);
    }

    proptest! {
        #![proptest_config(crate::proptest_config())]

        #[test]
        fn complete_records_survive_random_bytes_and_truncation(
            random_bytes in prop::collection::vec(any::<u8>(), 0..400),
            truncated_length in 0..20usize,
        ) {
            let truncated_record = make_record(3)[..truncated_length].to_vec();
            let log = [make_record(0), random_bytes, make_record(1), make_record(2), truncated_record].concat();
            prop_assert_eq!(parse_record_times(log), [0.0, 0.25, 0.5]);
        }
    }
}
