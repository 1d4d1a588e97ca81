//! Review events: the append-only record of people's decisions.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::TowerId;

/// What a reviewer was shown. For a finding, it maps the id of each merged finding to its highest image revision, or
/// to 0 without an image. For a tower, it maps the id of each observation to its revision.
pub type EvidenceRevisions = BTreeMap<Uuid, u32>;

/// One person's change to one field. Its serialized form is stored in the database, and is part of the HTTP API.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReviewEvent {
    pub id: Uuid,
    #[serde(flatten)]
    pub subject: ReviewSubject,
    #[serde(flatten)]
    pub change: ReviewChange,
    /// Like `time`, it is for display only: `supersedes` orders the events, because clocks disagree.
    pub author: Option<String>,
    pub time: Option<Timestamp>,
    pub evidence: EvidenceRevisions,
    /// The events of the same field that the author knew as current.
    pub supersedes: Vec<Uuid>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReviewSubject {
    Finding(Uuid),
    Tower(TowerId),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "field", content = "value", rename_all = "snake_case")]
pub enum ReviewChange {
    /// `None` withdraws a confirmation or a rejection.
    Review(Option<ReviewStatus>),
    Note(String),
    Repaired(bool),
    /// Separates the finding, with those that were merged into it, from the defect that it was merged into.
    Detached(bool),
    /// The only field of a tower: a person has checked its images.
    Checked(bool),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ReviewField {
    Review,
    Note,
    Repaired,
    Detached,
    Checked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReviewStatus {
    Confirmed,
    Rejected,
}

impl ReviewChange {
    pub fn field(&self) -> ReviewField {
        match self {
            Self::Review(_) => ReviewField::Review,
            Self::Note(_) => ReviewField::Note,
            Self::Repaired(_) => ReviewField::Repaired,
            Self::Detached(_) => ReviewField::Detached,
            Self::Checked(_) => ReviewField::Checked,
        }
    }

    /// Whether the value is that of a field that nobody has set.
    pub fn is_default(&self) -> bool {
        match self {
            Self::Review(status) => status.is_none(),
            Self::Note(text) => text.is_empty(),
            Self::Repaired(is_set) | Self::Detached(is_set) | Self::Checked(is_set) => !is_set,
        }
    }
}
