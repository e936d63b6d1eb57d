//! The fallback in this process.

use bert_fallback::server::Model;
use bert_fallback::{Answer, ClassifyError, Precision};
use emb_gam_core::model::{Classifier, TextSaliency};

use super::{Call, Failure, ModelFacts};
use crate::config::LocalConfig;
use crate::labels::ClassOrder;

pub(crate) struct LocalModel(Model);

impl LocalModel {
    /// Blocks until the model is warm.
    pub(crate) fn load(config: &LocalConfig, precision: Option<Precision>) -> anyhow::Result<Self> {
        Ok(Self(Model::load(&config.model, &config.options(precision), config.max_queued_texts)?))
    }

    pub(crate) fn labels(&self) -> &[String] {
        self.0.labels()
    }

    pub(super) fn facts(&self) -> ModelFacts {
        let classifier = self.0.classifier();
        ModelFacts { name: classifier.name().to_owned(), max_tokens: classifier.max_tokens() }
    }

    pub(super) async fn classify(
        &self,
        call: Call<'_>,
        labels: &[String],
    ) -> Result<Vec<Answer>, Failure> {
        let order = ClassOrder::between(self.labels(), labels).ok_or(Failure::Failed)?;
        let answers = self.0.classify(owned(call.texts), call.priority).await?;
        (answers.into_iter())
            .map(|answer| Ok(Answer { logits: order.apply(&answer.logits)?, ..answer }))
            .collect()
    }

    pub(super) async fn explain(
        &self,
        call: Call<'_>,
        labels: &[String],
    ) -> Result<Vec<TextSaliency>, Failure> {
        let order = ClassOrder::between(self.labels(), labels).ok_or(Failure::Failed)?;
        let found = self.0.explain(owned(call.texts)).await.or(Err(Failure::Failed))?;
        (found.into_iter())
            .map(|text| Ok(TextSaliency { logits: order.apply(&text.logits)?, ..text }))
            .collect()
    }
}

impl From<ClassifyError> for Failure {
    fn from(error: ClassifyError) -> Self {
        match error {
            ClassifyError::Overloaded => Self::Overloaded,
            ClassifyError::Failed(_) => Self::Failed,
        }
    }
}

fn owned(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|&text| text.to_owned()).collect()
}
