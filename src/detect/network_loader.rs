//! Opens the inference sessions for a model's networks, and divides the CPU cores among them.

use std::num::NonZero;
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::{Context, Result, anyhow};

use super::metadata::NetworkSpec;
use super::model_files::{ModelFiles, NetworkRole, OnnxFile};
use super::network::SharedBackend;
use crate::config::{Config, Provider};
use crate::runtime::{
    Backend, Device, EngineKey, InputTensor, OnnxSession, Runtime, TENSORRT_PRECISION, check_output_varies,
    engine_cache,
};

/// Limits memory use, since each CPU session holds its own copy of the weights.
const MAX_CPU_WORKERS: usize = 4;
const GPU_SESSION_THREAD_COUNT: usize = 1;

/// How inference is divided among the CPU cores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExecutionMode {
    /// For a live camera: one worker, whose threads all process the same frame.
    Latency,
    /// For one still image: also one worker.
    SingleImage,
    /// For many frames: several workers process different frames, which uses the cores more efficiently.
    Throughput,
    /// For tracked video: as `Throughput`, but the full-frame pass and the tiled pass run concurrently, so their
    /// networks share the cores.
    Pipelined,
}

/// One ONNX model with its open sessions.
pub struct LoadedNetwork {
    pub spec: NetworkSpec,
    /// The row count and the column count.
    pub output_shape: [usize; 2],
    /// One for each worker. Several workers may share a session.
    pub backends: Vec<SharedBackend>,
}

#[derive(Clone, Copy)]
pub struct NetworkLoader<'a> {
    pub runtime: &'a Runtime,
    pub config: &'a Config,
    pub files: &'a ModelFiles,
    pub execution_mode: ExecutionMode,
    pub provider: Provider,
}

impl NetworkLoader<'_> {
    /// Returns the networks in the order of [`ModelFiles::onnx_files`].
    pub fn load_networks(&self) -> Result<Vec<(NetworkRole, LoadedNetwork)>> {
        let load_file = |file: &OnnxFile| Ok((file.role, self.load_network(&file.content)?));
        let networks: Result<_> = match self.provider {
            // In parallel, because loading takes most of the run time for a single image.
            Provider::Cpu => thread::scope(|scope| {
                let handles: Vec<_> =
                    self.iter_enabled_files().map(|file| scope.spawn(move || load_file(file))).collect();
                handles.into_iter().map(|handle| handle.join().expect("a panic ends the process")).collect()
            }),
            // Sequentially, because building several engines at once could exhaust a Jetson's memory.
            _ => self.iter_enabled_files().map(load_file).collect(),
        };
        networks.with_context(|| format!("cannot load the model {} on {}", self.files.name, self.provider.name()))
    }

    /// Omits the networks of the tiled pass if `model.close_look` disables it.
    fn iter_enabled_files(&self) -> impl Iterator<Item = &OnnxFile> {
        self.files.onnx_files.iter().filter(|file| self.config.model.close_look || !file.role.is_tile_only())
    }

    fn load_network(&self, onnx_model: &[u8]) -> Result<LoadedNetwork> {
        let mut network = match self.provider {
            Provider::Cpu => return self.load_cpu_network(onnx_model, Device::Cpu),
            Provider::OpenVino => return self.load_cpu_network(onnx_model, Device::OpenVino),
            Provider::Cuda => self.open_first_session(onnx_model, Device::Cuda, GPU_SESSION_THREAD_COUNT)?,
            Provider::TensorRt => self.load_tensorrt_network(onnx_model)?,
        };
        // A second worker shares the GPU session, and preprocesses the next frame while the GPU runs the current one.
        let shared_session = network.backends[0].clone();
        network.backends.push(shared_session);
        Ok(network)
    }

    fn load_tensorrt_network(&self, onnx_model: &[u8]) -> Result<LoadedNetwork> {
        let key = EngineKey {
            onnx_model,
            precision: TENSORRT_PRECISION,
            input_size: self.config.model.input_size,
            runtime_version: &self.runtime.version,
            platform: &engine_cache::describe_platform(),
        };
        let cache_dir = engine_cache::resolve_cache_dir(&self.config.runtime)?;
        engine_cache::load_or_build(&key.cache_path(&cache_dir), |engine_directory| {
            self.open_first_session(onnx_model, Device::TensorRt { engine_directory }, GPU_SESSION_THREAD_COUNT)
        })
    }

    fn load_cpu_network(&self, onnx_model: &[u8], device: Device) -> Result<LoadedNetwork> {
        let is_cascade = self.iter_enabled_files().count() > 1;
        let core_count = self.count_usable_cores(is_cascade);
        let worker_count = match self.execution_mode {
            ExecutionMode::Latency | ExecutionMode::SingleImage => 1,
            ExecutionMode::Throughput | ExecutionMode::Pipelined => core_count.min(MAX_CPU_WORKERS),
        };
        let threads_per_session = core_count / worker_count;
        let networks_share_cores = self.execution_mode == ExecutionMode::Pipelined && is_cascade;
        let session_count = if networks_share_cores { worker_count.div_ceil(2) } else { worker_count };

        thread::scope(|scope| {
            let open_session = || OnnxSession::open(self.runtime, onnx_model, device, threads_per_session);
            let handles: Vec<_> = (1..session_count).map(|_| scope.spawn(open_session)).collect();
            let mut network = self.open_first_session(onnx_model, device, threads_per_session)?;
            for handle in handles {
                let session = handle.join().expect("a panic ends the process")?;
                network.backends.push(Arc::new(Mutex::new(session)));
            }
            // Each remaining worker shares one of the sessions.
            network.backends.extend_from_within(..worker_count - session_count);
            Ok(network)
        })
    }

    fn count_usable_cores(&self, is_cascade: bool) -> usize {
        if let Some(thread_count) = self.config.runtime.threads {
            return thread_count.get().into();
        }
        let core_count = thread::available_parallelism().map_or(1, NonZero::get);
        // A cascade's small networks gain less from the last core than they lose when the video decoder preempts it.
        let reserves_decoder_core = self.execution_mode == ExecutionMode::Latency && is_cascade;
        if reserves_decoder_core { (core_count - 1).max(1) } else { core_count }
    }

    /// Opens one session, validates the network on it, and returns the network with that session as its only backend.
    fn open_first_session(&self, onnx_model: &[u8], device: Device, thread_count: usize) -> Result<LoadedNetwork> {
        let mut session =
            OnnxSession::open(self.runtime, onnx_model, device, thread_count).map_err(|error| match device {
                Device::Cpu => anyhow!("{error:#}; give --model a complete ONNX file, preferably exported at opset 17"),
                _ => error,
            })?;
        let signature = session.read_signature()?;
        let spec = NetworkSpec::from_signature(&signature, &self.config.model)?;
        // Repeated output is a GPU fault; on a CPU this check would only delay the start.
        if self.provider.is_gpu() {
            check_output_varies(&mut session, spec.input)?;
        }
        let output_shape = match signature.output_shape[..] {
            [_, rows @ (1..), columns @ (1..)] => [rows as usize, columns as usize],
            // Any other declared shape, such as a dynamic one, is resolved by one inference.
            _ => {
                let output = session.run(&InputTensor::new(spec.input))?;
                [output.row_count, output.column_count]
            }
        };
        Ok(LoadedNetwork { spec, output_shape, backends: vec![Arc::new(Mutex::new(session))] })
    }
}
