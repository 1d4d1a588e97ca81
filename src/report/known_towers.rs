//! The towers of a report: those of the tower list, and those that stored records mention.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::tower_assignment::Subject;
use crate::types::{GeoPoint, RecordDetail, SpatialIndex, Tower, TowerId, TowerIndex};

const SAME_TOWER_M: f64 = Tower::MAX_SAME_TOWER_DISTANCE_M;
/// A mention can yield to one that itself yields to a third, which is then up to this far away.
pub const MAX_MENTION_DISTANCE_M: f64 = 2.0 * SAME_TOWER_M;

/// Of the mentions of one tower, the highest-ranked gives its name and position.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct MentionRank {
    /// Only an observation holds more of a tower than its name and position.
    pub is_observation: bool,
    pub sort_key: Option<i64>,
    pub detail: RecordDetail,
    pub subject: Subject,
}

/// A mentioned position is a tower unless a listed tower or a higher-ranked mention is within 15 m of it. This local
/// rule gives the same towers for any order of the records.
pub struct KnownTowers {
    towers: TowerIndex,
    list_index_by_id: HashMap<TowerId, usize>,
    mentions_by_id: HashMap<TowerId, BTreeMap<MentionRank, Tower>>,
    mention_keys_by_subject: HashMap<Subject, Vec<(TowerId, MentionRank)>>,
    mention_positions: SpatialIndex<TowerId>,
    /// The positions whose mentions have changed since [`Self::update_towers`].
    changed_mention_ids: BTreeSet<TowerId>,
}

#[derive(Default)]
pub struct TowerChanges {
    /// The towers whose mentions have changed.
    pub mentioned_ids: BTreeSet<TowerId>,
    /// Each added, removed or altered tower, before and after the change.
    pub altered_towers: Vec<Tower>,
}

impl KnownTowers {
    pub fn new(tower_list: Vec<Tower>) -> Self {
        Self {
            list_index_by_id: tower_list.iter().enumerate().map(|(index, tower)| (tower.id(), index)).collect(),
            towers: TowerIndex::new(tower_list),
            mentions_by_id: HashMap::new(),
            mention_keys_by_subject: HashMap::new(),
            mention_positions: SpatialIndex::default(),
            changed_mention_ids: BTreeSet::new(),
        }
    }

    pub fn index(&self) -> &TowerIndex {
        &self.towers
    }

    pub fn get_list_index(&self, id: TowerId) -> Option<usize> {
        self.list_index_by_id.get(&id).copied()
    }

    /// The tower that a record's tower at `position` is.
    pub fn resolve_mention(&self, position: &GeoPoint) -> Option<&Tower> {
        self.towers.find_within(position, MAX_MENTION_DISTANCE_M).first().copied()
    }

    /// The count in the present tower list, otherwise that in the latest list that gave one.
    pub fn find_string_count(&self, tower: &Tower) -> Option<u32> {
        let find_mentioned_count = || {
            let mentions = self.iter_mention_ids_near(tower.id()).flat_map(|id| &self.mentions_by_id[&id]);
            mentions.filter_map(|(rank, mention)| Some((rank, mention.string_count?))).max().map(|(_, count)| count)
        };
        tower.string_count.or_else(find_mentioned_count)
    }

    /// Replaces the mentions of `rank.subject`. They take effect in [`Self::update_towers`].
    pub fn replace_mentions(&mut self, rank: MentionRank, towers: impl IntoIterator<Item = Tower>) {
        for (id, previous_rank) in self.mention_keys_by_subject.remove(&rank.subject).unwrap_or_default() {
            self.mentions_by_id.entry(id).or_default().remove(&previous_rank);
            self.changed_mention_ids.insert(id);
        }
        for tower in towers {
            let id = tower.id();
            self.mention_keys_by_subject.entry(rank.subject).or_default().push((id, rank));
            self.mention_positions.insert(id, &id.to_position(), 0.0);
            self.mentions_by_id.entry(id).or_default().insert(rank, tower);
            self.changed_mention_ids.insert(id);
        }
    }

    pub fn update_towers(&mut self) -> TowerChanges {
        let changed_ids = std::mem::take(&mut self.changed_mention_ids);
        let affected_ids: BTreeSet<_> = changed_ids.iter().flat_map(|&id| self.iter_mention_ids_near(id)).collect();
        let mut changes = TowerChanges::default();
        for id in affected_ids.into_iter().filter(|id| !self.list_index_by_id.contains_key(id)) {
            let previous_tower = self.towers.get(id);
            let tower = self.find_prevailing_mention(id);
            if tower != previous_tower {
                changes.altered_towers.extend(previous_tower.into_iter().chain(tower).cloned());
                match tower.cloned() {
                    Some(tower) => self.towers.insert(tower),
                    None => self.towers.remove(id),
                }
            }
        }
        for id in changed_ids {
            let towers = self.towers.find_within(&id.to_position(), MAX_MENTION_DISTANCE_M);
            changes.mentioned_ids.extend(towers.iter().map(|tower| tower.id()));
        }
        changes
    }

    /// The highest-ranked mention at `id`, unless it yields to a listed tower or to a mention nearby.
    fn find_prevailing_mention(&self, id: TowerId) -> Option<&Tower> {
        let get_priority = |id| Some((self.mentions_by_id[&id].last_key_value()?.0, id));
        let nearby_towers = self.towers.find_within(&id.to_position(), SAME_TOWER_M);
        let is_listed = nearby_towers.iter().any(|tower| self.list_index_by_id.contains_key(&tower.id()));
        let is_outranked = self.iter_mention_ids_near(id).any(|other_id| get_priority(other_id) > get_priority(id));
        self.mentions_by_id[&id].values().next_back().filter(|_| !is_listed && !is_outranked)
    }

    /// The mentioned positions that are the same tower as `id`. The relation is symmetric.
    fn iter_mention_ids_near(&self, id: TowerId) -> impl Iterator<Item = TowerId> {
        self.mention_positions.query(&id.to_position(), SAME_TOWER_M).filter(move |&other_id| {
            let offset_ned = id.min(other_id).to_position().ned_to(&id.max(other_id).to_position());
            offset_ned.norm() <= SAME_TOWER_M
        })
    }
}
