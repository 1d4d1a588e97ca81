//! The input, output and metadata that an ONNX model declares.

use std::collections::HashMap;

use super::tensor::DataType;

/// In both shapes, a negative dimension is dynamic.
pub struct Signature {
    pub input_data_type: DataType,
    pub input_shape: Vec<i64>,
    /// The shape of the first output.
    pub output_shape: Vec<i64>,
    /// The model's custom metadata entries, unparsed.
    pub metadata: HashMap<String, String>,
}
