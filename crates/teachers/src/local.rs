//! A BERT in this process.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use bert_fallback::server::Model;
use bert_fallback::{ClassifyError, ModelOptions};
use emb_gam_cascade::Head;
use emb_gam_cascade::teacher::{
    Answer, Call, Expected, Facts, Failure, Replies, Reply, Status, Teacher,
};
use emb_gam_core::labels::ClassOrder;
use emb_gam_core::model::TextSaliency;

use crate::isolate::isolating;
use crate::{Kind, Opened};

#[derive(Clone, Debug, PartialEq)]
pub struct LocalConfig {
    /// A Hugging Face id or a folder.
    pub model: String,
    pub options: ModelOptions,
    pub max_queued_texts: Option<usize>,
}

/// Lets classifiers that name the same model with the same options share it.
#[derive(Default)]
pub struct LocalModels(Vec<(LocalConfig, Arc<Model>)>);

struct Local {
    model: Arc<Model>,
    facts: Facts,
    /// `None` while the model is not the expected one.
    order: ArcSwapOption<ClassOrder>,
}

/// Of a classifier's checkpoint, without loading it.
pub fn labels_and_head(model: &str, options: &ModelOptions) -> anyhow::Result<(Vec<String>, Head)> {
    let (labels, head) = bert_fallback::model_labels(model, options)?;
    let head = head.check(labels.len()).map_err(anyhow::Error::msg)?;
    Ok((labels, head))
}

impl LocalConfig {
    pub fn new(model: &str, options: &ModelOptions) -> Self {
        Self { model: model.to_owned(), options: options.clone(), max_queued_texts: None }
    }

    /// Whether that names this model, by whatever path if it is a folder.
    pub fn is_of(&self, model: &str) -> bool {
        let folder =
            |model: &str| std::path::Path::new(model).canonicalize().unwrap_or(model.into());
        folder(&self.model) == folder(model)
    }

    /// The commit on Hugging Face that it is loaded from; `None` for a folder.
    pub fn commit(&self) -> anyhow::Result<Option<String>> {
        Ok(bert_fallback::model_commit(&self.model, &self.options)?)
    }
}

#[async_trait::async_trait]
impl Kind for LocalConfig {
    fn check_files(&self) -> anyhow::Result<()> {
        Ok(bert_fallback::check_model(&self.model, &self.options)?)
    }

    fn facts(&self, with_fingerprint: bool) -> anyhow::Result<Option<Facts>> {
        let Self { model, options, .. } = self;
        let (labels, head) = labels_and_head(model, options)?;
        let fingerprint =
            with_fingerprint.then(|| bert_fallback::model_fingerprint(model, options));
        let fingerprint = fingerprint.transpose()?.unwrap_or_default();
        Ok(Some(Facts { name: model.clone(), fingerprint, labels, head, ..Facts::default() }))
    }

    /// Returns once the model is warm.
    async fn open(
        &self,
        _: &str,
        expected: Option<Expected>,
        models: &mut LocalModels,
    ) -> anyhow::Result<Opened> {
        let model = match models.0.iter().find(|(loaded, _)| loaded == self) {
            Some((_, model)) => model.clone(),
            None => {
                tracing::info!("loading {}", self.model);
                let Self { model, options, max_queued_texts } = self.clone();
                let load = move || Model::load(&model, &options, max_queued_texts);
                Arc::new(tokio::task::spawn_blocking(load).await??)
            }
        };
        models.0.push((self.clone(), model.clone()));
        let classifier = model.classifier();
        let facts = Facts {
            name: classifier.name().to_owned(),
            fingerprint: classifier.fingerprint().to_owned(),
            labels: classifier.labels().to_vec(),
            head: classifier.head(),
            max_tokens: classifier.max_tokens(),
            cores: model.cores(),
            is_dear: false,
            is_overheard: false,
            metered: None,
            is_pinned: true,
        };
        let as_it_is =
            Expected { labels: facts.labels.clone(), head: facts.head, fingerprints: None };
        let local = Local { model, facts, order: ArcSwapOption::empty() };
        local.expect(expected.unwrap_or(as_it_is));
        Ok(Opened::of(Arc::new(local)))
    }
}

impl Local {
    async fn ask(&self, call: Call<'_>) -> Result<Replies, Failure> {
        let order = self.order.load_full().ok_or(Failure::Unavailable)?;
        let answers = self.model.classify(owned(call.texts), call.priority, call.deadline).await;
        let answers = answers.map_err(|error| match error {
            ClassifyError::Overloaded => Failure::Overloaded,
            ClassifyError::Failed(_) => Failure::Failed,
        })?;
        let reordered = |answer: Option<Answer>| {
            let answer = answer.ok_or(Failure::TimedOut)?;
            let logits = order.apply(&answer.logits).ok_or(Failure::Failed)?;
            Ok(Reply::of(Answer { logits, ..answer }))
        };
        Ok(answers.into_iter().map(reordered).collect())
    }
}

#[async_trait::async_trait]
impl Teacher for Local {
    fn status(&self) -> Status {
        match *self.order.load() {
            Some(_) => Status::Ready(self.seen()),
            None => Status::Unfit(self.facts.clone()),
        }
    }

    fn seen(&self) -> Vec<Facts> {
        vec![self.facts.clone()]
    }

    fn expect(&self, expected: Expected) {
        let order = ClassOrder::between(&self.facts.labels, &expected.labels);
        self.order.store(
            order
                .filter(|_| expected.allows(&self.facts.fingerprint, self.facts.head))
                .map(Arc::new),
        );
    }

    async fn classify(&self, call: Call<'_>) -> Result<Replies, Failure> {
        isolating(call, |call| self.ask(call)).await
    }

    async fn explain(&self, call: Call<'_>) -> Result<Vec<TextSaliency>, Failure> {
        let order = self.order.load_full().ok_or(Failure::Unavailable)?;
        let found = self.model.explain(owned(call.texts)).await.or(Err(Failure::Failed))?;
        let reordered =
            |text: TextSaliency| Some(TextSaliency { logits: order.apply(&text.logits)?, ..text });
        found.into_iter().map(reordered).collect::<Option<_>>().ok_or(Failure::Failed)
    }

    fn replica_counts(&self) -> Vec<(&'static str, usize)> {
        vec![("healthy", 1)]
    }
}

fn owned(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|&text| text.to_owned()).collect()
}
