//! The inference interface, and the checks on its output.

use anyhow::{Result, ensure};

use super::tensor::{InputSpec, InputTensor, OutputTensor};

/// Runs one network.
pub trait Backend: Send {
    fn run_unchecked(&mut self, input: &InputTensor) -> Result<OutputTensor<'_>>;

    /// Fails if any output value is not finite. A NaN score passes no threshold, so without this check it would be
    /// indistinguishable from an image without defects.
    fn run(&mut self, input: &InputTensor) -> Result<OutputTensor<'_>> {
        let output = self.run_unchecked(input)?;
        // Unlike `all`, a fold has no early exit and is vectorised.
        let is_finite = output.values.iter().fold(true, |is_finite, value| is_finite & value.is_finite());
        ensure!(
            is_finite,
            "the model's output contains NaN or infinity; export it again, \
             or try --provider cuda if it overflows in FP16"
        );
        Ok(output)
    }
}

/// Runs two different test patterns, which also warms up `backend`, and fails if their outputs are identical.
pub fn check_output_varies(backend: &mut dyn Backend, spec: InputSpec) -> Result<()> {
    let mut input = InputTensor::new(spec);
    let mut run_test_pattern = |multiplier: usize| -> Result<Vec<f32>> {
        let byte_count = spec.size.pixel_count() * 4;
        let rgba: Vec<u8> = (0..byte_count).map(|index| (index * multiplier % 251) as u8).collect();
        input.fill_from_rgba(&rgba, spec.size, [0, 0]);
        Ok(backend.run(&input)?.values.to_vec())
    };
    let first_output = run_test_pattern(7)?;
    let second_output = run_test_pattern(131)?;
    // All zeros is the correct output for any noise input if the network includes non-maximum suppression.
    let is_all_zeros = first_output.iter().all(|&value| value == 0.0);
    ensure!(
        first_output != second_output || is_all_zeros,
        "the model returned the same output for two different input images"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::tensor::{DataType, TensorData};
    use crate::types::Size;

    /// Outputs one value, computed from one element of the input.
    struct FakeBackend<F> {
        compute_output: F,
        output: [f32; 1],
    }

    impl<F: FnMut(f32) -> f32 + Send> Backend for FakeBackend<F> {
        fn run_unchecked(&mut self, input: &InputTensor) -> Result<OutputTensor<'_>> {
            let TensorData::F32(values) = &input.data else { unreachable!() };
            self.output = [(self.compute_output)(values[1])];
            Ok(OutputTensor { row_count: 1, column_count: 1, values: &self.output })
        }
    }

    fn check_fake_backend(compute_output: impl FnMut(f32) -> f32 + Send) -> Result<()> {
        let spec = InputSpec { size: Size::new(8, 8), data_type: DataType::F32, channels_last: false, batch_size: 1 };
        check_output_varies(&mut FakeBackend { compute_output, output: [0.0] }, spec)
    }

    #[test]
    fn backend_that_repeats_its_first_output_is_rejected() {
        assert!(check_fake_backend(|level| level).is_ok());

        let mut first_output = None;
        let error = check_fake_backend(|level| *first_output.get_or_insert(level)).unwrap_err();
        assert!(error.to_string().contains("same output"));
    }

    #[test]
    fn non_finite_output_is_rejected() {
        for output in [f32::NAN, f32::INFINITY] {
            let error = check_fake_backend(|_| output).unwrap_err();
            assert!(error.to_string().contains("NaN or infinity"));
        }
    }
}
