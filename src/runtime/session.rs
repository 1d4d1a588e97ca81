//! Implements [`Backend`] with an ONNX Runtime session.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use half::f16;
use half::slice::HalfFloatSliceExt;
use ort::ep::cuda::ConvAlgorithmSearch;
use ort::ep::{ArbitrarilyConfigurableExecutionProvider, CUDA, OpenVINO, TensorRT};
use ort::memory::Allocator;
use ort::session::builder::{BuilderResult, GraphOptimizationLevel, SessionBuilder};
use ort::session::{HasSelectedOutputs, OutputSelector, RunOptions, Session, SessionInputValue};
use ort::value::{DynTensor, DynValue, Outlet, TensorElementType, TensorRef};

use super::backend::Backend;
use super::library::Runtime;
use super::signature::Signature;
use super::tensor::{DataType, InputTensor, OutputTensor, TensorData};

/// The precision that `configure_tensorrt` selects, for the engine cache key.
pub const TENSORRT_PRECISION: &str = "fp16";
const TENSORRT_WORKSPACE_BYTES: usize = 1 << 30;

/// An execution provider with the parameters that a session on it needs.
#[derive(Clone, Copy)]
pub enum Device<'a> {
    TensorRt { engine_directory: &'a Path },
    Cuda,
    OpenVino,
    Cpu,
}

pub struct OnnxSession {
    session: Session,
    /// Selects only the first output. If that has a static shape, also holds its buffer from the first run on.
    run_options: RunOptions<HasSelectedOutputs>,
    /// Owns the values that the returned [`OutputTensor`] borrows.
    last_output: Option<DynValue>,
    /// The last output converted to `f32`, if the model outputs `f16`.
    f32_output: Vec<f32>,
}

impl OnnxSession {
    /// `onnx_model` is the content of an ONNX file. `thread_count` is the number of intra-operator threads.
    pub fn open(runtime: &Runtime, onnx_model: &[u8], device: Device, thread_count: usize) -> Result<Self> {
        let builder = configure_session(Session::builder(&runtime.environment)?, device, thread_count);
        let session = builder.map_err(|error| anyhow!("{error}"))?.commit_from_memory(onnx_model)?;
        let first_output = session.outputs().first().context("it declares no output")?;
        let selector = OutputSelector::no_default().with(first_output.name());
        let run_options = RunOptions::new()?.with_outputs(selector);
        Ok(Self { session, run_options, last_output: None, f32_output: Vec::new() })
    }

    pub fn read_signature(&self) -> Result<Signature> {
        let [input] = self.session.inputs() else {
            bail!("it has {} inputs, expected 1; export a YOLO detection model", self.session.inputs().len())
        };
        let input_data_type = match input.dtype().tensor_type() {
            Some(TensorElementType::Float32) => DataType::F32,
            Some(TensorElementType::Float16) => DataType::F16,
            Some(TensorElementType::Uint8) => DataType::U8,
            _ => bail!("its input type is {}; export it with float32, float16 or uint8 input", input.dtype()),
        };
        let model_metadata = self.session.metadata()?;
        let read_entry = |key: String| model_metadata.custom(&key).map(|value| (key, value));
        Ok(Signature {
            input_data_type,
            input_shape: get_declared_shape(input),
            output_shape: get_declared_shape(&self.session.outputs()[0]),
            metadata: model_metadata.custom_keys()?.into_iter().filter_map(read_entry).collect(),
        })
    }

    /// Returns the first output.
    fn run_session(&mut self, input: &InputTensor) -> Result<DynValue> {
        let shape = input.spec.shape();
        let input_value: SessionInputValue = match &input.data {
            TensorData::F32(values) => TensorRef::from_array_view((shape, &values[..]))?.into(),
            TensorData::F16(values) => TensorRef::from_array_view((shape, &values[..]))?.into(),
            TensorData::U8(values) => TensorRef::from_array_view((shape, &values[..]))?.into(),
        };
        let mut outputs = self.session.run_with_options([input_value], &self.run_options)?.into_iter();
        let (_, output) = outputs.next().context("the model returned no output")?;
        Ok(output)
    }

    /// Makes later runs reuse one output buffer, if `output` shows that the declared shape is static.
    fn preallocate_static_output(&mut self, output: &DynValue) -> Result<()> {
        let declared = &self.session.outputs()[0];
        if declared.dtype().tensor_shape() == Some(output.shape()) {
            let buffer = DynTensor::new(&Allocator::default(), *output.data_type(), output.shape().clone())?;
            let selector = OutputSelector::no_default().with(declared.name()).preallocate(declared.name(), buffer);
            self.run_options = RunOptions::new()?.with_outputs(selector);
        }
        Ok(())
    }
}

impl Backend for OnnxSession {
    fn run_unchecked(&mut self, input: &InputTensor) -> Result<OutputTensor<'_>> {
        let output = self.run_session(input)?;
        let is_first_run = self.last_output.is_none();
        if is_first_run {
            self.preallocate_static_output(&output)?;
        }
        let output = self.last_output.insert(output);

        let (row_count, column_count) = match output.shape()[..] {
            [(1..), rows, columns] | [rows, columns] => (rows as usize, columns as usize),
            _ => bail!(
                "its output has shape {}, expected [batch, rows, columns] or [rows, columns]; \
                 export a YOLO detection model",
                output.shape()
            ),
        };
        let value_count = row_count * column_count;
        let values = if *output.data_type() == TensorElementType::Float16 {
            let (_, f16_values) = output.try_extract_tensor::<f16>()?;
            self.f32_output.resize(value_count, 0.0);
            f16_values[..value_count].convert_to_f32_slice(&mut self.f32_output);
            &self.f32_output[..]
        } else {
            let (_, f32_values) = output.try_extract_tensor::<f32>()?;
            &f32_values[..value_count]
        };
        Ok(OutputTensor { row_count, column_count, values })
    }
}

/// Empty if the input or output is not a tensor.
fn get_declared_shape(outlet: &Outlet) -> Vec<i64> {
    outlet.dtype().tensor_shape().map(|shape| shape.to_vec()).unwrap_or_default()
}

#[expect(clippy::result_large_err, reason = "the type is ort's")]
fn configure_session(builder: SessionBuilder, device: Device, thread_count: usize) -> BuilderResult {
    let providers = match device {
        // CUDA runs the nodes that TensorRT does not support.
        Device::TensorRt { engine_directory } => {
            vec![configure_tensorrt(engine_directory).build(), configure_cuda().build()]
        }
        Device::Cuda => vec![configure_cuda().build()],
        Device::OpenVino => vec![configure_openvino(thread_count).build()],
        Device::Cpu => Vec::new(),
    };
    // By default, a provider that fails to register is only logged, and the session falls back to the CPU.
    let providers: Vec<_> = providers.into_iter().map(|provider| provider.error_on_failure()).collect();
    let optimisation_level = match device {
        // OpenVINO optimises the graph itself.
        Device::OpenVino => GraphOptimizationLevel::Disable,
        // Older runtimes reject `Level3`.
        _ => GraphOptimizationLevel::All,
    };
    builder
        .with_execution_providers(providers)?
        .with_optimization_level(optimisation_level)?
        .with_intra_threads(thread_count)?
        // On the CPU, a memory pattern would leave a second copy of a run's buffers in the arena.
        .with_memory_pattern(!matches!(device, Device::Cpu))?
        // Without this, the arena would hold a second copy of the weights.
        .with_config_entry("session.use_device_allocator_for_initializers", "1")?
        // Threads spin-wait between the nodes of a run, but release the cores to the video decoder between runs.
        .with_config_entry("session.force_spinning_stop", "1")?
        // Limits the spin-waiting before a session's first run, while the next model is loading.
        .with_config_entry("session.intra_op.spin_duration_us", "500")?
        .with_flush_to_zero()
}

/// CUDA graphs stay disabled: without fixed device buffers, every frame would return the first frame's output.
fn configure_tensorrt(engine_directory: &Path) -> TensorRT {
    TensorRT::default()
        .with_fp16(true)
        // A transformer's squared activations can exceed 65,504, the FP16 maximum.
        .with_layer_norm_fp32_fallback(true)
        .with_max_workspace_size(TENSORRT_WORKSPACE_BYTES)
        .with_engine_cache(true)
        .with_engine_cache_path(engine_directory.display())
}

/// The default exhaustive search for convolution algorithms is slow and needs more memory than a Jetson has.
fn configure_cuda() -> CUDA {
    CUDA::default().with_conv_algorithm_search(ConvAlgorithmSearch::Heuristic)
}

/// The provider defaults to float32. bfloat16 is requested only if the CPU supports it, since it would be emulated.
fn configure_openvino(thread_count: usize) -> OpenVINO {
    #[cfg(target_arch = "x86_64")]
    let precision = if is_x86_feature_detected!("avx512bf16") { "bf16" } else { "f32" };
    #[cfg(not(target_arch = "x86_64"))]
    let precision = "f32";
    // CPU pinning would put the thread of every session on the first core.
    let config = serde_json::json!({"CPU": {"INFERENCE_PRECISION_HINT": precision, "ENABLE_CPU_PINNING": "NO"}});
    OpenVINO::default()
        .with_device_type("CPU")
        .with_num_threads(thread_count)
        .with_arbitrary_config("load_config", config.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gpu_options_do_not_enable_cuda_graphs() {
        let options = format!("{:?} {:?}", configure_tensorrt(Path::new("engine")), configure_cuda());
        assert!(options.contains("trt_fp16_enable") && options.contains("cudnn_conv_algo_search"), "{options}");
        assert!(!options.contains("cuda_graph"), "{options}");
    }

    #[test]
    fn tensorrt_keeps_layer_norms_in_float32() {
        let options = format!("{:?}", configure_tensorrt(Path::new("engine")));
        assert!(options.contains("trt_layer_norm_fp32_fallback"), "{options}");
    }
}
