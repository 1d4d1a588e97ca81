//! Random flights, imports, repeats and reviews, applied in random orders.

use std::collections::{BTreeMap, HashSet};

use fastrand::Rng;
use tempfile::TempDir;

use super::random_flights::{RandomFlight, generate_flight, generate_reviews, make_towers};
use crate::report::{InspectionReport, ReportIndex, ReportOptions};
use crate::store::{ChangeCursor, Store};
use crate::types::{ReviewChange, ReviewEvent, ReviewField, ReviewStatus, ReviewSubject, TowerStatus};

const SEED_COUNT: u64 = 60;

/// Flights, and the stations that each received some of their messages and reviewed them.
struct Scenario {
    options: ReportOptions,
    flights: Vec<RandomFlight>,
    events: Vec<ReviewEvent>,
    station_dirs: Vec<TempDir>,
}

enum Step {
    Deliver { flight_index: usize, message_index: usize },
    Review { event_index: usize },
    Import { station_index: usize },
}

/// Does not wait for the disk.
fn create_unsynced_store() -> (Store, TempDir) {
    let (store, data_dir) = super::create_empty_store();
    store.execute("PRAGMA synchronous = OFF", ()).unwrap();
    (store, data_dir)
}

fn generate_scenario(rng: &mut Rng) -> Scenario {
    let options = ReportOptions { towers: if rng.bool() { make_towers() } else { Vec::new() }, ..Default::default() };
    let flights: Vec<_> = (0..rng.usize(2..5)).map(|_| generate_flight(rng)).collect();
    let mut events = Vec::new();
    let mut station_dirs = Vec::new();
    for _ in 0..2 {
        let (station, station_dir) = create_unsynced_store();
        for flight in &flights {
            let received_count = if rng.bool() { flight.messages.len() } else { rng.usize(..=flight.messages.len()) };
            station.ingest_messages(&flight.messages[..received_count]).unwrap();
            let new_events = generate_reviews(&station.load_report(options.clone()).unwrap(), rng);
            station.append_reviews(&new_events).unwrap();
            events.extend(new_events);
        }
        station_dirs.push(station_dir);
    }
    Scenario { options, flights, events, station_dirs }
}

impl Scenario {
    /// Every message, event and import at least once.
    fn shuffle_steps(&self, rng: &mut Rng) -> Vec<Step> {
        let mut steps = Vec::new();
        for is_repeat in [false, true] {
            for (flight_index, flight) in self.flights.iter().enumerate() {
                steps.extend(
                    (0..flight.messages.len()).map(|message_index| Step::Deliver { flight_index, message_index }),
                );
            }
            steps.extend((0..self.events.len()).map(|event_index| Step::Review { event_index }));
            if !is_repeat {
                steps.extend((0..self.station_dirs.len()).map(|station_index| Step::Import { station_index }));
            }
        }
        rng.shuffle(&mut steps);
        steps
    }

    fn apply_step(&self, step: &Step, store: &Store) {
        match *step {
            Step::Deliver { flight_index, message_index } => {
                store.ingest_messages(&self.flights[flight_index].messages[message_index..=message_index]).unwrap();
            }
            Step::Review { event_index } => {
                store.append_reviews(&self.events[event_index..=event_index]).unwrap();
            }
            Step::Import { station_index } => {
                store.import_directory(self.station_dirs[station_index].path()).unwrap();
            }
        }
    }

    /// Applies all steps in a random order. After each, a client that is sent only the reported changes must have the
    /// report of a new index.
    fn run_in_random_order(&self, rng: &mut Rng) -> InspectionReport {
        let (store, _data_dir) = create_unsynced_store();
        let mut index = ReportIndex::new(self.options.clone());
        let mut cursor = ChangeCursor::default();
        let index_report = |report: InspectionReport| {
            let findings: BTreeMap<_, _> = report.findings.into_iter().map(|it| (it.finding.id, it)).collect();
            let towers: BTreeMap<_, _> = report.towers.into_iter().map(|it| (it.tower.id(), it)).collect();
            (findings, towers)
        };
        let (mut findings, mut towers) = index_report(index.build_report());
        for step in self.shuffle_steps(rng) {
            self.apply_step(&step, &store);
            let records = store.load_records(&mut cursor).unwrap();
            if records.is_empty() {
                continue;
            }
            let changes = index.apply_records(records);
            for id in changes.finding_ids {
                findings.remove(&id);
                findings.extend(index.summarize_finding(id).filter(|it| it.finding.id == id).map(|it| (id, it)));
            }
            for id in changes.tower_ids {
                towers.remove(&id);
                towers.extend(index.summarize_tower(id).map(|summary| (id, summary)));
            }
            let (expected_findings, expected_towers) = index_report(store.load_report(self.options.clone()).unwrap());
            assert_eq!(findings, expected_findings);
            assert_eq!(towers, expected_towers);
        }

        for step in self.shuffle_steps(rng) {
            self.apply_step(&step, &store);
        }
        assert_eq!(store.load_records(&mut cursor).unwrap(), [], "a repeat has changed the store");
        index.build_report()
    }

    fn assert_no_decision_is_lost(&self, report: &InspectionReport) {
        let superseded_ids: HashSet<_> = self.events.iter().flat_map(|event| &event.supersedes).collect();
        for event in self.events.iter().filter(|event| !superseded_ids.contains(&event.id)) {
            let is_subject = |id| event.subject == ReviewSubject::Finding(id);
            let summary =
                report.findings.iter().find(|it| it.members.iter().any(|it| is_subject(it.finding.id))).unwrap();
            let review = &summary.review;
            let has_conflict = review.conflicts.contains(&event.change.field());
            let is_kept = match &event.change {
                ReviewChange::Note(text) => review.note.matches(text).count() == 1,
                ReviewChange::Review(Some(ReviewStatus::Rejected)) if review.has_unreviewed_evidence => true,
                ReviewChange::Review(status @ Some(_)) => review.review_status == *status || has_conflict,
                ReviewChange::Detached(true) => is_subject(summary.finding.id),
                ReviewChange::Repaired(true) => {
                    !summary.is_open() || review.is_reopened || !review.conflicts.is_empty()
                }
                ReviewChange::Detached(false) => true,
                _ => review.heads.contains(event),
            };
            assert!(is_kept, "{event:?} is lost in {summary:?}");
        }
    }

    /// Uses the true tower of each finding, and only the events, so that it does not depend on the report's rules.
    fn assert_no_tower_with_undismissed_finding_passes(&self, report: &InspectionReport) {
        let is_dismissed = |finding_id| {
            self.events.iter().any(|event| {
                event.change == ReviewChange::Review(Some(ReviewStatus::Rejected))
                    && event.evidence.contains_key(finding_id)
            })
        };
        for (finding_id, tower_index) in self.flights.iter().flat_map(|flight| &flight.true_towers) {
            let summary =
                report.findings.iter().find(|it| it.members.iter().any(|it| it.finding.id == *finding_id)).unwrap();
            let has_repair = summary.review.heads.iter().any(|event| event.change.field() == ReviewField::Repaired);
            assert!(summary.is_open() || is_dismissed(finding_id) || has_repair, "{summary:?}");
            let position = make_towers()[*tower_index].position;
            let tower = report.towers.iter().find(|it| it.tower.horizontal_distance_m(&position) < 15.0);
            let is_passed = tower.is_some_and(|tower| tower.status == Some(TowerStatus::NoDefect));
            assert!(!(is_passed && summary.is_open()), "{tower:?} has {summary:?}");
        }
    }
}

#[test]
fn report_is_independent_of_order_and_repeats_and_keeps_decisions_and_defects() {
    let mut passed_tower_count = 0;
    let mut linked_defect_count = 0;
    let mut conflict_count = 0;
    for seed in 0..SEED_COUNT {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let scenario = generate_scenario(&mut rng);
        let report = scenario.run_in_random_order(&mut rng);
        assert_eq!(scenario.run_in_random_order(&mut rng), report);
        scenario.assert_no_decision_is_lost(&report);
        scenario.assert_no_tower_with_undismissed_finding_passes(&report);
        passed_tower_count += report.towers.iter().filter(|it| it.status == Some(TowerStatus::NoDefect)).count();
        linked_defect_count += report.findings.iter().filter(|it| it.inspections.len() > 1).count();
        conflict_count += report.findings.iter().filter(|it| !it.review.conflicts.is_empty()).count();
    }
    let counts = [passed_tower_count, linked_defect_count, conflict_count];
    assert!(counts.iter().all(|&count| count >= 5), "the scenarios are too uniform: {counts:?}");
}
