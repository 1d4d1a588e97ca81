//! Gives a map marker the best position among the findings that were merged into its finding.

use std::collections::HashMap;

use uuid::Uuid;

use crate::types::{Finding, LocalizationMethod, Position, find_root};

#[derive(Default)]
pub struct MarkerPositions {
    /// The latest revision of each finding of this run.
    findings_by_id: HashMap<Uuid, Finding>,
    /// For a root, the positions of the findings that were merged into it, by their ids.
    merged_positions: HashMap<Uuid, HashMap<Uuid, Position>>,
}

impl MarkerPositions {
    /// Records a revision, and returns the root of its merge chain within this run, at the most precise position.
    pub fn update_root(&mut self, finding: &Finding) -> Finding {
        self.findings_by_id.insert(finding.id, finding.clone());
        let mut root =
            find_root(finding, self.findings_by_id.len(), |finding| self.findings_by_id.get(&finding.merged_into?))
                .clone();
        if root.id != finding.id {
            let mut positions = self.merged_positions.remove(&finding.id).unwrap_or_default();
            // A camera position is valid only with its own frame's line of sight.
            let position = finding.position.filter(|position| position.method != LocalizationMethod::Camera);
            positions.extend(position.map(|position| (finding.id, position)));
            self.merged_positions.entry(root.id).or_default().extend(positions);
        }
        let merged_positions = self.merged_positions.get(&root.id).into_iter().flat_map(HashMap::values).copied();
        root.position =
            root.position.into_iter().chain(merged_positions).min_by(|a, b| a.error_m.total_cmp(&b.error_m));
        root
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn root_keeps_the_most_precise_position_of_its_merge_chain() {
        let make_finding = |id, merged_into: Option<u128>, error_m| {
            let example = Finding::example();
            let method = LocalizationMethod::Triangulated;
            Finding {
                id: Uuid::from_u128(id),
                merged_into: merged_into.map(Uuid::from_u128),
                position: example.position.map(|position| Position { method, error_m, ..position }),
                ..example
            }
        };
        let mut positions = MarkerPositions::default();
        let mut update_root = |id, merged_into, error_m| {
            let root = positions.update_root(&make_finding(id, merged_into, error_m));
            (root.id.as_u128(), root.position.unwrap().error_m)
        };
        assert_eq!(update_root(1, None, 9.0), (1, 9.0));
        assert_eq!(update_root(2, None, 8.0), (2, 8.0));
        assert_eq!(update_root(3, Some(2), 3.0), (2, 3.0));
        assert_eq!(update_root(2, Some(1), 8.0), (1, 3.0));
        assert_eq!(update_root(1, None, 7.0), (1, 3.0));
        assert_eq!(update_root(1, None, 2.0), (1, 2.0));
    }
}
