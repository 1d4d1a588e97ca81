//! The gRPC service `Ground` of `proto/ground.proto`.
//!
//! A drone streams `Parcel` messages. Each is acknowledged with one `Receipt`, in order, after it is stored.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};
use tracing::error;

use super::AppState;
use crate::link::codec::wire::ground_server::{Ground, GroundServer};
use crate::link::codec::wire::{Parcel, Receipt};
use crate::link::codec::{MAX_MESSAGE_BYTES, decode_message};
use crate::types::{Link, ProtocolVersion};

pub const DELIVER_PATH: &str = "/pylonwatch.v1.Ground/Deliver";
/// Up to this many messages that arrive within `BATCH_TIMEOUT` are stored in one commit.
const MAX_BATCH_SIZE: usize = 32;
const BATCH_TIMEOUT: Duration = Duration::from_millis(5);

/// An item of the response stream. An error ends the stream.
type AckResult = Result<Receipt, Status>;

pub fn build_router(state: Arc<AppState>) -> Router<Arc<AppState>> {
    let service = GroundServer::new(GroundService { state }).max_decoding_message_size(MAX_MESSAGE_BYTES);
    Router::new().route_service(DELIVER_PATH, service)
}

struct GroundService {
    state: Arc<AppState>,
}

#[tonic::async_trait]
impl Ground for GroundService {
    type DeliverStream = ReceiverStream<AckResult>;

    async fn deliver(&self, request: Request<Streaming<Parcel>>) -> Result<Response<Self::DeliverStream>, Status> {
        let (ack_sender, ack_receiver) = mpsc::channel(MAX_BATCH_SIZE);
        tokio::spawn(process_stream(self.state.clone(), request.into_inner(), ack_sender));
        Ok(Response::new(ReceiverStream::new(ack_receiver)))
    }
}

/// Runs until `request_stream` ends, the client disconnects or an error has been sent.
async fn process_stream(state: Arc<AppState>, request_stream: Streaming<Parcel>, ack_sender: mpsc::Sender<AckResult>) {
    let mut batches = pin!(request_stream.chunks_timeout(MAX_BATCH_SIZE, BATCH_TIMEOUT));
    while let Some(batch) = batches.next().await {
        for ack in process_batch(&state, batch).await {
            let is_error = ack.is_err();
            let is_disconnected = ack_sender.send(ack).await.is_err();
            if is_error || is_disconnected {
                return;
            }
        }
    }
}

/// Stores the valid messages, and returns one acknowledgement for each item of `batch`. That of an invalid message
/// has the decoding error in `refusal`. If the store fails, returns a single error and acknowledges nothing.
async fn process_batch(state: &Arc<AppState>, batch: Vec<Result<Parcel, Status>>) -> Vec<AckResult> {
    let mut messages = Vec::new();
    let mut acks = Vec::new();
    for stream_item in batch {
        match stream_item.map(decode_message) {
            Ok(Ok(message)) => {
                messages.push(message);
                acks.push(Ok(build_receipt(String::new())));
            }
            Ok(Err(decode_error)) => acks.push(Ok(build_receipt(format!("{decode_error:#}")))),
            Err(stream_error) => acks.push(Err(stream_error)),
        }
    }
    match state.ingest_messages(Link::Network, messages).await {
        Ok(()) => acks,
        Err(error) => {
            error!("{error:#}");
            vec![Err(Status::unavailable("the ground station cannot save; check its disk"))]
        }
    }
}

fn build_receipt(refusal: String) -> Receipt {
    Receipt { refusal, protocol_version: ProtocolVersion::CURRENT.0 }
}
