//! Scores and explains texts. Both take the same path, so they cannot disagree.

use emb_gam_core::head::lead;
use emb_gam_core::model::top_class;
use emb_gam_core::words::{Splitter, is_punctuation};
use emb_gam_core::{Contribution, Explanation, Score};

use crate::Student;
use crate::matrix::add_scaled;
use crate::network::Pass;
use crate::vocabulary::Token;

/// Allocates only when a text is longer than any before it.
pub struct Scorer<'s> {
    student: &'s Student,
    splitter: Splitter,
    tokens: Vec<Token>,
    pass: Pass,
    probabilities: Vec<f32>,
}

impl Student {
    /// Make one for a batch or a thread: it reuses its buffers from text to text.
    pub fn scorer(&self) -> Scorer<'_> {
        let (tokens, pass, probabilities) = Default::default();
        Scorer {
            student: self,
            splitter: Splitter::new(self.splitting),
            tokens,
            pass,
            probabilities,
        }
    }
}

impl Scorer<'_> {
    /// Also says whether the student knows a word of the text, or a mark of one that has no words.
    pub fn judge(&mut self, text: &str) -> (Score<'_>, bool) {
        let class = top_class(self.logits(text));
        self.probabilities.clone_from(&self.pass.logits.values);
        self.probabilities.iter_mut().for_each(|logit| *logit /= self.student.temperature);
        self.student.head.activate(&mut self.probabilities);
        let known = || self.tokens.iter().zip(self.splitter.texts()).filter(|(t, _)| t.is_known());
        let knows_something = known().any(|(_, word)| !is_punctuation(word))
            || (known().next().is_some() && self.splitter.texts().all(is_punctuation));
        let score = Score {
            class,
            confidence: self.probabilities[class],
            probabilities: &self.probabilities,
            words: self.tokens.len(),
            unknown_words: self.tokens.iter().filter(|token| !token.is_known()).count(),
            text: &self.splitter,
        };
        (score, knows_something)
    }

    /// A contribution for each word that was read. There is no intercept.
    pub fn explain(&mut self, text: &str) -> Explanation {
        let Score { confidence, words, unknown_words, .. } = self.judge(text).0;
        let Pass { texts, votes, shares, logits, .. } = &mut self.pass;
        let (class, runner_up) = self.student.head.contest(&mut logits.values);
        let contribution = |(at, row): (usize, usize)| Contribution {
            ngram: self.splitter.text(at).to_owned(),
            weight: shares[row] * lead(votes.row(row), (class, runner_up)),
            span: self.splitter.span(at),
            scopes: Vec::new(),
        };
        let contributions: Vec<_> = texts[0].clone().enumerate().map(contribution).collect();
        Explanation {
            class,
            runner_up,
            confidence,
            probabilities: self.probabilities.clone(),
            intercept: 0.0,
            margin: contributions.iter().map(|word| f64::from(word.weight)).sum::<f64>() as f32,
            temperature: self.student.temperature,
            words,
            unknown_words,
            contributions,
        }
    }

    /// Before the temperature.
    pub(crate) fn logits(&mut self, text: &str) -> &[f32] {
        let Student { vocabulary, table, network, .. } = self.student;
        self.tokens.clear();
        vocabulary.read(text, &mut self.splitter, &mut self.tokens);
        self.pass.lay_out([self.tokens.len()].into_iter(), table.columns);
        for (token, row) in self.tokens.iter().zip(1..) {
            let vector = self.pass.stream.row_mut(row);
            vector.copy_from_slice(table.row(token.id as usize));
            token
                .marks()
                .for_each(|mark| add_scaled(vector, 1.0, table.row(vocabulary.ids() + mark)));
        }
        network.forward(&mut self.pass);
        &self.pass.logits.values
    }
}
