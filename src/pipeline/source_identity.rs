//! Derives what a file's content and directory say about its frames, once for each file.

use std::path::{self, Component, Path, PathBuf};

use anyhow::{Context, Result};
use uuid::Uuid;

use super::PoseOrigin;
use crate::camera::compute_source_id;
use crate::types::{Tower, TowerIndex};

/// The fields are those of `inspect::Observation`.
#[derive(Default)]
pub struct SourceIdentity {
    pub source_id: Option<Uuid>,
    pub directory_tower: Option<Tower>,
}

pub struct SourceIdentifier {
    pose_origin: PoseOrigin,
    /// The file that `identity` belongs to.
    path: Option<PathBuf>,
    identity: SourceIdentity,
}

impl SourceIdentifier {
    pub fn new(pose_origin: PoseOrigin) -> Self {
        Self { pose_origin, path: None, identity: SourceIdentity::default() }
    }

    /// `path` is `None` for a camera.
    pub fn identify_source(&mut self, path: Option<&Path>, towers: &TowerIndex) -> Result<&SourceIdentity> {
        if let Some(path) = path
            && self.path.as_deref() != Some(path)
        {
            self.identity =
                self.read_identity(path, towers).with_context(|| format!("cannot read {}", path.display()))?;
            self.path = Some(path.to_owned());
        }
        Ok(&self.identity)
    }

    fn read_identity(&self, path: &Path, towers: &TowerIndex) -> Result<SourceIdentity> {
        let source_id = (self.pose_origin == PoseOrigin::Recording).then(|| compute_source_id(path)).transpose()?;
        // A symbolic link may be what is named after the tower. But in `T1/../other/a.jpg`, T1 is not a parent.
        let has_parent_component = path.components().any(|component| component == Component::ParentDir);
        let absolute_path = if has_parent_component { path.canonicalize()? } else { path::absolute(path)? };
        let directory_tower = match towers.find_by_directory(&absolute_path.to_string_lossy())[..] {
            [tower] => Some(tower.clone()),
            _ => None,
        };
        Ok(SourceIdentity { source_id, directory_tower })
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::types::GeoPoint;

    #[test]
    fn directory_must_contain_the_file_and_name_exactly_one_tower() {
        let root = tempfile::tempdir().unwrap();
        for name in ["T1", "T2", "other"] {
            fs::create_dir(root.path().join(name)).unwrap();
            fs::write(root.path().join(name).join("a.jpg"), name).unwrap();
        }
        let make_tower = |(name, latitude_e7)| Tower::new(name, GeoPoint::from_e7(latitude_e7, 0));
        let towers = TowerIndex::new([("T1", 0), ("T2", 50_000), ("T2", 100_000)].map(make_tower).into());
        let mut identifier = SourceIdentifier::new(PoseOrigin::Autopilot);
        for (path, expected_name) in [("T1/a.jpg", Some("T1")), ("T2/a.jpg", None), ("T1/../other/a.jpg", None)] {
            let identity = identifier.identify_source(Some(&root.path().join(path)), &towers).unwrap();
            assert_eq!(identity.directory_tower.as_ref().map(|tower| &*tower.name), expected_name, "{path}");
            assert_eq!(identity.source_id, None);
        }
    }
}
