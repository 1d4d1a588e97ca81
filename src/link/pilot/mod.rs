//! What the pilot sees in the ground control station: status texts, map markers and the defect count. No I/O.

pub mod defect_count;
pub mod health;
pub mod map_markers;
pub mod status_text;
pub mod status_text_queue;
