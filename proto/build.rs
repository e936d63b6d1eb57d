//! Compiles the `.proto` files with protox, so that a build needs no protoc.

use std::path::PathBuf;

use prost::Message;

/// Each file with the module that holds its descriptors for reflection.
const FILES: [(&str, &str); 3] = [
    ("v1", "embgam/v1/router.proto"),
    ("fallback", "embgam/fallback/v1/fallback.proto"),
    ("inference", "third_party/inference/inference.proto"),
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    for (module, file) in FILES {
        println!("cargo::rerun-if-changed={file}");
        let descriptors = protox::compile([file], ["."])?;
        std::fs::write(out.join(format!("{module}.bin")), descriptors.encode_to_vec())?;
        tonic_prost_build::configure()
            // Most predictions have neither, and a small struct is quicker to fill.
            .boxed(".embgam.v1.Prediction.explanation")
            .boxed(".embgam.v1.Prediction.saliency")
            .compile_fds(descriptors)?;
    }
    Ok(())
}
