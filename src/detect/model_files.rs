//! Resolves the `--model` value to the content of a model's ONNX files.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use crate::config::Provider;
use crate::system::limited_read::read_limited;
use crate::types::ModelId;

/// The stage at which a model runs one of its networks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NetworkRole {
    /// The only network of its model, which runs in both the full-frame pass and the tiled pass.
    Single,
    /// Finds strings in the full frame.
    StringDetector,
    /// Finds defects in tiles.
    DefectDetector,
    /// Rescores the defect detector's boxes.
    Verifier,
    /// Finds objects that are not on a string, such as nests, in the full frame.
    ObjectDetector,
}

impl NetworkRole {
    /// The name of the network's file in a model directory.
    fn file_name(self) -> &'static str {
        match self {
            Self::Single => "model.onnx",
            Self::StringDetector => "scout.onnx",
            Self::DefectDetector => "inspector.onnx",
            Self::Verifier => "reviewer.onnx",
            Self::ObjectDetector => "objects.onnx",
        }
    }

    /// Whether the network is unused without the tiled pass.
    pub fn is_tile_only(self) -> bool {
        matches!(self, Self::DefectDetector | Self::Verifier)
    }
}

#[derive(Clone)]
pub struct OnnxFile {
    pub role: NetworkRole,
    pub content: Cow<'static, [u8]>,
}

/// A model that is embedded in the binary.
struct BuiltInModel {
    name: &'static str,
    files: &'static [(NetworkRole, &'static [u8])],
}

static ACCURATE: BuiltInModel = BuiltInModel {
    name: "accurate",
    files: &[
        (NetworkRole::StringDetector, include_bytes!("../../models/shipped/accurate/scout.onnx")),
        (NetworkRole::DefectDetector, include_bytes!("../../models/shipped/accurate/inspector.onnx")),
    ],
};
static FAST: BuiltInModel = BuiltInModel {
    name: "fast",
    files: &[
        (NetworkRole::StringDetector, include_bytes!("../../models/shipped/fast/scout.onnx")),
        (NetworkRole::DefectDetector, include_bytes!("../../models/shipped/fast/inspector.onnx")),
        (NetworkRole::Verifier, include_bytes!("../../models/shipped/fast/reviewer.onnx")),
    ],
};
static INSU_YOLO: BuiltInModel = BuiltInModel {
    name: "insu-yolo",
    files: &[(NetworkRole::Single, include_bytes!("../../models/shipped/insu-yolo/model.onnx"))],
};
static RML_YOLO: BuiltInModel = BuiltInModel {
    name: "rml-yolo",
    files: &[(NetworkRole::Single, include_bytes!("../../models/shipped/rml-yolo/model.onnx"))],
};

/// The `--model` value that selects `fast` or `accurate` automatically.
const DEFAULT_NAME: &str = "default";
/// The size limit of a Protocol Buffers message.
const MAX_ONNX_FILE_SIZE_MIB: u64 = 2048;

/// The kind of input that the model will process, which determines the default tier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputKind {
    /// Only still image files.
    Stills,
    /// A camera, or files that include at least one video.
    Video,
}

#[derive(Clone)]
pub struct ModelFiles {
    /// The built-in name or the path.
    pub name: String,
    /// The network that finds strings comes first.
    pub onnx_files: Vec<OnnxFile>,
    /// Whether [`Self::select_tier`] may substitute another built-in model.
    is_default: bool,
}

impl ModelFiles {
    /// `model` is a built-in name, an ONNX file or a model directory; `None` selects the default. An existing path
    /// takes precedence over a built-in name.
    pub fn read(model: Option<&Path>) -> Result<Self> {
        let path = match model {
            Some(path) if !is_built_in_name(path, DEFAULT_NAME) => path,
            _ => return Ok(Self { is_default: true, ..Self::from_built_in(&ACCURATE) }),
        };
        for built_in in [&ACCURATE, &FAST, &INSU_YOLO, &RML_YOLO] {
            if is_built_in_name(path, built_in.name) {
                return Ok(Self::from_built_in(built_in));
            }
        }
        let mut onnx_files = Vec::new();
        for (role, onnx_path) in list_onnx_paths(path) {
            let content = read_limited(&onnx_path, MAX_ONNX_FILE_SIZE_MIB).map_err(|error| {
                anyhow!(
                    "cannot read the model {}: {error}; give --model an ONNX file, \
                     or a directory that the training kit exported",
                    onnx_path.display()
                )
            })?;
            onnx_files.push(OnnxFile { role, content: content.into() });
        }
        Ok(Self { name: path.display().to_string(), onnx_files, is_default: false })
    }

    fn from_built_in(model: &BuiltInModel) -> Self {
        let onnx_files =
            model.files.iter().map(|&(role, content)| OnnxFile { role, content: content.into() }).collect();
        Self { name: model.name.into(), onnx_files, is_default: false }
    }

    /// Resolves the default model to `fast` for video on a CPU, and otherwise to `accurate`. Returns any other model
    /// unchanged.
    pub fn select_tier(&self, provider: Provider, input_kind: InputKind) -> Cow<'_, Self> {
        if !self.is_default {
            return Cow::Borrowed(self);
        }
        let is_cpu_video = input_kind == InputKind::Video && !provider.is_gpu();
        Cow::Owned(Self::from_built_in(if is_cpu_video { &FAST } else { &ACCURATE }))
    }

    /// Whether this is the built-in `fast` or `accurate` model, as opposed to another one or a path with that name.
    pub fn is_built_in_tier(&self) -> bool {
        let is_embedded = matches!(self.onnx_files[0].content, Cow::Borrowed(_));
        is_embedded && [FAST.name, ACCURATE.name].contains(&self.name.as_str())
    }

    /// Yields the name that each ONNX file has in a model directory, and its content.
    pub fn iter_named_files(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.onnx_files.iter().map(|file| (file.role.file_name(), &file.content[..]))
    }

    /// Returns the first 64 bits of the BLAKE3 hash of the concatenated ONNX files.
    pub fn compute_id(&self) -> ModelId {
        let mut hasher = blake3::Hasher::new();
        for file in &self.onnx_files {
            hasher.update(&file.content);
        }
        let mut hash_prefix = [0; 8];
        hasher.finalize_xof().fill(&mut hash_prefix);
        ModelId(u64::from_be_bytes(hash_prefix))
    }
}

/// Whether the `--model` value `model` means `built_in_name` rather than an existing path.
fn is_built_in_name(model: &Path, built_in_name: &str) -> bool {
    model.as_os_str().eq_ignore_ascii_case(built_in_name) && !model.exists()
}

/// Returns the ONNX files of a model directory, or `path` itself if it is not a directory.
fn list_onnx_paths(path: &Path) -> Vec<(NetworkRole, PathBuf)> {
    if !path.is_dir() {
        return vec![(NetworkRole::Single, path.to_owned())];
    }
    let has_file = |role: &NetworkRole| path.join(role.file_name()).exists();
    let mut roles = vec![NetworkRole::Single];
    if has_file(&NetworkRole::StringDetector) {
        roles = vec![NetworkRole::StringDetector, NetworkRole::DefectDetector];
        roles.extend([NetworkRole::Verifier, NetworkRole::ObjectDetector].into_iter().filter(has_file));
    }
    roles.into_iter().map(|role| (role, path.join(role.file_name()))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn default_is_fast_only_for_video_on_a_cpu() {
        let select_names = |model: Option<&str>, input_kind| {
            let files = ModelFiles::read(model.map(Path::new)).unwrap();
            Provider::ALL.map(|provider| files.select_tier(provider, input_kind).name.clone())
        };
        assert_eq!(select_names(None, InputKind::Video), ["accurate", "accurate", "fast", "fast"]);
        assert_eq!(select_names(Some("Default"), InputKind::Stills), ["accurate"; 4]);
        assert_eq!(select_names(Some("accurate"), InputKind::Video), ["accurate"; 4]);
        assert_eq!(select_names(Some("fast"), InputKind::Stills), ["fast"; 4]);
    }
}
