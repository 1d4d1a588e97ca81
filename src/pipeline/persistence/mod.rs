//! Executes the inspection engine's actions on four background threads: commit, alert, evidence and tower monitor.

mod alert_worker;
mod commit_worker;
mod evidence_worker;
mod executor;
mod record_queue;
mod stored_records;
mod tower_monitor;
mod write_health;

pub use executor::ActionExecutor;
pub use write_health::WriteResults;
