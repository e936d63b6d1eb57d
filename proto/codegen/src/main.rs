//! Writes the Rust code of the `.proto` files, and their descriptors for reflection, to a folder.
//! `scripts/generate_stubs.sh` runs it.

use std::path::PathBuf;

use prost::Message;

/// Each package with its file.
const FILES: [(&str, &str); 3] = [
    ("embgam.v1", "embgam/v1/router.proto"),
    ("embgam.fallback.v1", "embgam/fallback/v1/fallback.proto"),
    ("inference", "third_party/inference/inference.proto"),
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, protos, out] = &Vec::from_iter(std::env::args_os().map(PathBuf::from))[..] else {
        return Err("give the folder of the .proto files, and the folder to write".into());
    };
    for (package, file) in FILES {
        let descriptors = protox::compile([file], [protos])?;
        std::fs::write(out.join(format!("{package}.bin")), descriptors.encode_to_vec())?;
        tonic_prost_build::configure()
            .out_dir(out)
            // Most predictions have neither, and a small struct is quicker to fill.
            .boxed(".embgam.v1.Prediction.explanation")
            .boxed(".embgam.v1.Prediction.saliency")
            .compile_fds(descriptors)?;
    }
    Ok(())
}
