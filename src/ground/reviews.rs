//! Validates the review events that clients send, and converts the body of `PUT /api/review/ID` to events.

use std::fmt;

use axum::http::StatusCode;
use jiff::Timestamp;
use serde::{Deserialize, Deserializer};
use uuid::Uuid;

use crate::report::{FindingSummary, ReportIndex};
use crate::types::{ReviewChange, ReviewEvent, ReviewField, ReviewStatus, ReviewSubject};

/// Above the web UI's input limit of 2,000, because settling a conflict concatenates notes.
const MAX_NOTE_CHARACTERS: usize = 10_000;
const MAX_AUTHOR_CHARACTERS: usize = 100;

/// An invalid request, with the status of its response.
#[derive(Debug)]
pub struct RequestError {
    pub status: StatusCode,
    message: String,
}

impl fmt::Display for RequestError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for RequestError {}

/// The body of `PUT /api/review/ID`. An absent field is not changed.
#[derive(Deserialize)]
pub struct ReviewUpdate {
    #[serde(default, deserialize_with = "deserialize_present_value")]
    review: Option<Option<ReviewStatus>>,
    note: Option<String>,
    author: Option<String>,
}

/// Distinguishes null, which becomes `Some(None)`, from an absent key.
fn deserialize_present_value<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Option<ReviewStatus>>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}

impl ReviewUpdate {
    /// One event for each field that is present and differs from `summary`.
    pub fn into_events(self, summary: &FindingSummary) -> Vec<ReviewEvent> {
        let review = self.review.filter(|status| *status != summary.review.review_status).map(ReviewChange::Review);
        let note = self.note.filter(|text| *text != summary.review.note).map(ReviewChange::Note);
        let time = Some(Timestamp::now());
        let create_event =
            |change| ReviewEvent { author: self.author.clone(), time, ..summary.create_event(change, Uuid::new_v4()) };
        review.into_iter().chain(note).map(create_event).collect()
    }
}

pub fn require_finding(index: &ReportIndex, id: Uuid) -> Result<FindingSummary, RequestError> {
    index
        .summarize_finding(id)
        .ok_or_else(|| RequestError { status: StatusCode::NOT_FOUND, message: format!("no finding has the id {id}") })
}

pub fn validate_event(index: &ReportIndex, event: &ReviewEvent) -> Result<(), RequestError> {
    let create_error = |problem: &str| RequestError {
        status: StatusCode::UNPROCESSABLE_ENTITY,
        message: format!("the event {} {problem}", event.id),
    };
    if matches!(event.subject, ReviewSubject::Tower(_)) != (event.change.field() == ReviewField::Checked) {
        return Err(create_error(
            "has the wrong field: expected `checked` for a tower, and `review`, `note`, `repaired` or `detached` for \
             a finding",
        ));
    }
    if event.supersedes.contains(&event.id) {
        return Err(create_error("has its own id in `supersedes`"));
    }
    if let ReviewChange::Note(text) = &event.change {
        validate_length("note", text, MAX_NOTE_CHARACTERS)?;
    }
    validate_length("author", event.author.as_deref().unwrap_or_default(), MAX_AUTHOR_CHARACTERS)?;
    match event.subject {
        ReviewSubject::Finding(id) => require_finding(index, id).map(drop),
        ReviewSubject::Tower(id) => index.summarize_tower(id).map(drop).ok_or_else(|| RequestError {
            status: StatusCode::NOT_FOUND,
            message: format!("no tower has the id {id}"),
        }),
    }
}

fn validate_length(field_name: &str, text: &str, max_length: usize) -> Result<(), RequestError> {
    let length = text.chars().count();
    if length > max_length {
        let message = format!("the {field_name} has {length} characters, expected at most {max_length}");
        return Err(RequestError { status: StatusCode::PAYLOAD_TOO_LARGE, message });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn null_review_differs_from_absent_review() {
        let parse_review = |json| serde_json::from_str::<ReviewUpdate>(json).unwrap().review;
        assert_eq!(parse_review(r#"{"note": "a"}"#), None);
        assert_eq!(parse_review(r#"{"review": null}"#), Some(None));
        assert_eq!(parse_review(r#"{"review": "rejected"}"#), Some(Some(ReviewStatus::Rejected)));
    }
}
