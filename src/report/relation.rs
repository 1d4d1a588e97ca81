//! A many-to-many relation with lookup in both directions.

use std::borrow::Borrow;
use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

pub struct Relation<Source, Target> {
    targets_by_source: HashMap<Source, Vec<Target>>,
    sources_by_target: HashMap<Target, BTreeSet<Source>>,
}

impl<Source, Target> Default for Relation<Source, Target> {
    fn default() -> Self {
        Self { targets_by_source: HashMap::new(), sources_by_target: HashMap::new() }
    }
}

impl<Source: Copy + Ord + Hash, Target: Clone + Eq + Hash> Relation<Source, Target> {
    /// Returns the previous targets of `source`.
    pub fn replace_targets(&mut self, source: Source, targets: Vec<Target>) -> Vec<Target> {
        let previous_targets = self.targets_by_source.remove(&source).unwrap_or_default();
        for target in &previous_targets {
            if let Some(sources) = self.sources_by_target.get_mut(target) {
                sources.remove(&source);
            }
        }
        for target in &targets {
            self.sources_by_target.entry(target.clone()).or_default().insert(source);
        }
        if !targets.is_empty() {
            self.targets_by_source.insert(source, targets);
        }
        previous_targets
    }

    pub fn get_targets(&self, source: Source) -> &[Target] {
        self.targets_by_source.get(&source).map_or(&[], Vec::as_slice)
    }

    /// In ascending order.
    pub fn iter_sources<Key>(&self, target: Key) -> impl Iterator<Item = Source>
    where
        Key: Borrow<Target>,
    {
        self.sources_by_target.get(target.borrow()).into_iter().flatten().copied()
    }
}
