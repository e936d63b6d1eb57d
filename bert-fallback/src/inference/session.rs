//! One ONNX Runtime session that every worker runs at once, each on its own thread.
//!
//! Workers never wait for each other inside a batch, no thread spins, and the weights are in
//! memory once.

use std::ffi::CString;
use std::path::Path;
use std::ptr::{self, NonNull};

use ort::AsPointer;
use ort::session::Session;
use ort::session::builder::GraphOptimizationLevel;
use ort::value::{DynValue, Outlet};

use super::custom;
use super::operators::OPERATORS;
use crate::error::{Error, InFile};
use crate::options::{Device, ModelOptions};
use crate::runtime;

pub(super) struct SharedSession(Session);

impl SharedSession {
    /// `is_fused` says that the graph already is as we want it run.
    pub(super) fn open(
        graph: &Path,
        options: &ModelOptions,
        is_fused: bool,
    ) -> Result<Self, Error> {
        let level =
            if is_fused { GraphOptimizationLevel::Level1 } else { GraphOptimizationLevel::All };
        let mut builder = Session::builder(&runtime::environment(options)?)?
            .with_optimization_level(level)?
            .with_intra_threads(1)?
            // A plan is kept for each input shape, and nearly every batch has a new one.
            .with_memory_pattern(false)?
            .with_flush_to_zero()?
            .with_operators(custom::domain(OPERATORS)?)?;
        if !is_fused {
            // A graph that the user quantized has weights that saturate without VNNI.
            builder = builder.with_precise_qmm()?;
        }
        if options.device == Device::Cuda {
            let provider = ort::ep::CUDA::default().build();
            provider.register(&mut builder).map_err(|error| Error::Cuda(error.to_string()))?;
        }
        Ok(Self(builder.commit_from_file(graph).in_file(graph)?))
    }

    pub(super) fn inputs(&self) -> &[Outlet] {
        self.0.inputs()
    }

    pub(super) fn outputs(&self) -> &[Outlet] {
        self.0.outputs()
    }

    /// Takes the inputs and gives the outputs in the order in which the graph declares them.
    pub(super) fn run(&self, inputs: &[DynValue]) -> Result<Vec<DynValue>, Error> {
        assert_eq!(inputs.len(), self.inputs().len());
        let names = |outlets: &[Outlet]| -> Vec<CString> {
            outlets.iter().map(|o| CString::new(o.name()).expect("it came from C")).collect()
        };
        let pointers =
            |names: &[CString]| names.iter().map(|name| name.as_ptr()).collect::<Vec<_>>();
        let (input_names, output_names) = (names(self.inputs()), names(self.outputs()));
        let values: Vec<_> = inputs.iter().map(AsPointer::ptr).collect();
        let mut outputs = vec![ptr::null_mut(); output_names.len()];
        // `ort` wants `&mut` for a run, because some providers are not thread-safe. ONNX Runtime
        // documents concurrent runs on its CPU provider, and CUDA gets a single worker.
        // SAFETY: each array has the length given for it and outlives the call.
        unsafe {
            ort::Error::result_from_status((ort::api().Run)(
                self.0.ptr().cast_mut(),
                ptr::null(),
                pointers(&input_names).as_ptr(),
                values.as_ptr(),
                values.len(),
                pointers(&output_names).as_ptr(),
                outputs.len(),
                outputs.as_mut_ptr(),
            ))?;
        }
        // SAFETY: the run gave us these values to own, and callers drop them before the session.
        let own = |value| unsafe { DynValue::from_ptr(value, Some(self.0.allocator())) };
        Ok(outputs.into_iter().filter_map(NonNull::new).map(own).collect())
    }
}

#[cfg(test)]
mod tests {
    use ort::value::Tensor;

    use super::*;
    use crate::onnx::{Element, Graph, Storage, float, int};

    #[test]
    fn a_kernels_panic_fails_only_its_own_run() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("model.onnx");
        let graph = Graph::new(&path, Element::F32, Storage::Within);
        let rows = graph.input("rows", Element::F32, &["tokens", "width"]);
        let pairs = graph.input("pairs", Element::F32, &["tokens", "twice"]);
        let starts = graph.input("starts", Element::I64, &["texts"]);
        let mixed = graph.op_with(
            "embgam:Attention",
            &[rows, pairs, starts],
            [int("num_heads", 1), float("scale", 1.0)],
        );
        graph.output("mixed", mixed, &["tokens", "width"]);
        graph.save().unwrap();
        let session = SharedSession::open(&path, &ModelOptions::default(), true).unwrap();
        let run = |start: i64| {
            let ones = |width| Tensor::from_array(([1, width], vec![1.0_f32; width])).unwrap();
            let starts = Tensor::from_array(([1], vec![start])).unwrap();
            let outputs = session.run(&[ones(16).into(), ones(32).into(), starts.into()]);
            outputs.map(|all| all[0].try_extract_tensor::<f32>().unwrap().1.to_vec())
        };
        assert!(run(99).unwrap_err().to_string().contains("the kernel panicked"));
        assert_eq!(run(0).unwrap(), [1.0; 16]);
    }
}
