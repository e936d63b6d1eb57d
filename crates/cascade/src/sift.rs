//! Runs texts through a cascade. The router and the command line both answer with this.

use emb_gam_core::model::top_class;
use emb_gam_core::{Explanation, Score};
use rayon::prelude::*;

use crate::teacher::{Answer, Reply};
use crate::{Bar, Cascade, Guess, Head, PatientTeacher, Scorer, TierKind};

pub(crate) const MAX_TIERS: usize = TierKind::ALL.len();
const TEXTS_PER_THREAD: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Tier(TierKind),
    Teacher,
    /// No tier is sure, and the teacher is yet to be heard. No caller is ever given this.
    Awaiting,
    /// The teacher could not be heard, so this is the last tier's guess.
    Degraded,
    /// The teacher cannot answer this one text, so it has no label.
    Unanswered,
    /// No tier is sure and there is no teacher, so this is the last tier's guess.
    Abstained,
}

impl Route {
    /// The spelling in JSON and in metric labels.
    pub fn name(self) -> &'static str {
        match self {
            Self::Tier(kind) => kind.name(),
            Self::Teacher => "fallback",
            Self::Awaiting => "awaiting",
            Self::Degraded => "degraded",
            Self::Unanswered => "unanswered",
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
    /// The likeliest class, and its probability. Of an unanswered text, a guess to give to nobody.
    pub class: usize,
    pub confidence: f32,
    /// The class again, or every one that applies: see [`Head`].
    pub answer: usize,
    pub head: Head,
    /// In the order of the cascade's labels.
    pub scores: Vec<f32>,
    pub truncated: bool,
    /// The tier that was sure, even if the teacher has answered after all.
    pub sure: Option<TierKind>,
    /// As the first tier counts them.
    pub words: usize,
    pub unknown_words: usize,
    guesses: [Guess; MAX_TIERS],
    tiers_asked: usize,
}

impl Verdict {
    fn unasked(cascade: &Cascade, scores: Scores) -> Self {
        Self {
            route: if cascade.abstains { Route::Abstained } else { Route::Awaiting },
            class: 0,
            answer: 0,
            head: cascade.head(),
            confidence: 0.0,
            scores: vec![0.0; if scores == Scores::None { 0 } else { cascade.labels().len() }],
            truncated: false,
            sure: None,
            words: 0,
            unknown_words: 0,
            guesses: Default::default(),
            tiers_asked: 0,
        }
    }

    /// Takes the next tier's score, which is never sure unless it `counts`.
    fn hear(&mut self, cascade: &Cascade, score: Score, counts: bool, bar: Bar, scores: Scores) {
        let (tier, head) = (self.tiers_asked, self.head);
        let stage = &cascade.stages()[tier];
        let (answer, sureness) = head.read(score.class, score.probabilities);
        self.answer = head.reorder(answer, |class| stage.class_of(class));
        let guess = Guess { answer: self.answer, sureness: if counts { sureness } else { 0.0 } };
        (self.guesses[tier], self.tiers_asked) = (guess, tier + 1);
        (self.class, self.confidence) = (stage.class_of(score.class), score.confidence);
        if tier == 0 {
            (self.words, self.unknown_words) = (score.words, score.unknown_words);
        }
        for (class, &probability) in score.probabilities[..self.scores.len()].iter().enumerate() {
            self.scores[stage.class_of(class)] = match scores {
                Scores::Logits => head.logit(probability),
                Scores::Probabilities | Scores::None => probability,
            };
        }
        if cascade.is_sure(tier, guess, bar) {
            self.sure = Some(stage.tier.kind());
            self.route = Route::Tier(stage.tier.kind());
        }
    }

    /// One for each tier that saw the text.
    pub fn guesses(&self) -> &[Guess] {
        &self.guesses[..self.tiers_asked]
    }

    /// The guess of the tier that was sure, or else of the last.
    pub fn last_guess(&self) -> Guess {
        self.guesses().last().copied().unwrap_or_default()
    }

    /// Ends the wait for the teacher, which `None` says could not be heard.
    pub fn settle(&mut self, reply: Option<Reply>, scores: Scores) {
        match reply {
            Some(Reply::Answer(answer)) => self.overrule(answer, scores),
            Some(Reply::NoLabel(_) | Reply::Refused) => {
                (self.route, self.confidence) = (Route::Unanswered, 0.0);
                self.scores.fill(0.0);
            }
            None => self.route = Route::Degraded,
        }
    }

    fn overrule(&mut self, Answer { logits, truncated }: Answer, scores: Scores) {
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
    /// Each tier gets the texts that none before it was sure of. The rest wait for the teacher.
    pub fn sift(&mut self, texts: &[impl AsRef<str>], bar: Bar, scores: Scores) -> Vec<Verdict> {
        let cascade = self.cascade;
        let mut verdicts: Vec<_> =
            texts.iter().map(|_| Verdict::unasked(cascade, scores)).collect();
        for scorer in &mut self.scorers {
            let (unsure, texts) = unsure(&mut verdicts, texts);
            let mut unsure = unsure.into_iter();
            scorer.judge_each(&texts, &mut |score, knows_something| {
                // With nobody to ask, the class balance is the best that there is.
                let counts = knows_something || !cascade.has_teacher();
                let verdict = unsure.next().expect("a text has one score");
                verdict.hear(cascade, score, counts, bar, scores);
            });
        }
        verdicts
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

pub(crate) fn unsure<'v, 't>(
    verdicts: &'v mut [Verdict],
    texts: &'t [impl AsRef<str>],
) -> (Vec<&'v mut Verdict>, Vec<&'t str>) {
    let mut unsure = (Vec::with_capacity(texts.len()), Vec::with_capacity(texts.len()));
    let all = verdicts.iter_mut().zip(texts.iter().map(AsRef::as_ref));
    unsure.extend(all.filter(|(verdict, _)| verdict.sure.is_none()));
    unsure
}

impl Cascade {
    pub fn sifter(&self) -> Sifter<'_> {
        let scorers = self.stages().iter().map(|stage| stage.tier.start_scoring());
        Sifter { cascade: self, scorers: scorers.collect() }
    }

    pub(crate) fn sift_on_every_core(
        &self,
        texts: &[&str],
        bar: Bar,
        scores: Scores,
    ) -> impl ParallelIterator<Item = Verdict> {
        let shares = texts.par_chunks(TEXTS_PER_THREAD);
        let sift = move |sifter: &mut Sifter, texts| sifter.sift(texts, bar, scores);
        shares.map_init(|| self.sifter(), sift).flatten_iter()
    }

    /// The whole cascade, with probabilities. The teacher's labels must be in the cascade's order.
    pub fn classify(
        &self,
        texts: &[&str],
        bar: Bar,
        teacher: Option<&PatientTeacher>,
    ) -> anyhow::Result<Vec<Verdict>> {
        let scores = Scores::Probabilities;
        let mut verdicts: Vec<_> = self.sift_on_every_core(texts, bar, scores).collect();
        let (unsure, texts) = unsure(&mut verdicts, texts);
        let replies = teacher.map(|teacher| teacher.replies(&texts)).transpose()?;
        let mut replies = replies.into_iter().flatten();
        for verdict in unsure.into_iter().filter(|verdict| verdict.route == Route::Awaiting) {
            verdict.settle(replies.next(), scores);
        }
        Ok(verdicts)
    }
}
