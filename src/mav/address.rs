//! Parses and formats MAVLink connection addresses, such as `udpin:0.0.0.0:14550`.

use std::fmt;
use std::str::FromStr;

use anyhow::{Error, anyhow};

/// The network variants hold `HOST:PORT`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// Listens on a local UDP port, and sends to the peers that have sent to it.
    UdpIn(String),
    /// Sends to a remote UDP port, and receives only from it.
    UdpOut(String),
    /// Connects to a TCP server.
    TcpOut(String),
    Serial {
        device: String,
        baud: u32,
    },
}

impl Address {
    fn parse(text: &str) -> Option<Self> {
        let (scheme, target) = text.split_once(':')?;
        // An IPv6 address or a device path may itself contain colons.
        let (host_or_device, port_or_baud) = target.rsplit_once(':')?;
        let port_or_baud: u32 = port_or_baud.parse().ok()?;
        if host_or_device.is_empty() || port_or_baud == 0 {
            return None;
        }
        let is_valid_endpoint = port_or_baud <= u32::from(u16::MAX) && !host_or_device.contains(['/', ' ']);
        match scheme.to_lowercase().as_str() {
            "udpin" if is_valid_endpoint => Some(Self::UdpIn(target.to_owned())),
            "udpout" if is_valid_endpoint => Some(Self::UdpOut(target.to_owned())),
            "tcpout" if is_valid_endpoint => Some(Self::TcpOut(target.to_owned())),
            "serial" => Some(Self::Serial { device: host_or_device.to_owned(), baud: port_or_baud }),
            _ => None,
        }
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text.trim()).ok_or_else(|| {
            anyhow!(
                "`{text}` is not a MAVLink address; use udpin:HOST:PORT, udpout:HOST:PORT, tcpout:HOST:PORT \
                 or serial:DEVICE:BAUD"
            )
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UdpIn(endpoint) => write!(formatter, "udpin:{endpoint}"),
            Self::UdpOut(endpoint) => write!(formatter, "udpout:{endpoint}"),
            Self::TcpOut(endpoint) => write!(formatter, "tcpout:{endpoint}"),
            Self::Serial { device, baud } => write!(formatter, "serial:{device}:{baud}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn valid_addresses_round_trip() {
        for text in ["udpin:0.0.0.0:14550", "udpout:[::1]:1", "tcpout:drone:5760", "serial:/dev/pci-0:1:921600"] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn invalid_addresses_are_rejected() {
        for text in ["", "udp:host:1", "udpin:14550", "udpin:h:70000", "udpin://h:1", "serial:/dev/ttyS0", "serial:x:0"]
        {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }
}
