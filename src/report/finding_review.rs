//! Derives the status of a defect from its review events and its present evidence.

use serde::Serialize;

use super::review_heads::{find_heads, has_conflict, select_set_heads, select_standing_heads, was_shown};
use crate::types::{EvidenceRevisions, Finding, ReviewChange, ReviewEvent, ReviewField, ReviewStatus};

const FIELDS: [ReviewField; 3] = [ReviewField::Review, ReviewField::Note, ReviewField::Repaired];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingStatus {
    Open,
    Rejected,
    Repaired,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FindingReview {
    pub status: FindingStatus,
    /// `None` if the defect is unreviewed, or has a conflict in this field, or `has_unreviewed_evidence`.
    pub review_status: Option<ReviewStatus>,
    /// Each distinct current text once, oldest first, on lines of their own.
    pub note: String,
    /// The fields whose heads disagree. The defect is open until a person settles them.
    pub conflicts: Vec<ReviewField>,
    /// Whether it was rejected, and has evidence that the person who rejected it did not see.
    pub has_unreviewed_evidence: bool,
    /// Whether it was marked as repaired, and has been seen again since.
    pub is_reopened: bool,
    /// The current events of the review, the note and the repair, oldest first.
    pub heads: Vec<ReviewEvent>,
}

impl FindingReview {
    /// `events` are those of all `members`, and `evidence` is their present evidence.
    pub(super) fn new<'a>(
        events: impl Iterator<Item = &'a ReviewEvent>,
        members: &[&Finding],
        evidence: &EvidenceRevisions,
    ) -> Self {
        let heads = find_heads(events.filter(|event| FIELDS.contains(&event.change.field())));
        let conflicts: Vec<_> = FIELDS.into_iter().filter(|&field| has_conflict(&heads, field)).collect();

        let verdicts = select_standing_heads(&heads, ReviewField::Review);
        let verdict = verdicts.iter().find_map(|event| match event.change {
            ReviewChange::Review(status) => status,
            _ => None,
        });
        let has_unreviewed_evidence = verdict == Some(ReviewStatus::Rejected)
            && !evidence.iter().all(|(&id, &revision)| was_shown(&verdicts, id, revision));
        let review_status = verdict.filter(|_| !has_unreviewed_evidence);

        let repairs = select_standing_heads(&heads, ReviewField::Repaired);
        let is_reopened = !repairs.is_empty() && was_seen_after_repair(&repairs, members);
        let status = if !conflicts.is_empty() {
            FindingStatus::Open
        } else if review_status == Some(ReviewStatus::Rejected) {
            FindingStatus::Rejected
        } else if !repairs.is_empty() && !is_reopened {
            FindingStatus::Repaired
        } else {
            FindingStatus::Open
        };
        Self {
            status,
            review_status,
            note: join_notes(&heads),
            conflicts,
            has_unreviewed_evidence,
            is_reopened,
            heads: heads.into_iter().cloned().collect(),
        }
    }
}

/// Whether a member that the authors of `repairs` did not see may be later than those that they saw. An event's own
/// time is no bound, because a repair may be recorded long after it was made.
fn was_seen_after_repair(repairs: &[&ReviewEvent], members: &[&Finding]) -> bool {
    let (shown, unshown): (Vec<&Finding>, Vec<&Finding>) =
        members.iter().partition(|member| was_shown(repairs, member.id, 0));
    let latest_shown_key = shown.iter().filter_map(|member| member.compute_sort_key()).max();
    unshown.iter().any(|member| {
        let has_no_time = member.get_capture_time().is_none();
        has_no_time || member.compute_sort_key() > latest_shown_key
    })
}

fn join_notes(heads: &[&ReviewEvent]) -> String {
    let mut texts = Vec::new();
    for event in select_set_heads(heads, ReviewField::Note) {
        if let ReviewChange::Note(text) = &event.change
            && !texts.contains(&text.as_str())
        {
            texts.push(text.as_str());
        }
    }
    texts.join("\n")
}
