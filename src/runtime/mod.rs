//! ONNX Runtime: the library, sessions, execution providers and the TensorRT engine cache.

mod backend;
pub mod engine_cache;
mod library;
mod library_search;
mod session;
mod signature;
mod tensor;

pub use backend::{Backend, check_output_varies};
pub use engine_cache::EngineKey;
pub use library::Runtime;
pub use library_search::USER_RUNTIME_DIR;
pub use session::{Device, OnnxSession, TENSORRT_PRECISION};
pub use signature::Signature;
pub use tensor::{DataType, InputSpec, InputTensor, OutputTensor, TensorData};
