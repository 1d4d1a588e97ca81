//! The user's inputs to a report, which are applied to the stored records when they are read.

use crate::config::Config;
use crate::types::Tower;

#[derive(Clone, Default)]
pub struct ReportOptions {
    /// The tower list. The report also has the towers that only stored records mention.
    pub towers: Vec<Tower>,
    /// The string count of a tower for which no list gives one.
    pub strings_per_tower: Option<u32>,
    /// Limits the findings and the coverage to those of this inspection.
    pub inspection: Option<String>,
}

impl ReportOptions {
    pub fn new(config: &Config, towers: Vec<Tower>) -> Self {
        Self { towers, strings_per_tower: config.line.strings_per_tower, inspection: None }
    }
}
