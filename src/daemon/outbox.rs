//! Asynchronous access to the outboxes of the disk store and the in-memory fallback store, as one queue.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::watch;
use tokio::task::spawn_blocking;

use crate::pipeline::ActionExecutor;
use crate::pipeline::WriteResults;
use crate::store::{LazyStore, OutboxBatch, Store};
use crate::types::{BatchRequest, DeliveryResult, OutboxKey, StoreKind};

/// Each link creates its own handle, and so has its own database connection. Clones share that connection.
///
/// Errors of the disk store are ignored here, because the action executor reports them.
#[derive(Clone)]
pub struct OutboxHandle {
    /// Marked as changed after each write of the action executor, which may have queued an entry.
    pub write_notifications: watch::Receiver<WriteResults>,
    disk_store: Arc<Mutex<LazyStore>>,
    memory_store: Arc<Mutex<Store>>,
}

impl OutboxHandle {
    pub fn new(data_dir: &Path, executor: &ActionExecutor) -> Self {
        Self {
            write_notifications: executor.subscribe_write_health(),
            disk_store: Arc::new(Mutex::new(LazyStore::new(data_dir))),
            memory_store: executor.fallback_store.clone(),
        }
    }

    /// Returns the batch of the in-memory store followed by that of the disk store. `request.limit` applies to each.
    /// A store that cannot be read contributes nothing.
    pub async fn next_batch(&self, request: BatchRequest) -> OutboxBatch {
        let memory_store = self.memory_store.clone();
        let disk_store = self.disk_store.clone();
        run_blocking(move || {
            let mut batch = lock_store(&memory_store).next_batch(request).unwrap_or_default();
            let disk_batch =
                lock_store(&disk_store).get_or_open().and_then(|store| store.next_batch(request)).unwrap_or_default();
            batch.items.extend(disk_batch.items);
            batch.backlog += disk_batch.backlog;
            batch
        })
        .await
    }

    /// Passes each result to the store that its key belongs to.
    pub async fn report_results(&self, results: Vec<(OutboxKey, DeliveryResult)>) {
        if results.is_empty() {
            return;
        }
        let (memory_results, disk_results): (Vec<_>, Vec<_>) =
            results.into_iter().partition(|(key, _)| key.store == StoreKind::Memory);
        let memory_store = self.memory_store.clone();
        let disk_store = self.disk_store.clone();
        run_blocking(move || {
            lock_store(&memory_store).report_results(&memory_results);
            if let Ok(store) = lock_store(&disk_store).get_or_open() {
                store.report_results(&disk_results);
            }
        })
        .await;
    }
}

/// Runs `operation` on Tokio's blocking pool, so that a slow disk does not stall the event loop.
async fn run_blocking<T: Send + 'static>(operation: impl FnOnce() -> T + Send + 'static) -> T {
    spawn_blocking(operation).await.expect("a panic ends the process")
}

fn lock_store<T>(store: &Mutex<T>) -> MutexGuard<'_, T> {
    store.lock().expect("a panic ends the process")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::{DeliveryState, Finding, Link};

    #[tokio::test]
    async fn result_applies_only_to_the_store_of_its_key() {
        let data_dir = tempfile::tempdir().unwrap();
        let memory_store = Store::in_memory().unwrap();
        memory_store.save_and_enqueue_finding(&Finding::example()).unwrap();
        Store::create(data_dir.path()).unwrap().save_and_enqueue_finding(&Finding::example()).unwrap();
        let outbox = OutboxHandle {
            write_notifications: watch::Sender::new(WriteResults { are_records_ok: true, are_images_ok: true })
                .subscribe(),
            disk_store: Arc::new(Mutex::new(LazyStore::new(data_dir.path()))),
            memory_store: Arc::new(Mutex::new(memory_store)),
        };
        let request = BatchRequest { link: Link::Radio, max_state: DeliveryState::Pending, limit: 8 };
        let items = outbox.next_batch(request).await.items;
        let memory_key = items[0].key;
        let disk_key = items[1].key;
        assert_eq!(memory_key, OutboxKey { store: StoreKind::Memory, ..disk_key });
        assert!(!memory_key.is_same_entry(disk_key));

        outbox.report_results(vec![(memory_key, DeliveryResult::Delivered)]).await;
        let batch = outbox.next_batch(request).await;
        assert_eq!(batch.backlog, 1);
        assert_eq!(batch.items[0].key, disk_key);
    }
}
