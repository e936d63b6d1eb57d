//! Runs a Hugging Face BERT classifier in ONNX Runtime.
