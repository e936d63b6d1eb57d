//! Runs texts through a cascade. The router and the command line both answer with this.

use emb_gam_core::Explanation;
use emb_gam_core::model::top_class;
use rayon::prelude::*;

use crate::teacher::Answer;
use crate::{Bar, Cascade, Guess, Head, PatientTeacher, Scorer, TierKind};

pub(crate) const MAX_TIERS: usize = TierKind::ALL.len();
const TEXTS_PER_THREAD: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Tier(TierKind),
    Teacher,
    /// The teacher is needed and has not answered, so this is the last tier's guess.
    Degraded,
    /// No tier is sure and there is no teacher, so this is the last tier's guess.
    Abstained,
}

impl Route {
    /// The spelling in JSON and in metric labels.
    pub fn name(self) -> &'static str {
        match self {
            Self::Tier(kind) => kind.name(),
            Self::Teacher => "fallback",
            Self::Degraded => "degraded",
            Self::Abstained => "abstained",
        }
    }
}

/// What to put in each verdict's `scores`.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Scores {
    #[default]
    None,
    Probabilities,
    /// A cheap tier's are worked back from its probabilities.
    Logits,
}

#[derive(Clone, Debug)]
pub struct Verdict {
    pub route: Route,
    /// The likeliest class, and its probability.
    pub class: usize,
    pub confidence: f32,
    /// The class again, or every one that applies: see [`Head`].
    pub answer: usize,
    pub head: Head,
    /// In the order of the cascade's labels.
    pub scores: Vec<f32>,
    pub truncated: bool,
    /// The teacher replied, but with no label.
    pub is_unlabelled: bool,
    /// The tier that was sure, even if the teacher has answered after all.
    pub sure: Option<TierKind>,
    /// As the first tier counts them.
    pub words: usize,
    pub unknown_words: usize,
    guesses: [Guess; MAX_TIERS],
    tiers_asked: usize,
}

impl Verdict {
    /// One for each tier that saw the text.
    pub fn guesses(&self) -> &[Guess] {
        &self.guesses[..self.tiers_asked]
    }

    /// The guess of the tier that was sure, or else of the last.
    pub fn last_guess(&self) -> Guess {
        self.guesses().last().copied().unwrap_or_default()
    }

    /// A reply that was no label leaves the guess.
    pub fn overrule(&mut self, Answer { logits, truncated }: Answer, scores: Scores) {
        if logits.is_empty() {
            self.is_unlabelled = true;
            return;
        }
        let (class, mut probabilities) = (top_class(&logits), logits.clone());
        self.head.activate(&mut probabilities);
        self.answer = self.head.answer(&logits);
        (self.route, self.class, self.truncated) = (Route::Teacher, class, truncated);
        self.confidence = probabilities[class];
        self.scores = match scores {
            Scores::None => Vec::new(),
            Scores::Probabilities => probabilities,
            Scores::Logits => logits,
        };
    }
}

/// The cheap part of a cascade, for one batch or thread.
pub struct Sifter<'c> {
    cascade: &'c Cascade,
    scorers: Vec<Box<dyn Scorer + 'c>>,
}

impl Sifter<'_> {
    /// Asks the tiers in turn until one is sure. If none is, the verdict waits for the teacher.
    pub fn sift(&mut self, text: &str, bar: Bar, scores: Scores) -> Verdict {
        let (cascade, head) = (self.cascade, self.cascade.head());
        let mut verdict = Verdict {
            route: if cascade.abstains { Route::Abstained } else { Route::Degraded },
            class: 0,
            answer: 0,
            head,
            confidence: 0.0,
            scores: if scores == Scores::None {
                Vec::new()
            } else {
                vec![0.0; cascade.labels().len()]
            },
            truncated: false,
            is_unlabelled: false,
            sure: None,
            words: 0,
            unknown_words: 0,
            guesses: Default::default(),
            tiers_asked: 0,
        };
        for (tier, (stage, scorer)) in cascade.stages().iter().zip(&mut self.scorers).enumerate() {
            let (score, knows_something) = scorer.judge(text);
            // With nobody to ask, the class balance is the best that there is.
            let counts = knows_something || !cascade.has_teacher();
            let (answer, sureness) = head.read(score.class, score.probabilities);
            verdict.answer = head.reorder(answer, |class| stage.class_of(class));
            let guess =
                Guess { answer: verdict.answer, sureness: if counts { sureness } else { 0.0 } };
            (verdict.guesses[tier], verdict.tiers_asked) = (guess, tier + 1);
            (verdict.class, verdict.confidence) = (stage.class_of(score.class), score.confidence);
            if tier == 0 {
                (verdict.words, verdict.unknown_words) = (score.words, score.unknown_words);
            }
            for (class, &probability) in
                score.probabilities[..verdict.scores.len()].iter().enumerate()
            {
                verdict.scores[stage.class_of(class)] = match scores {
                    Scores::Logits => head.logit(probability),
                    Scores::Probabilities | Scores::None => probability,
                };
            }
            if cascade.is_sure(tier, guess, bar) {
                verdict.sure = Some(stage.tier.kind());
                verdict.route = Route::Tier(stage.tier.kind());
                break;
            }
        }
        verdict
    }

    /// Why the last tier that saw the text guessed as it did. Its classes are the cascade's.
    pub fn explain(&mut self, text: &str, verdict: &Verdict) -> Explanation {
        self.explain_tier(text, verdict.tiers_asked - 1)
    }

    pub fn explain_tier(&mut self, text: &str, tier: usize) -> Explanation {
        let (stage, mut found) = (&self.cascade.stages()[tier], self.scorers[tier].explain(text));
        (found.class, found.runner_up) =
            (stage.class_of(found.class), stage.class_of(found.runner_up));
        for (class, probability) in found.probabilities.clone().into_iter().enumerate() {
            found.probabilities[stage.class_of(class)] = probability;
        }
        found
    }
}

impl Cascade {
    pub fn sifter(&self) -> Sifter<'_> {
        let scorers = self.stages().iter().map(|stage| stage.tier.start_scoring());
        Sifter { cascade: self, scorers: scorers.collect() }
    }

    /// The whole cascade, with probabilities. The teacher's labels must be in the cascade's order.
    pub fn classify(
        &self,
        texts: &[&str],
        bar: Bar,
        teacher: Option<&PatientTeacher>,
    ) -> anyhow::Result<Vec<Verdict>> {
        let scores = Scores::Probabilities;
        let sifted = texts.par_iter().with_min_len(TEXTS_PER_THREAD);
        let sifted =
            sifted.map_init(|| self.sifter(), |sifter, text| sifter.sift(text, bar, scores));
        let mut verdicts: Vec<_> = sifted.collect();
        let Some(teacher) = teacher else { return Ok(verdicts) };
        let unsure = verdicts.iter_mut().zip(texts).filter(|(verdict, _)| verdict.sure.is_none());
        let (unsure, texts): (Vec<&mut Verdict>, Vec<&str>) = unsure.unzip();
        for (verdict, answer) in unsure.into_iter().zip(teacher.answers(&texts)?) {
            verdict.overrule(answer, scores);
        }
        Ok(verdicts)
    }
}
