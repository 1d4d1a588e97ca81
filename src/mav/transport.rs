//! Presents UDP, TCP and serial connections as byte streams, so that one MAVLink parser reads all of them.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpStream, UdpSocket, lookup_host};
use tokio::time::timeout;
use tokio_serial::SerialPortBuilderExt;

use super::Address;

const TCP_CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// A bidirectional byte stream.
pub trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

/// Returns once there is a peer to send to. For `udpin`, that is when the first datagram arrives.
pub async fn connect(address: &Address) -> io::Result<Box<dyn Transport>> {
    match address {
        Address::UdpIn(endpoint) => {
            let socket = UdpSocket::bind(endpoint).await?;
            let peers = vec![socket.peek_sender().await?];
            Ok(Box::new(UdpTransport { socket, peers }))
        }
        Address::UdpOut(endpoint) => {
            // Prefers IPv4 regardless of the resolver's order, because autopilots and routers seldom listen on IPv6.
            let peer = lookup_host(endpoint).await?.min_by_key(SocketAddr::is_ipv6).ok_or(io::ErrorKind::NotFound)?;
            let socket = UdpSocket::bind(if peer.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }).await?;
            // A connected socket receives only from `peer`.
            socket.connect(peer).await?;
            Ok(Box::new(UdpTransport { socket, peers: vec![peer] }))
        }
        Address::TcpOut(endpoint) => {
            let stream = timeout(TCP_CONNECT_TIMEOUT, TcpStream::connect(endpoint)).await??;
            stream.set_nodelay(true)?;
            Ok(Box::new(stream))
        }
        Address::Serial { device, baud } => Ok(Box::new(tokio_serial::new(device, *baud).open_native_async()?)),
    }
}

struct UdpTransport {
    socket: UdpSocket,
    /// Ordered by when they last sent a datagram, most recent last. Every frame is sent to all of them.
    peers: Vec<SocketAddr>,
}

impl UdpTransport {
    const MAX_PEERS: usize = 8;

    /// Moves or appends `peer` to the end of `peers`, and evicts the least recent peer if the list is full.
    fn register_peer(&mut self, peer: SocketAddr) {
        self.peers.retain(|existing_peer| *existing_peer != peer);
        if self.peers.len() == Self::MAX_PEERS {
            self.peers.remove(0);
        }
        self.peers.push(peer);
    }
}

impl AsyncRead for UdpTransport {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        // Skips empty datagrams, because a read of zero bytes means the end of the stream.
        while buffer.filled().is_empty() {
            match ready!(self.socket.poll_recv_from(context, buffer)) {
                Ok(peer) => self.register_peer(peer),
                // An earlier datagram was sent to a port on which the peer is not listening.
                Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {}
                Err(error) => return Poll::Ready(Err(error)),
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for UdpTransport {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, frame: &[u8]) -> Poll<io::Result<usize>> {
        ready!(self.socket.poll_send_ready(context))?;
        for peer in &self.peers {
            let mut result = self.socket.try_send_to(frame, *peer);
            // Retries once: a send can fail with the `ConnectionRefused` of an earlier datagram, and not transmit.
            if result.is_err() {
                result = self.socket.try_send_to(frame, *peer);
            }
            if let Err(error) = result {
                tracing::debug!("cannot send to {peer}: {error}");
            }
        }
        Poll::Ready(Ok(frame.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
