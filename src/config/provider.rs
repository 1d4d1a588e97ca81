//! The ONNX Runtime execution providers that pylonwatch supports.

use std::sync::LazyLock;

use clap::ValueEnum;
use clap::builder::PossibleValue;
use serde::{Deserialize, Deserializer, de};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    TensorRt,
    Cuda,
    /// Runs on the CPU, in bfloat16 if the CPU supports it.
    OpenVino,
    Cpu,
}

impl Provider {
    /// Fastest first.
    pub const ALL: [Self; 4] = [Self::TensorRt, Self::Cuda, Self::OpenVino, Self::Cpu];

    /// The identifier used by `--provider`, the log and `pylonwatch status`.
    pub fn name(self) -> &'static str {
        match self {
            Self::TensorRt => "tensorrt",
            Self::Cuda => "cuda",
            Self::OpenVino => "openvino",
            Self::Cpu => "cpu",
        }
    }

    pub fn is_gpu(self) -> bool {
        matches!(self, Self::TensorRt | Self::Cuda)
    }
}

/// The requested provider, which fails instead of falling back. `None` selects the fastest one that works.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ProviderChoice(pub Option<Provider>);

impl ProviderChoice {
    fn name(self) -> &'static str {
        self.0.map_or("auto", Provider::name)
    }
}

impl ValueEnum for ProviderChoice {
    fn value_variants<'a>() -> &'a [Self] {
        static CHOICES: LazyLock<Vec<ProviderChoice>> =
            LazyLock::new(|| [None].into_iter().chain(Provider::ALL.map(Some)).map(ProviderChoice).collect());
        &CHOICES
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name()))
    }
}

impl<'de> Deserialize<'de> for ProviderChoice {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        Self::from_str(&name, true).map_err(|_| {
            let names: Vec<_> = Self::value_variants().iter().map(|choice| format!("`{}`", choice.name())).collect();
            de::Error::custom(format!("unknown provider `{name}`, expected one of: {}", names.join(", ")))
        })
    }
}
