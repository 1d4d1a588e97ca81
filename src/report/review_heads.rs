//! Resolves review events as multi-value registers: a field's current values are those of its heads, the events that
//! no other event supersedes.

use std::collections::HashSet;

use uuid::Uuid;

use crate::types::{ReviewEvent, ReviewField};

/// The heads among `events`, oldest first.
pub fn find_heads<'a>(events: impl IntoIterator<Item = &'a ReviewEvent>) -> Vec<&'a ReviewEvent> {
    let mut heads: Vec<_> = events.into_iter().collect();
    // An event cannot supersede one of another field.
    let superseded: HashSet<_> =
        heads.iter().flat_map(|event| event.supersedes.iter().map(|&id| (event.change.field(), id))).collect();
    heads.retain(|event| !superseded.contains(&(event.change.field(), event.id)));
    heads.sort_by_key(|event| (event.time, event.id));
    heads
}

/// The heads of `field` that set a value.
pub fn select_set_heads<'a>(heads: &[&'a ReviewEvent], field: ReviewField) -> Vec<&'a ReviewEvent> {
    heads.iter().copied().filter(|event| event.change.field() == field && !event.change.is_default()).collect()
}

/// Whether two heads of `field` disagree.
///
/// The heads of two findings that were merged afterwards disagree only if both set a value, and their notes do not.
pub fn has_conflict(heads: &[&ReviewEvent], field: ReviewField) -> bool {
    let field_heads: Vec<_> = heads.iter().filter(|event| event.change.field() == field).collect();
    let is_conflict = |first: &ReviewEvent, second: &ReviewEvent| {
        let are_both_verdicts = field != ReviewField::Note && !first.change.is_default() && !second.change.is_default();
        first.change != second.change && (first.subject == second.subject || are_both_verdicts)
    };
    field_heads.iter().any(|first| field_heads.iter().any(|second| is_conflict(first, second)))
}

/// Whether one of `events` was made with at least `revision` of the finding or observation `id` on display.
pub fn was_shown(events: &[&ReviewEvent], id: Uuid, revision: u32) -> bool {
    events.iter().any(|event| event.evidence.get(&id).is_some_and(|&shown_revision| shown_revision >= revision))
}

/// The heads that set `field`, or none if it has a conflict.
pub fn select_standing_heads<'a>(heads: &[&'a ReviewEvent], field: ReviewField) -> Vec<&'a ReviewEvent> {
    if has_conflict(heads, field) { Vec::new() } else { select_set_heads(heads, field) }
}
