//! `inference.GRPCInferenceService`.

use emb_gam_proto::inference::grpc_inference_service_server::GrpcInferenceService;
use emb_gam_proto::inference::infer_parameter::ParameterChoice;
use emb_gam_proto::inference::model_infer_response::InferOutputTensor;
use emb_gam_proto::inference::model_metadata_response::TensorMetadata;
use emb_gam_proto::inference::*;
use emb_gam_serving::protobuf::fields;
use tonic::{Request, Response, Status};

use super::{
    EXTENSIONS, INPUT, Inference, MODEL_VERSION, Output, PLATFORM, SERVER_NAME, decode_texts,
    invalid, model, only_input, read_raw_texts,
};
use crate::fronts::calls::{Front, grpc_caller};

type Reply<T> = Result<Response<T>, Status>;

/// The items of an encoded `ModelInferRequest`. Each byte of a packed list may be one.
pub(in crate::fronts) fn count_items(request: &[u8]) -> usize {
    const INPUTS: u32 = 5;
    const OUTPUTS: u32 = 6;
    const SHAPE: u32 = 3;
    const CONTENTS: u32 = 5;
    const BYTES_CONTENTS: u32 = 8;
    let of_contents = |(number, bytes): (u32, &[u8])| match number {
        BYTES_CONTENTS => 1,
        _ => 1 + bytes.len(),
    };
    let of_tensor = |(number, bytes): (u32, &[u8])| match number {
        SHAPE => 1 + bytes.len(),
        CONTENTS => 1 + fields(bytes).map(of_contents).sum::<usize>(),
        _ => 1,
    };
    let of_request = |(number, bytes)| match number {
        INPUTS | OUTPUTS => 1 + fields(bytes).map(of_tensor).sum::<usize>(),
        _ => 1,
    };
    fields(request).map(of_request).sum()
}

#[tonic::async_trait]
impl GrpcInferenceService for Front {
    async fn server_live(&self, _: Request<ServerLiveRequest>) -> Reply<ServerLiveResponse> {
        Ok(Response::new(ServerLiveResponse { live: self.0.lifecycle.is_live() }))
    }

    async fn server_ready(&self, _: Request<ServerReadyRequest>) -> Reply<ServerReadyResponse> {
        Ok(Response::new(ServerReadyResponse { ready: self.0.lifecycle.is_ready() }))
    }

    async fn model_ready(&self, request: Request<ModelReadyRequest>) -> Reply<ModelReadyResponse> {
        let ModelReadyRequest { name, version } = request.get_ref();
        let ready = model(&self.0, name, version).is_ok() && self.0.lifecycle.is_ready();
        Ok(Response::new(ModelReadyResponse { ready }))
    }

    async fn server_metadata(
        &self,
        _: Request<ServerMetadataRequest>,
    ) -> Reply<ServerMetadataResponse> {
        Ok(Response::new(ServerMetadataResponse {
            name: SERVER_NAME.into(),
            version: env!("CARGO_PKG_VERSION").into(),
            extensions: EXTENSIONS.map(String::from).into(),
        }))
    }

    async fn model_metadata(
        &self,
        request: Request<ModelMetadataRequest>,
    ) -> Reply<ModelMetadataResponse> {
        let classifier = model(&self.0, &request.get_ref().name, &request.get_ref().version)?;
        let snapshot = classifier.snapshot();
        let labels = &snapshot.labels;
        let describe = |output: Output| TensorMetadata {
            name: output.name().into(),
            datatype: output.datatype().into(),
            shape: output.shape(-1, labels.len()),
        };
        Ok(Response::new(ModelMetadataResponse {
            name: classifier.name().into(),
            versions: vec![MODEL_VERSION.into()],
            platform: PLATFORM.into(),
            inputs: vec![TensorMetadata {
                name: INPUT.into(),
                datatype: "BYTES".into(),
                shape: vec![-1],
            }],
            outputs: Output::offered(snapshot.cascade.head()).map(describe).collect(),
            properties: [("labels".into(), serde_json::json!(labels).to_string())].into(),
        }))
    }

    async fn model_infer(&self, request: Request<ModelInferRequest>) -> Reply<ModelInferResponse> {
        let caller = grpc_caller(&request);
        let request = request.into_inner();
        let classifier = model(&self.0, &request.model_name, &request.model_version)?;
        let input = only_input(request.inputs)?;
        let texts = match (&request.raw_input_contents[..], input.contents) {
            ([raw], None) => read_raw_texts(raw, self.0.limits)?,
            ([], contents) => {
                decode_texts(contents.unwrap_or_default().bytes_contents.into_iter())?
            }
            _ => Err(invalid("send the input in `contents` or `raw_input_contents`, once"))?,
        };
        let min_threshold = request.parameters.get("min_threshold");
        let min_threshold = match min_threshold.and_then(|given| given.parameter_choice.as_ref()) {
            None => Some(0.0),
            Some(ParameterChoice::DoubleParam(number)) => Some(*number as f32),
            Some(ParameterChoice::Int64Param(number)) => Some(*number as f32),
            // Older clients have no floating-point parameters.
            Some(ParameterChoice::StringParam(text)) => text.parse().ok(),
            Some(_) => None,
        };
        let inference = Inference {
            classifier: classifier.clone(),
            id: &request.id,
            datatype: &input.datatype,
            shape: &input.shape,
            texts,
            min_threshold: min_threshold
                .ok_or_else(|| invalid("min_threshold must be a number"))?,
            outputs: request.outputs.iter().map(|output| output.name.as_str()).collect(),
            caller,
        };
        let (outputs, answer, explanations) = inference.run(&self.0).await?;

        let describe = |output: &Output| InferOutputTensor {
            name: output.name().into(),
            datatype: output.datatype().into(),
            shape: output.shape_in(&answer),
            ..InferOutputTensor::default()
        };
        let version = Some(ParameterChoice::StringParam(answer.version.clone()));
        Ok(Response::new(ModelInferResponse {
            model_name: classifier.name().into(),
            model_version: MODEL_VERSION.into(),
            id: request.id,
            parameters: [("version".into(), InferParameter { parameter_choice: version })].into(),
            outputs: outputs.iter().map(describe).collect(),
            // tritonclient cannot read numbers from `contents`.
            raw_output_contents: outputs
                .iter()
                .map(|output| output.raw(&answer.predictions, &explanations))
                .collect(),
        }))
    }
}
