//! Compatibility with the released store format.

use rusqlite::Connection;
use tempfile::TempDir;

use super::{create_empty_store, load_queue, load_report};
use crate::report::InspectionReport;
use crate::store::Store;
use crate::types::{EvidenceKind, Link, LocalizationMethod, ReviewStatus, STORE_FILE, TowerStatus};

const FORMAT_2_SQL: &str = include_str!("../../../tests/fixtures/store-format-2.sql");

fn create_data_dir_from_sql(sql: &str) -> TempDir {
    let data_dir = tempfile::tempdir().unwrap();
    Connection::open(data_dir.path().join(STORE_FILE)).unwrap().execute_batch(sql).unwrap();
    data_dir
}

fn load_schema(store: &Store) -> Vec<String> {
    let sql = "SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL ORDER BY name";
    store.query_rows(sql, (), |row| Ok(row.get(0)?)).unwrap()
}

#[test]
fn format_2_fixture_loads_every_record_type() {
    let data_dir = create_data_dir_from_sql(FORMAT_2_SQL);
    let mut store = Store::create(data_dir.path()).unwrap();
    let InspectionReport { findings, towers, .. } = load_report(&store);
    let summary = &findings[0];
    assert_eq!(summary.review.review_status, Some(ReviewStatus::Confirmed));
    assert_eq!(summary.review.note, "third disc");
    assert_eq!(summary.finding.position.unwrap().method, LocalizationMethod::Triangulated);
    assert_eq!(summary.evidence_image(EvidenceKind::Crop).unwrap().labels.as_ref().unwrap().strings.len(), 1);
    assert_eq!(towers[0].tower.name, "T1");
    assert_eq!(towers[0].status, Some(TowerStatus::Defect));
    let observation_id = *towers[0].evidence.keys().next().unwrap();
    let observation = store.load_observation(observation_id).unwrap().unwrap();
    assert_eq!(observation.submap.observations[0].finding_id, summary.finding.id);
    assert_eq!(load_queue(&mut store, Link::Radio).len(), 2);
}

#[test]
fn migrated_store_has_the_schema_of_a_new_one() {
    let (new_store, _data_dir) = create_empty_store();
    let fixture_dir = create_data_dir_from_sql(FORMAT_2_SQL);
    assert_eq!(load_schema(&new_store), load_schema(&Store::create(fixture_dir.path()).unwrap()));
}

#[test]
fn reading_or_a_failed_migration_leaves_format_2_unchanged() {
    let read_database = |data_dir: &TempDir| std::fs::read(data_dir.path().join(STORE_FILE)).unwrap();
    let data_dir = create_data_dir_from_sql(FORMAT_2_SQL);
    let original_bytes = read_database(&data_dir);
    let report = load_report(&Store::open(data_dir.path()).unwrap());
    assert!(read_database(&data_dir) == original_bytes);
    assert_eq!(load_report(&Store::create(data_dir.path()).unwrap()), report);

    let data_dir = create_data_dir_from_sql(&format!("{FORMAT_2_SQL} INSERT INTO reviews VALUES ('id', 'invalid')"));
    let original_bytes = read_database(&data_dir);
    assert!(Store::create(data_dir.path()).is_err());
    assert!(read_database(&data_dir) == original_bytes);
}

#[test]
fn unsupported_formats_are_rejected_with_advice() {
    for (version, expected_advice) in [(1, "use another data directory"), (99, "upgrade pylonwatch")] {
        let data_dir = create_data_dir_from_sql(&format!("PRAGMA user_version = {version}"));
        let message = format!("{:#}", Store::create(data_dir.path()).err().unwrap());
        assert!(message.contains(&format!("format {version}, expected 3")), "{message}");
        assert!(message.contains(expected_advice), "{message}");
    }
}
