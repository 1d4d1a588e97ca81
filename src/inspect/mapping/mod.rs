//! Submaps of string landmarks, and their registration with each other.

pub mod association;
pub mod box_history;
pub mod landmarks;
pub mod photo_strings;
pub mod registration;
pub mod submap_builder;
pub mod tracklets;
