//! Persistent storage of findings, observations, evidence images and reviews: an SQLite database and a directory of
//! JPEG files. The drone and the ground station use the same format.

mod change_feed;
mod database;
mod disk_space;
mod evidence;
mod geotag;
mod import;
mod ingest;
mod lazy_store;
mod migration;
mod outbox;
mod records;
mod retention;
mod reviews;
mod schema;
#[cfg(test)]
mod tests;

pub use change_feed::ChangeCursor;
pub use database::Store;
pub use disk_space::DiskSpace;
pub use import::ImportCounts;
pub use lazy_store::LazyStore;
pub use outbox::OutboxBatch;
