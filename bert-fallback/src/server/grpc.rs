//! `embgam.fallback.v1.FallbackService`.

use std::sync::Arc;
use std::time::Duration;

use emb_gam_core::calls::{Answer, Priority};
use emb_gam_core::head::Head;
use emb_gam_core::model::{self, top_class};
use emb_gam_proto::fallback::fallback_service_server::{
    FallbackService, FallbackServiceServer, SERVICE_NAME,
};
use emb_gam_proto::fallback::*;
use emb_gam_serving::deadline::{give_up_on, grpc_timeout};
use emb_gam_serving::limits::Limits;
use emb_gam_serving::{GrpcServices, Lifecycle, TraceContext};
use tonic::service::Routes;
use tonic::{Request, Response, Status};

use super::{ExplainError, MAX_EXPLAINED_TEXTS, Model};
use crate::ClassifyError;

pub(super) const LIMITS: Limits =
    Limits { max_texts: 4096, max_text_bytes: 64 << 10, max_message_bytes: 4 << 20 };

/// More than the tags, lengths and fixed-size fields of one prediction or label.
const ITEM_OVERHEAD: usize = 32;

struct Service {
    model: Arc<Model>,
    lifecycle: Lifecycle,
    max_texts: usize,
}

pub(super) fn services(model: Arc<Model>, lifecycle: Lifecycle) -> GrpcServices {
    let max_texts = texts_per_response(model.labels()).clamp(1, LIMITS.max_texts);
    let service = FallbackServiceServer::new(Service { model, lifecycle, max_texts });
    GrpcServices {
        routes: Routes::new(service.max_decoding_message_size(LIMITS.max_message_bytes)),
        described: vec![(SERVICE_NAME, DESCRIPTORS)],
    }
}

#[tonic::async_trait]
impl FallbackService for Service {
    async fn classify(
        &self,
        request: Request<ClassifyRequest>,
    ) -> Result<Response<ClassifyResponse>, Status> {
        let _working = self.lifecycle.working();
        let trace = TraceContext::read(request.metadata().as_ref());
        let patience = request.get_ref().patience_ms.map(Duration::from_millis);
        let timeout = patience.or(grpc_timeout(request.metadata().as_ref()));
        let deadline = timeout.and_then(|timeout| give_up_on(&request, timeout));
        let ClassifyRequest { texts, background, .. } = request.into_inner();
        tracing::debug!(texts = texts.len(), background, trace_id = trace.trace_id(), "request");
        check(&texts, self.max_texts)?;
        let priority = if background { Priority::Background } else { Priority::Request };
        let answers = self.model.classify(texts, priority, deadline).await;
        let answers = answers.map_err(|error| match error {
            ClassifyError::Overloaded => Status::resource_exhausted(error.to_string()),
            ClassifyError::Failed(_) => Status::internal("the model failed: its log says why"),
        })?;
        if patience.is_none() && answers.iter().any(Option::is_none) {
            return Err(Status::deadline_exceeded("the batch cannot be finished in time"));
        }
        let labels = self.model.labels();
        let predicted = |answer: Option<Answer>| {
            Some(prediction(answer?, labels, self.model.classifier().head()))
        };
        let predictions =
            answers.into_iter().map(predicted).map(Option::unwrap_or_default).collect();
        let fingerprint = self.model.classifier().fingerprint().to_owned();
        Ok(Response::new(ClassifyResponse { predictions, labels: labels.to_vec(), fingerprint }))
    }

    async fn explain(
        &self,
        request: Request<ExplainRequest>,
    ) -> Result<Response<ExplainResponse>, Status> {
        let _working = self.lifecycle.working();
        let trace = TraceContext::read(request.metadata().as_ref());
        let texts = request.into_inner().texts;
        tracing::debug!(texts = texts.len(), trace_id = trace.trace_id(), "request to explain");
        check(&texts, MAX_EXPLAINED_TEXTS)?;
        let found = self.model.explain(texts).await.map_err(|error| match error {
            ExplainError::Overloaded => Status::resource_exhausted(error.to_string()),
            ExplainError::Unsupported => Status::unimplemented(error.to_string()),
            ExplainError::Failed => Status::internal(error.to_string()),
        })?;
        let texts = found.into_iter().map(saliency).collect();
        Ok(Response::new(ExplainResponse { texts, labels: self.model.labels().to_vec() }))
    }

    async fn describe(
        &self,
        _: Request<DescribeRequest>,
    ) -> Result<Response<DescribeResponse>, Status> {
        let classifier = self.model.classifier();
        Ok(Response::new(DescribeResponse {
            model: classifier.name().to_owned(),
            fingerprint: classifier.fingerprint().to_owned(),
            labels: classifier.labels().to_vec(),
            max_tokens: classifier.max_tokens() as u32,
            max_texts: self.max_texts as u32,
            max_text_bytes: LIMITS.max_text_bytes as u32,
            max_message_bytes: LIMITS.max_message_bytes as u32,
            max_explained_texts: MAX_EXPLAINED_TEXTS as u32,
            queued_texts: classifier.queue.waiting() as u32,
            serving: self.lifecycle.is_ready(),
            cores: self.model.cores() as u32,
            multi_label: !classifier.head().is_single(),
        }))
    }
}

fn texts_per_response(labels: &[String]) -> usize {
    let longest = ITEM_OVERHEAD + labels.iter().map(String::len).max().unwrap_or(0);
    let per_text = longest + size_of::<f32>() * labels.len();
    LIMITS.max_message_bytes.saturating_sub(longest * labels.len()) / per_text
}

fn check(texts: &[String], max_texts: usize) -> Result<(), Status> {
    let longest = LIMITS.max_text_bytes;
    let refusal = if texts.len() > max_texts {
        format!("the batch has {} texts, but the limit is {max_texts}", texts.len())
    } else if let Some(index) = texts.iter().position(|text| text.len() > longest) {
        format!("the text at index {index} is over the limit of {longest} bytes")
    } else {
        return Ok(());
    };
    Err(Status::invalid_argument(refusal))
}

fn prediction(Answer { logits, truncated }: Answer, labels: &[String], head: Head) -> Prediction {
    let (class, mut probabilities) = (top_class(&logits), logits.clone());
    head.activate(&mut probabilities);
    Prediction { label: labels[class].clone(), confidence: probabilities[class], logits, truncated }
}

fn saliency(text: model::TextSaliency) -> TextSaliency {
    let token = |model::TokenSaliency { span, l2, sum, dot }| TokenSaliency {
        start: span.start as u32,
        end: span.end as u32,
        l2,
        sum,
        dot,
    };
    TextSaliency { logits: text.logits, tokens: text.tokens.into_iter().map(token).collect() }
}
