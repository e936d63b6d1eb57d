//! `embgam.v1.RouterService`.

use std::sync::Arc;

use emb_gam_cascade::Scores;
use emb_gam_proto::v1::router_service_server::RouterService;
use emb_gam_proto::v1::{
    ClassifyRequest, ClassifyResponse, ClassifyStreamRequest, ClassifyStreamResponse,
    DescribeRequest, DescribeResponse, FeedbackRequest, FeedbackResponse, Limits,
};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use tokio_util::task::AbortOnDropHandle;
use tonic::{Request, Response, Status, Streaming};

use super::calls::{Front, grpc_caller};
use crate::classifier::{Batch, Caller, MAX_SALIENCY_TEXTS};
use crate::service::Service;

/// Batches of one stream that are worked on at once, so that single texts still share model runs.
const STREAM_DEPTH: usize = 16;

#[tonic::async_trait]
impl RouterService for Front {
    async fn classify(
        &self,
        request: Request<ClassifyRequest>,
    ) -> Result<Response<ClassifyResponse>, Status> {
        let caller = grpc_caller(&request);
        classify(&self.0, request.into_inner(), caller).await.map(Response::new)
    }

    type ClassifyStreamStream = BoxStream<'static, Result<ClassifyStreamResponse, Status>>;

    async fn classify_stream(
        &self,
        request: Request<Streaming<ClassifyStreamRequest>>,
    ) -> Result<Response<Self::ClassifyStreamStream>, Status> {
        let (service, caller) = (self.0.clone(), grpc_caller(&request));
        // One stream may have no more texts under way than one batch may, or a client that writes
        // ahead would overload an idle fallback.
        let room = Arc::new(tokio::sync::Semaphore::new(service.limits.max_texts));
        let most = service.limits.max_texts;
        let admitted = until_draining(request.into_inner(), &service).then(move |message| {
            let texts = message.as_ref().map_or(0, |batch| batch.texts.len().min(most));
            let room = room.clone();
            async move { (message, room.acquire_many_owned(texts as u32).await) }
        });
        let answers = admitted.map(move |(message, permit)| {
            let (service, caller) = (service.clone(), caller.clone());
            async move {
                let _permit = permit;
                let ClassifyStreamRequest {
                    texts,
                    classifier,
                    min_threshold,
                    explain,
                    probabilities,
                } = message?;
                let request =
                    ClassifyRequest { texts, classifier, min_threshold, explain, probabilities };
                let ClassifyResponse { predictions, version, threshold, labels } =
                    classify(&service, request, caller).await?;
                Ok(ClassifyStreamResponse { predictions, version, threshold, labels })
            }
        });
        // Each is a task of its own, so that its deadline holds while the client reads nothing.
        let tasks = answers.map(|answer| AbortOnDropHandle::new(tokio::spawn(answer)));
        let answers = tasks.buffered(STREAM_DEPTH).map(|ended| {
            ended.unwrap_or_else(|_| Err(Status::internal("the router failed: its log says why")))
        });
        Ok(Response::new(answers.boxed()))
    }

    async fn feedback(
        &self,
        request: Request<FeedbackRequest>,
    ) -> Result<Response<FeedbackResponse>, Status> {
        let (headers, _, request) = request.into_parts();
        super::operating::feedback(&self.0, headers.as_ref(), request).await.map(Response::new)
    }

    async fn describe(
        &self,
        request: Request<DescribeRequest>,
    ) -> Result<Response<DescribeResponse>, Status> {
        let classifier = self.0.classifier(&request.get_ref().classifier)?;
        let (snapshot, limits) = (classifier.snapshot(), self.0.limits);
        let own = snapshot.thresholds(0).unwrap_or_default().class_thresholds;
        let own = own.into_iter().map(|(label, value)| (label, value as f32));
        Ok(Response::new(DescribeResponse {
            classifier: classifier.name().to_owned(),
            labels: snapshot.labels.to_vec(),
            multi_label: !snapshot.cascade.head().is_single(),
            version: snapshot.version.clone(),
            dictionary_version: snapshot.dictionary_version().to_owned(),
            threshold: snapshot.threshold(),
            class_thresholds: own.collect(),
            limits: Some(Limits {
                max_texts: limits.max_texts as u32,
                max_text_bytes: limits.max_text_bytes as u32,
                max_message_bytes: limits.max_message_bytes as u32,
                max_saliency_texts: MAX_SALIENCY_TEXTS as u32,
            }),
            classifiers: self.0.names(),
            memory_bytes: memory_stats::memory_stats().map_or(0, |now| now.physical_mem as u64),
        }))
    }
}

async fn classify(
    service: &Service,
    request: ClassifyRequest,
    caller: Caller,
) -> Result<ClassifyResponse, Status> {
    let ClassifyRequest { texts, classifier, min_threshold, explain, probabilities } = request;
    let scores = if probabilities { Scores::Probabilities } else { Scores::None };
    let batch = Batch { texts, min_threshold, explain, scores, caller };
    Ok(service.classify(&classifier, batch).await?)
}

/// A stream could hold a drain up for ever, so it ends with a status that says to reconnect.
fn until_draining<T: Send + 'static>(
    messages: Streaming<T>,
    service: &Arc<Service>,
) -> impl Stream<Item = Result<T, Status>> + use<T> {
    let stopping = Box::pin(service.lifecycle.stopping());
    stream::unfold(Some((messages, stopping)), |state| async {
        let (mut messages, mut stopping) = state?;
        tokio::select! {
            biased;
            () = &mut stopping => {
                Some((Err(Status::unavailable("the router is stopping: open a new stream")), None))
            }
            message = messages.next() => Some((message?, Some((messages, stopping)))),
        }
    })
}
