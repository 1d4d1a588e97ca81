//! A thread pool that processes jobs in parallel and yields their results in job order.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use crossbeam_channel::{Receiver, Select, Sender, bounded};

/// The receiver of a one-shot channel for the result of one job.
type ResultSlot<T> = Receiver<T>;

/// A blocking iterator over the results.
pub struct OrderedPool<T> {
    /// One slot for each started job, in job order.
    result_slots: Receiver<ResultSlot<T>>,
    /// The next result's slot, if [`Self::wait_ready`] has already taken it from `result_slots`.
    next_slot: Option<ResultSlot<T>>,
}

impl<T: Send + 'static> OrderedPool<T> {
    /// Spawns one thread for each of `worker_states`. Up to `prefetch_count` jobs start before their results are
    /// requested. The threads exit when `jobs` ends or the pool is dropped.
    pub fn spawn<Job: 'static, State: Send + 'static>(
        thread_name: &str,
        prefetch_count: usize,
        jobs: impl Iterator<Item = Job> + Send + 'static,
        worker_states: Vec<State>,
        process_job: fn(&mut State, Job) -> T,
    ) -> Result<Self> {
        let (slot_sender, result_slots) = bounded(prefetch_count);
        let jobs = Arc::new(Mutex::new(jobs.fuse()));
        for mut state in worker_states {
            let jobs = jobs.clone();
            let slot_sender = slot_sender.clone();
            thread::Builder::new().name(thread_name.into()).spawn(move || {
                while let Some((job, result_sender)) = claim_next_job(&jobs, &slot_sender) {
                    result_sender.send(process_job(&mut state, job)).ok();
                }
            })?;
        }
        Ok(Self { result_slots, next_slot: None })
    }

    /// Returns whether the next result, or the end of the results, is available within `timeout`.
    pub fn wait_ready(&mut self, timeout: Duration) -> bool {
        self.next_slot = self.take_next_slot();
        let Some(slot) = &self.next_slot else { return true };
        let mut select = Select::new();
        select.recv(slot);
        select.ready_timeout(timeout).is_ok()
    }
}

impl<T> OrderedPool<T> {
    /// Returns `None` once all workers have exited and all slots have been taken.
    fn take_next_slot(&mut self) -> Option<ResultSlot<T>> {
        self.next_slot.take().or_else(|| self.result_slots.recv().ok())
    }
}

impl<T> Iterator for OrderedPool<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.take_next_slot()?.recv().ok()
    }
}

/// Queues a result slot, and returns the next job with the slot's sender. Returns `None` if the pool has been dropped
/// or `jobs` has ended.
fn claim_next_job<Jobs: Iterator, T>(
    jobs: &Mutex<Jobs>,
    slot_sender: &Sender<ResultSlot<T>>,
) -> Option<(Jobs::Item, Sender<T>)> {
    // One lock covers both steps, which keeps the slots in job order.
    let mut jobs = jobs.lock().expect("a panic ends the process");
    let (result_sender, slot) = bounded(1);
    // Queuing the slot can block, so it comes first: a live frame is then as recent as possible when its job starts.
    slot_sender.send(slot).ok()?;
    let job = jobs.next()?;
    Some((job, result_sender))
}
