//! Measures how well the strings of each tower were observed.

mod maximum_clique;
pub mod string_count;
pub mod string_coverage;
mod tower_proximity;
pub mod tower_visits;
pub mod view_sectors;
