//! One defect as it is presented: its best position and view, its review and its history.

use serde::Serialize;
use uuid::Uuid;

use super::defect_graph::DefectGraph;
use super::{FindingReview, FindingStatus};
use crate::types::{
    EvidenceImage, EvidenceKind, EvidenceRevisions, Finding, LocalizationMethod, ReviewChange, ReviewEvent,
    ReviewSubject, TowerId,
};

#[derive(Clone, Debug, PartialEq)]
pub struct FindingSummary {
    /// The members combined by [`combine_members`], with the tower that it is assigned to now.
    pub finding: Finding,
    pub tower_id: Option<TowerId>,
    pub line: Option<String>,
    pub review: FindingReview,
    pub recurrence: Recurrence,
    /// The inspections that saw it, oldest first.
    pub inspections: Vec<String>,
    /// The first one gives the defect its id.
    pub members: Vec<DefectMember>,
    /// The events that have separated a member from another defect. Superseding them merges the two again.
    pub detach_events: Vec<ReviewEvent>,
    /// What a review of this summary has been shown.
    pub evidence: EvidenceRevisions,
    /// In the order of [`EvidenceKind::ALL`].
    pub(super) best_images: [Option<EvidenceImage>; 3],
}

/// One of the findings of a defect.
#[derive(Clone, Debug, PartialEq)]
pub struct DefectMember {
    pub finding: Finding,
    /// Every revision and kind whose file has not been pruned, oldest first.
    pub images: Vec<EvidenceImage>,
}

/// How the latest inspection of a defect's tower relates to the defect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Recurrence {
    New,
    SeenAgain,
    /// The defect stays open: the model may have missed it.
    NotSeenAgain,
}

impl FindingSummary {
    pub fn evidence_image(&self, kind: EvidenceKind) -> Option<&EvidenceImage> {
        self.best_images[kind as usize].as_ref()
    }

    pub fn is_open(&self) -> bool {
        self.review.status == FindingStatus::Open
    }

    pub fn is_rejected(&self) -> bool {
        self.review.status == FindingStatus::Rejected
    }

    /// An event by a person who has seen this summary.
    pub fn create_event(&self, change: ReviewChange, id: Uuid) -> ReviewEvent {
        let heads = self.review.heads.iter().chain(&self.detach_events);
        ReviewEvent {
            id,
            subject: ReviewSubject::Finding(self.finding.id),
            supersedes: heads.filter(|head| head.change.field() == change.field()).map(|head| head.id).collect(),
            change,
            author: None,
            time: None,
            evidence: self.evidence.clone(),
        }
    }
}

impl Recurrence {
    pub fn description(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::SeenAgain => "seen again",
            Self::NotSeenAgain => "not seen again",
        }
    }
}

/// Each inspection that saw one of `members`, after the sort key of its latest sighting. Oldest first.
pub(super) fn list_inspections(members: &[&Finding]) -> Vec<(Option<i64>, String)> {
    let mut inspections: Vec<_> =
        members.iter().map(|member| (member.compute_sort_key(), member.get_inspection_name())).collect();
    inspections.sort_by(|(a_key, a_name), (b_key, b_name)| a_name.cmp(b_name).then(b_key.cmp(a_key)));
    inspections.dedup_by(|(_, a_name), (_, b_name)| a_name == b_name);
    inspections.sort();
    inspections
}

/// A finding with the identity of the first of `members`, their most precise position, and their best view in
/// `inspection` or else in the latest inspection. `evidence_source_id` is the member that has that view's images.
pub(super) fn combine_members(members: &[&Finding], graph: &DefectGraph, inspection: Option<&str>) -> Finding {
    let inspections = list_inspections(members);
    let rank_view = |member: &Finding| {
        let name = member.get_inspection_name();
        let has_images = graph.iter_available_images(member.id).next().is_some();
        let inspection_index = inspections.iter().position(|(_, other)| *other == name);
        (has_images, inspection == Some(&name), inspection_index, member.view_quality)
    };
    let view =
        members[1..].iter().fold(members[0], |best, &next| if rank_view(next) > rank_view(best) { next } else { best });
    // A camera position is valid only with its own frame's line of sight.
    let located_members = members.iter().filter_map(|&member| {
        let position = member.position.filter(|position| position.method != LocalizationMethod::Camera)?;
        Some((position.error_m, member))
    });
    let located = located_members.min_by(|(a_m, _), (b_m, _)| a_m.total_cmp(b_m)).map(|(_, member)| member);
    let located = located.or([&view].into_iter().chain(members).copied().find(|member| member.position.is_some()));
    let located = located.unwrap_or(view);

    let Finding { id, revision, number, drone, score, .. } = *members[0];
    let is_member_with_images =
        |id: &Uuid| members.iter().any(|member| member.id == *id) && graph.iter_available_images(*id).next().is_some();
    Finding {
        id,
        revision,
        number,
        drone,
        score,
        position: located.position,
        tower: located.tower.clone(),
        tower_position: located.tower_position,
        captured_at: view.get_capture_time(),
        inspection: inspections.last().map(|(_, name)| name.clone()),
        merged_into: None,
        possible_duplicates: graph.collect_possible_duplicates(members).into_iter().collect(),
        evidence_source_id: view.evidence_ids().find(is_member_with_images),
        ..view.clone()
    }
}
