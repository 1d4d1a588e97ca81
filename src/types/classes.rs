//! A model's classes: their names, score thresholds and roles.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

// Space-separated word lists from which a role is inferred.
const STRING_WORDS: &str = "insulator insulators string strings";
/// Conditions, materials and objects that are not defects.
const NON_DEFECT_WORDS: &str = "normal good healthy intact ok glass porcelain ceramic composite polymer disc disk \
    shell tower pylon pole line wire cable conductor damper spacer background";
const DEFECT_WORDS: &str = "defect defects defective damage damaged issue issues fault";
const NEGATION_WORDS: &str = "no non not";
/// These name one unit of a string, not the complete string.
const DISC_WORDS: &str = "disc disk shell";

/// How the pipeline treats the detections of a class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ClassRole {
    /// Tracked and searched for defects in tiles, but never reported.
    #[serde(rename = "String")]
    InsulatorString,
    Defect,
    #[serde(rename = "Other")]
    Ignored,
}

impl ClassRole {
    /// Infers the role from the words of `name`. A name with an unrecognised word is a defect, because a false
    /// negative costs more than a false positive.
    pub fn from_class_name(name: &str) -> Self {
        let name = name.to_lowercase();
        let words: Vec<_> = name.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).collect();
        let is_listed = |list: &str, word: &str| list.split_whitespace().any(|entry| entry == word);
        let has_word_from = |list: &str| words.iter().any(|word| is_listed(list, word));

        let negates_defect =
            words.windows(2).any(|pair| is_listed(NEGATION_WORDS, pair[0]) && is_listed(DEFECT_WORDS, pair[1]));
        let has_possible_defect_word =
            words.iter().any(|word| !is_listed(STRING_WORDS, word) && !is_listed(NON_DEFECT_WORDS, word));
        if has_possible_defect_word && !negates_defect {
            Self::Defect
        } else if has_word_from(STRING_WORDS) && !has_word_from(DISC_WORDS) {
            Self::InsulatorString
        } else {
            Self::Ignored
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Class {
    pub name: String,
    pub role: ClassRole,
    /// The minimum score of a reported detection.
    pub threshold: f32,
}

impl Class {
    /// [`Self::low_threshold`] divided by `threshold`.
    pub const LOW_THRESHOLD_FRACTION: f32 = 0.4;

    /// ByteTrack's low threshold: the minimum score at which a detection may continue a track, but not start one.
    pub fn low_threshold(&self) -> f32 {
        self.threshold * Self::LOW_THRESHOLD_FRACTION
    }
}

/// A model's classes, by class index.
pub type Classes = Vec<Class>;

/// Class names as YOLO tools write them: a list, or a map from index to name.
#[derive(Clone, Debug, PartialEq)]
pub struct ClassNames(pub Vec<String>);

impl ClassNames {
    /// The keys are class indices as text, because JSON object keys are strings.
    fn from_map(names_by_key: BTreeMap<String, String>) -> Result<Self> {
        let mut names_by_index = BTreeMap::<usize, String>::new();
        for (key, name) in names_by_key {
            let index = key.parse().with_context(|| format!("class index `{key}` is not a non-negative integer"))?;
            names_by_index.insert(index, name);
        }
        ensure!(
            names_by_index.keys().copied().eq(0..names_by_index.len()),
            "class indices are {:?}, expected consecutive integers from 0",
            names_by_index.keys()
        );
        Ok(Self(names_by_index.into_values().collect()))
    }
}

impl<'de> Deserialize<'de> for ClassNames {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ClassNamesVisitor)
    }
}

/// Accepts a list or a map. An untagged enum would buffer the input and lose the type hints with which the
/// deserializer reads both `0` and `"0"` as a string.
struct ClassNamesVisitor;

impl<'de> Visitor<'de> for ClassNamesVisitor {
    type Value = ClassNames;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("a list of class names, or a map from class index to name")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<ClassNames, A::Error> {
        Vec::deserialize(serde::de::value::SeqAccessDeserializer::new(list)).map(ClassNames)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<ClassNames, A::Error> {
        let names = BTreeMap::deserialize(serde::de::value::MapAccessDeserializer::new(map))?;
        ClassNames::from_map(names).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn role_is_inferred_from_common_dataset_class_names() {
        let cases = [
            (
                ClassRole::InsulatorString,
                &["insulator", "Glass Insulator", "insulator_string", "non-defective insulator"][..],
            ),
            (ClassRole::Defect, &["broken", "Flashover damage", "insulator-defect", "bird_nest", "no cap", "破损"]),
            (ClassRole::Ignored, &["tower", "good insulator shell", "No issues", "normal", "3"]),
        ];
        for (expected_role, names) in cases {
            for name in names {
                assert_eq!(ClassRole::from_class_name(name), expected_role, "{name}");
            }
        }
    }
}
