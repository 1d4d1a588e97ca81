//! JSON rows ordered by the version of their last change, so that the cost of a delta depends only on its size.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::ops::Bound;
use std::sync::Arc;

use serde_json::value::RawValue;

pub type SharedJson = Arc<RawValue>;

pub struct VersionedRows<Id> {
    entries: HashMap<Id, Entry>,
    /// Has one item for each entry.
    ids_by_version: BTreeMap<u64, Id>,
}

struct Entry {
    /// `None` is a tombstone: the row was removed, for example by a merge.
    json: Option<SharedJson>,
    version: u64,
    /// The version at which the row was first inserted.
    first_version: u64,
}

impl<Id: Copy + Eq + Hash> VersionedRows<Id> {
    pub fn new() -> Self {
        Self { entries: HashMap::new(), ids_by_version: BTreeMap::new() }
    }

    /// Sets a row, or removes it if `json` is `None`. Increments `latest_version` only if that is a change.
    pub fn set_row(&mut self, id: Id, json: Option<Box<RawValue>>, latest_version: &mut u64) {
        let previous = self.entries.get(&id);
        let previous_text = previous.and_then(|entry| entry.json.as_deref()).map(RawValue::get);
        if previous_text == json.as_deref().map(RawValue::get) {
            return;
        }
        *latest_version += 1;
        let version = *latest_version;
        let first_version = previous.map_or(version, |entry| entry.first_version);
        if let Some(previous) = self.entries.insert(id, Entry { json: json.map(Arc::from), version, first_version }) {
            self.ids_by_version.remove(&previous.version);
        }
        self.ids_by_version.insert(version, id);
    }

    /// The rows that changed after `client_version`, in order of first insertion, and the ids that were removed.
    pub fn collect_changes_since(&self, client_version: u64) -> (Vec<SharedJson>, Vec<Id>) {
        let mut rows = Vec::new();
        let mut removed_ids = Vec::new();
        for (_, id) in self.ids_by_version.range((Bound::Excluded(client_version), Bound::Unbounded)) {
            let entry = &self.entries[id];
            match &entry.json {
                Some(json) => rows.push((entry.first_version, json.clone())),
                None if entry.first_version <= client_version => removed_ids.push(*id),
                None => {}
            }
        }
        rows.sort_unstable_by_key(|&(first_version, _)| first_version);
        (rows.into_iter().map(|(_, json)| json).collect(), removed_ids)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::value::to_raw_value;

    use super::*;

    #[test]
    fn delta_has_only_the_changes_after_the_client_version() {
        let mut rows = VersionedRows::new();
        let mut version = 0;
        let edits = [(1, Some(10)), (2, Some(20)), (3, Some(30)), (3, Some(30)), (9, None), (1, Some(11)), (2, None)];
        for (id, value) in edits {
            rows.set_row(id, value.map(|value| to_raw_value(&value).unwrap()), &mut version);
        }
        let format_delta = |version| serde_json::to_string(&rows.collect_changes_since(version)).unwrap();
        assert_eq!(version, 5);
        assert_eq!(format_delta(0), "[[11,30],[]]");
        assert_eq!(format_delta(3), "[[11],[2]]");
        assert_eq!(format_delta(5), "[[],[]]");
        assert_eq!(format_delta(u64::MAX), "[[],[]]");
    }
}
