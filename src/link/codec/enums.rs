//! Maps the variants of this crate's enums to the values of the protobuf enums.

use anyhow::{Context, Result};

use super::wire;
use crate::types::{EvidenceKind, Fault, IncompleteReason, LocalizationMethod, RecordDetail, TowerStatus};

pub trait ProtoEnum: Sized {
    fn to_proto(self) -> i32;
    /// Fails for a `value` that has no variant, such as an `UNSPECIFIED` value.
    fn from_proto(value: i32) -> Result<Self>;
}

/// Takes this crate's enum, the protobuf enum, and a `Variant = ProtoVariant` pair for each variant.
macro_rules! impl_proto_enum {
    ($enum_type:ident, $proto_type:path, $($variant:ident = $proto_variant:ident,)*) => {
        impl ProtoEnum for $enum_type {
            fn to_proto(self) -> i32 {
                use $proto_type as Proto;
                match self { $(Self::$variant => Proto::$proto_variant as i32),* }
            }

            fn from_proto(value: i32) -> Result<Self> {
                find_variant([$(Self::$variant),*], value, stringify!($enum_type))
            }
        }
    };
}

/// `None` is `SHORTFALL_NONE`.
impl ProtoEnum for Option<IncompleteReason> {
    fn to_proto(self) -> i32 {
        self.map_or(wire::tower_verdict::Shortfall::None as i32, ProtoEnum::to_proto)
    }

    fn from_proto(value: i32) -> Result<Self> {
        (value != Self::None.to_proto()).then(|| IncompleteReason::from_proto(value)).transpose()
    }
}

/// `Complete` becomes `Transmitted`.
impl ProtoEnum for RecordDetail {
    fn to_proto(self) -> i32 {
        use wire::observation::Detail;
        match self {
            Self::Migrated => Detail::Migrated as i32,
            Self::Reduced => Detail::Reduced as i32,
            Self::Transmitted | Self::Complete => Detail::Full as i32,
        }
    }

    fn from_proto(value: i32) -> Result<Self> {
        find_variant([Self::Migrated, Self::Reduced, Self::Transmitted], value, "RecordDetail")
    }
}

fn find_variant<T: ProtoEnum + Copy>(variants: impl IntoIterator<Item = T>, value: i32, enum_name: &str) -> Result<T> {
    let variant = variants.into_iter().find(|variant| variant.to_proto() == value);
    variant.with_context(|| format!("unknown value {value} for the enum {enum_name}"))
}

impl_proto_enum! {
    LocalizationMethod, wire::position::Method,
    Camera = Camera,
    StringLength = StringLength,
    TowerList = TowerList,
    Rangefinder = Rangefinder,
    Triangulated = Triangulated,
}
impl_proto_enum! {
    TowerStatus, wire::tower_verdict::Verdict,
    Defect = Defect,
    NoDefect = NothingFound,
    Incomplete = NotSeenWell,
}
impl_proto_enum! {
    IncompleteReason, wire::tower_verdict::Shortfall,
    TooBrief = TooBrief,
    TooFar = TooFar,
    Blurred = Blurred,
    Dark = Dark,
    TooFewStrings = FewStrings,
    NoOrientation = NoAim,
    DefectNearby = DefectNearby,
    UnknownStringCount = UnknownStringCount,
}
impl_proto_enum! {
    EvidenceKind, wire::photo::View,
    Thumbnail = Thumbnail,
    Crop = Crop,
    Context = Context,
}
impl_proto_enum! {
    Fault, wire::status::Fault,
    Loading = Loading,
    NoCamera = NoCamera,
    Black = Black,
    Overexposed = WashedOut,
    Frozen = Frozen,
    AnalysisFailed = CannotAnalyse,
    TooSlow = TooSlow,
    NoPosition = NoPosition,
    WriteFailed = NotSaving,
    Unacknowledged = Unacknowledged,
    Stopped = Stopped,
    FallbackModel = OldModel,
    SelfTestFailed = DoubtfulModel,
    StartupFailed = CannotStart,
}
