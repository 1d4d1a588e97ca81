//! The second pipeline stage: worker threads that run the tiled pass (sliced inference) on the requested tiles.

use std::sync::Arc;

use anyhow::Result;
use crossbeam_channel::{Sender, bounded};

use super::ordered_pool::OrderedPool;
use crate::detect::{Model, ThresholdLevel};
use crate::types::{Detection, Image, Tile};

struct TileRequest {
    image: Arc<Image>,
    tiles: Vec<Tile>,
}

pub struct TileStage {
    request_sender: Sender<TileRequest>,
    results: OrderedPool<Result<Vec<Detection>>>,
}

impl TileStage {
    /// Spawns one thread for each of the model's detectors. Up to `max_in_flight` requests can be submitted before
    /// their results are received.
    pub fn spawn(model: &Model, max_in_flight: usize) -> Result<Self> {
        let (request_sender, request_receiver) = bounded::<TileRequest>(max_in_flight);
        let results = OrderedPool::spawn(
            "tiled pass",
            max_in_flight,
            request_receiver.into_iter(),
            model.detectors.clone(),
            |detector, request| detector.detect_tiles(&request.image, request.tiles, ThresholdLevel::Low),
        )?;
        Ok(Self { request_sender, results })
    }

    pub fn submit_tiles(&self, image: Arc<Image>, tiles: Vec<Tile>) {
        self.request_sender.send(TileRequest { image, tiles }).expect("the workers run until the sender is dropped");
    }

    /// Waits for the detections of the oldest request whose result has not been received.
    pub fn receive_detections(&mut self) -> Result<Vec<Detection>> {
        self.results.next().unwrap_or_else(|| Ok(Vec::new()))
    }
}
