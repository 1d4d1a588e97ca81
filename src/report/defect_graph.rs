//! Groups findings into defects: the connected components of the merges and links that no person has detached.

use std::collections::{BTreeSet, HashMap, HashSet};

use uuid::Uuid;

use super::defect_links::{DefectLinks, LinkInputs};
use super::finding_review::FindingReview;
use super::relation::Relation;
use super::review_heads::{find_heads, select_set_heads};
use crate::types::{
    EvidenceImage, EvidenceRevisions, Finding, MAX_MERGE_DEPTH, ObservationRecord, ReviewEvent, ReviewField, find_root,
};

/// A defect's id is that of its first member.
#[derive(Default)]
pub struct DefectGraph {
    findings: HashMap<Uuid, Finding>,
    /// Each image with whether its file is available, ordered by revision and kind.
    images_by_finding: HashMap<Uuid, Vec<(EvidenceImage, bool)>>,
    /// Only the heads. An event that was superseded through a merge stays so when the merge is undone.
    heads_by_finding: HashMap<Uuid, Vec<ReviewEvent>>,
    finding_id_by_event: HashMap<Uuid, Uuid>,
    superseded_keys: HashSet<(ReviewField, Uuid)>,
    /// Each finding's `merged_into`.
    merge_targets: Relation<Uuid, Uuid>,
    /// Each finding's `possible_duplicates`.
    possible_duplicates: Relation<Uuid, Uuid>,
    links: DefectLinks,
    defect_id_by_finding: HashMap<Uuid, Uuid>,
    member_ids_by_defect: HashMap<Uuid, Vec<Uuid>>,
}

impl DefectGraph {
    /// Returns the ids that the replaced record had as possible duplicates.
    pub fn insert_finding(&mut self, finding: Finding) -> Vec<Uuid> {
        self.merge_targets.replace_targets(finding.id, finding.merged_into.into_iter().collect());
        let previous_ids = self.possible_duplicates.replace_targets(finding.id, finding.possible_duplicates.clone());
        self.findings.insert(finding.id, finding);
        previous_ids
    }

    pub fn insert_image(&mut self, image: EvidenceImage, is_available: bool) {
        let images = self.images_by_finding.entry(image.finding_id).or_default();
        let get_key = |image: &EvidenceImage| (image.revision, image.kind as u8);
        match images.binary_search_by_key(&get_key(&image), |(stored, _)| get_key(stored)) {
            Ok(index) => images[index] = (image, is_available),
            Err(index) => images.insert(index, (image, is_available)),
        }
    }

    /// Returns the findings whose events it has superseded.
    pub fn insert_event(&mut self, finding_id: Uuid, event: ReviewEvent) -> Vec<Uuid> {
        let field = event.change.field();
        self.superseded_keys.extend(event.supersedes.iter().map(|&id| (field, id)));
        let affected_ids: Vec<_> =
            event.supersedes.iter().filter_map(|id| self.finding_id_by_event.get(id)).copied().collect();
        if self.finding_id_by_event.insert(event.id, finding_id).is_none() {
            self.heads_by_finding.entry(finding_id).or_default().push(event);
        }
        for &id in affected_ids.iter().chain([&finding_id]) {
            let heads = self.heads_by_finding.entry(id).or_default();
            heads.retain(|head| !self.superseded_keys.contains(&(head.change.field(), head.id)));
        }
        affected_ids
    }

    /// Call it before [`Self::regroup`] with the findings whose record or observations have changed.
    pub fn update_links(
        &mut self,
        changed_ids: &BTreeSet<Uuid>,
        observations: &HashMap<Uuid, ObservationRecord>,
        observed_findings: &Relation<Uuid, Uuid>,
    ) {
        self.links.update(changed_ids, &LinkInputs { findings: &self.findings, observations, observed_findings });
    }

    /// Recomputes the defects of the findings `changed_ids`, and returns their previous and their present ids.
    pub fn regroup(&mut self, changed_ids: BTreeSet<Uuid>) -> BTreeSet<Uuid> {
        let mut affected_defect_ids = BTreeSet::new();
        let mut regrouped_ids = BTreeSet::new();
        let mut pending_ids: Vec<_> = changed_ids.into_iter().filter(|id| self.findings.contains_key(id)).collect();
        while let Some(start_id) = pending_ids.pop() {
            if regrouped_ids.contains(&start_id) {
                continue;
            }
            let member_ids = self.collect_component(start_id);
            for member_id in &member_ids {
                let Some(previous_id) = self.defect_id_by_finding.remove(member_id) else { continue };
                // A defect that has split leaves its other members to be regrouped.
                for previous_member_id in self.member_ids_by_defect.remove(&previous_id).unwrap_or_default() {
                    self.defect_id_by_finding.remove(&previous_member_id);
                    pending_ids.push(previous_member_id);
                }
                affected_defect_ids.insert(previous_id);
            }
            let defect_id = member_ids[0];
            regrouped_ids.extend(member_ids.iter().copied());
            self.defect_id_by_finding.extend(member_ids.iter().map(|&id| (id, defect_id)));
            self.member_ids_by_defect.insert(defect_id, member_ids);
            affected_defect_ids.insert(defect_id);
        }
        affected_defect_ids
    }

    pub fn get_defect_id(&self, finding_id: Uuid) -> Option<Uuid> {
        self.defect_id_by_finding.get(&finding_id).copied()
    }

    pub fn iter_defect_ids(&self) -> impl Iterator<Item = Uuid> {
        self.member_ids_by_defect.keys().copied()
    }

    /// Empty unless `defect_id` is the id of a defect.
    pub fn get_members(&self, defect_id: Uuid) -> Vec<&Finding> {
        self.member_ids_by_defect.get(&defect_id).into_iter().flatten().map(|id| &self.findings[id]).collect()
    }

    /// Ordered by revision.
    pub fn iter_available_images(&self, finding_id: Uuid) -> impl DoubleEndedIterator<Item = &EvidenceImage> {
        let images = self.images_by_finding.get(&finding_id).into_iter().flatten();
        images.filter_map(|(image, is_available)| is_available.then_some(image))
    }

    pub fn collect_evidence(&self, members: &[&Finding]) -> EvidenceRevisions {
        let get_revision = |id| self.images_by_finding.get(id)?.last().map(|(image, _)| image.revision);
        // A finding can name the one that has its best images before that one has arrived.
        let missing_ids = members
            .iter()
            .filter_map(|member| member.evidence_source_id)
            .filter(|source_id| !self.findings.contains_key(source_id));
        let member_revisions = members.iter().map(|member| (member.id, get_revision(&member.id).unwrap_or(0)));
        member_revisions.chain(missing_ids.map(|id| (id, 0))).collect()
    }

    pub fn compute_review(&self, members: &[&Finding]) -> FindingReview {
        let events = members.iter().flat_map(|member| self.iter_heads(member.id));
        FindingReview::new(events, members, &self.collect_evidence(members))
    }

    /// The current events that detach `finding_id`. They prevail in a conflict, since a wrong merge hides a defect.
    pub fn find_detach_events(&self, finding_id: Uuid) -> Vec<&ReviewEvent> {
        let events = self.iter_heads(finding_id).filter(|event| event.change.field() == ReviewField::Detached);
        select_set_heads(&find_heads(events), ReviewField::Detached)
    }

    /// The other defects that name one of `members` as a possible duplicate, or that one of them names.
    pub fn collect_possible_duplicates(&self, members: &[&Finding]) -> BTreeSet<Uuid> {
        let mut defect_ids = BTreeSet::new();
        for member in members {
            let ids =
                member.possible_duplicates.iter().copied().chain(self.possible_duplicates.iter_sources(member.id));
            defect_ids.extend(ids.map(|id| self.get_defect_id(id).unwrap_or(id)));
        }
        defect_ids.retain(|&id| members.iter().all(|member| member.id != id));
        defect_ids
    }

    fn iter_heads(&self, finding_id: Uuid) -> impl Iterator<Item = &ReviewEvent> {
        self.heads_by_finding.get(&finding_id).into_iter().flatten()
    }

    /// The unmerged members come first, and within each of the two parts the oldest.
    fn collect_component(&self, start_id: Uuid) -> Vec<Uuid> {
        let mut member_ids = BTreeSet::from([start_id]);
        let mut pending_ids = vec![start_id];
        while let Some(id) = pending_ids.pop() {
            let merged_ids =
                self.merge_targets.iter_sources(id).filter(|&source| self.get_merge_target(source).is_some());
            let linked_ids =
                self.links.iter_linked_ids(id).filter(|&other| self.is_linkable(id) && self.is_linkable(other));
            let neighbour_ids = self.get_merge_target(id).into_iter().chain(merged_ids).chain(linked_ids);
            pending_ids.extend(neighbour_ids.filter(|&neighbour_id| member_ids.insert(neighbour_id)));
        }
        let mut member_ids: Vec<_> = member_ids.into_iter().collect();
        member_ids.sort_by_cached_key(|&id| {
            let finding = &self.findings[&id];
            (self.get_merge_target(id).is_some(), finding.compute_sort_key(), finding.number, id)
        });
        member_ids
    }

    /// The finding that `id` is merged into, unless that has not arrived, has another class, or `id` is detached.
    fn get_merge_target(&self, id: Uuid) -> Option<Uuid> {
        let finding = &self.findings[&id];
        let target = self.findings.get(&finding.merged_into?)?;
        (target.class == finding.class && self.find_detach_events(id).is_empty()).then_some(target.id)
    }

    /// A detached finding and those merged into it have no links, which could join them to the same defect again.
    fn is_linkable(&self, id: Uuid) -> bool {
        let root_id = find_root(id, MAX_MERGE_DEPTH, |&id| self.get_merge_target(id));
        self.find_detach_events(root_id).is_empty()
    }
}
