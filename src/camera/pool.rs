//! A bounded pool of reusable frame buffers.

use std::sync::{Arc, Condvar, Mutex};

#[derive(Default)]
pub struct BufferPool {
    state: Mutex<PoolState>,
    buffer_released: Condvar,
}

#[derive(Default)]
struct PoolState {
    free_buffers: Vec<Vec<u8>>,
    in_use_count: usize,
}

impl BufferPool {
    /// The most buffers in use at once. The downstream queues hold fewer frames, so acquiring one seldom blocks.
    const CAPACITY: usize = 24;

    /// Returns a copy of `source`, zero-padded to `min_length` bytes. Blocks while all buffers are in use.
    pub(super) fn acquire_copy(self: &Arc<Self>, source: &[u8], min_length: usize) -> PooledBuffer {
        let state = self.state.lock().expect("a panic ends the process");
        let mut state = self
            .buffer_released
            .wait_while(state, |state| state.in_use_count == Self::CAPACITY)
            .expect("a panic ends the process");
        state.in_use_count += 1;
        let mut bytes = state.free_buffers.pop().unwrap_or_default();
        drop(state);
        bytes.clear();
        bytes.extend_from_slice(source);
        bytes.resize(min_length.max(source.len()), 0);
        PooledBuffer { bytes, pool: self.clone() }
    }

    #[cfg(test)]
    pub(super) fn free_buffer_count(&self) -> usize {
        self.state.lock().unwrap().free_buffers.len()
    }
}

/// A buffer that returns to its pool when dropped.
pub(super) struct PooledBuffer {
    pub bytes: Vec<u8>,
    pool: Arc<BufferPool>,
}

impl AsRef<[u8]> for PooledBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for PooledBuffer {
    fn drop(&mut self) {
        let mut state = self.pool.state.lock().expect("a panic ends the process");
        state.in_use_count -= 1;
        state.free_buffers.push(std::mem::take(&mut self.bytes));
        self.pool.buffer_released.notify_one();
    }
}
