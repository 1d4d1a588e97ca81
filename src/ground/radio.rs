//! The task that receives the drones' messages over the MAVLink radio link, stores them and acknowledges them (ARQ).

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{MissedTickBehavior, interval};
use tracing::{error, info, warn};

use super::AppState;
use super::fleet::RadioStatus;
use crate::config::Config;
use crate::link::{ArqReceiver, ReceivedMessage};
use crate::mav::{Address, Connection, Identity, RateLimiter, ReceivedFrame, Signer};
use crate::types::Link;

/// The longest interval between attempts to send a pending frame.
const TICK_INTERVAL: Duration = Duration::from_millis(20);

/// The handle of the task. Dropping it also stops the task.
pub struct MavlinkTask {
    stop_sender: oneshot::Sender<()>,
    join_handle: JoinHandle<()>,
}

impl MavlinkTask {
    pub async fn spawn(state: Arc<AppState>, address: Address, config: &Config) -> Result<Self> {
        let key_file = config.mavlink.key_file.as_deref();
        let signer = key_file.map(|key_file| Signer::open(key_file, &state.data_dir)).transpose()?;
        let arq_receiver = ArqReceiver::new(RateLimiter::new(config.mavlink.bytes_per_second, signer.is_some()));
        let is_udp_listener = matches!(address, Address::UdpIn(_));
        let (connection, frame_receiver) = Connection::open(address.clone(), signer).await?;
        info!("waiting for reports on {address}");
        state.lock_fleet().radio_state = Some(RadioStatus { address: address.to_string(), is_open: is_udp_listener });

        let (stop_sender, stop_receiver) = oneshot::channel();
        let receiver = RadioReceiver { state, connection, arq_receiver, is_udp_listener };
        let join_handle = tokio::spawn(receiver.run(frame_receiver, stop_receiver));
        Ok(Self { stop_sender, join_handle })
    }

    /// Returns after the task has processed the frames that were already received.
    pub async fn stop(self) -> Result<()> {
        drop(self.stop_sender);
        self.join_handle.await?;
        Ok(())
    }
}

struct RadioReceiver {
    state: Arc<AppState>,
    connection: Connection,
    arq_receiver: ArqReceiver,
    /// A UDP listener has no peer until the first frame arrives. That is not a fault, so it is always shown as open.
    is_udp_listener: bool,
}

impl RadioReceiver {
    async fn run(
        mut self,
        mut frame_receiver: mpsc::Receiver<ReceivedFrame>,
        mut stop_receiver: oneshot::Receiver<()>,
    ) {
        let mut ticker = interval(TICK_INTERVAL);
        ticker.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            // Received frames take priority over the stop signal, so that they are stored before shutdown.
            tokio::select! {
                biased;
                Some(frame) = frame_receiver.recv() => self.handle_frame(&frame).await,
                _ = &mut stop_receiver => return,
                _ = ticker.tick() => self.update_radio_state(),
            }
            self.connection.try_send_with(Identity::GROUND, || self.arq_receiver.next_message(self.state.clock.now()));
        }
    }

    async fn handle_frame(&mut self, frame: &ReceivedFrame) {
        self.state.lock_fleet().handle_mavlink(self.state.clock.now(), frame);
        if let Some(reassembled) = self.arq_receiver.handle_message(self.state.clock.now(), frame) {
            self.store_and_ack(reassembled).await;
        }
    }

    /// Acknowledges a message only after it is stored. Otherwise the drone keeps it queued.
    async fn store_and_ack(&mut self, ReceivedMessage { system_id, id, message }: ReceivedMessage) {
        match message {
            Ok(message) => match self.state.ingest_messages(Link::Radio, vec![message]).await {
                Ok(()) => self.arq_receiver.mark_stored(system_id, id),
                Err(error) => error!("{error:#}"),
            },
            Err(error) => warn!("rejected an invalid message from drone {system_id}: {error:#}"),
        }
    }

    fn update_radio_state(&self) {
        if let Some(radio_state) = &mut self.state.lock_fleet().radio_state {
            radio_state.is_open = self.is_udp_listener || self.connection.is_open();
        }
    }
}
