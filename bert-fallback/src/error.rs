//! What can go wrong, each with its way out.

use std::path::{Path, PathBuf};

/// Why a model could not be loaded or exported.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot find the model `{model}`: {reason}")]
    NotFound { model: String, reason: String },
    #[error("cannot use the model `{model}`: {reason}")]
    Unsupported { model: String, reason: String },
    #[error("{}: {reason}", path.display())]
    File { path: PathBuf, reason: String },
    #[error("cannot load ONNX Runtime: {0}")]
    Runtime(String),
    #[error(
        "cannot use CUDA: {0}. It needs an NVIDIA GPU with its driver, CUDA and cuDNN, and \
         ORT_DYLIB_PATH set to the libonnxruntime in the `onnxruntime-gpu` package; \
         or use --device cpu"
    )]
    Cuda(String),
    #[error("{0}")]
    Setting(String),
    #[error("the model failed: {0}")]
    Inference(String),
}

impl<R> From<ort::Error<R>> for Error {
    fn from(error: ort::Error<R>) -> Self {
        Self::Inference(error.to_string())
    }
}

/// Names the file that a failure concerns.
pub(crate) trait InFile<T> {
    fn in_file(self, path: &Path) -> Result<T, Error>;
}

impl<T, E: ToString> InFile<T> for Result<T, E> {
    fn in_file(self, path: &Path) -> Result<T, Error> {
        self.map_err(|error| Error::File { path: path.to_owned(), reason: error.to_string() })
    }
}

/// Why a loaded model did not answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ClassifyError {
    #[error("the model's queue is full")]
    Overloaded,
    #[error("{0}")]
    Failed(String),
}
