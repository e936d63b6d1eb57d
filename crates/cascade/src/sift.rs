//! Runs texts through a cascade. The router and the command line both answer with this.

use anyhow::anyhow;
use emb_gam_core::head::Head;
use emb_gam_core::model::top_class;
use emb_gam_core::{Explanation, Score};
use rayon::prelude::*;
use smallvec::SmallVec;

use crate::cascade::{Bar, Cascade, Guess};
use crate::familiarity::{Gauge, Unfamiliar};
use crate::patient::PatientTeacher;
use crate::teacher::{Answer, Reply};
use crate::tier::Scorer;

/// One for each tier that saw a text. The usual two need no allocation.
pub(crate) type Guesses = SmallVec<[Guess; 2]>;

const TEXTS_PER_THREAD: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// By its name.
    Tier(&'static str),
    Teacher,
    /// The teacher's earlier answer to the same text.
    Remembered,
    /// A person's label for the same text.
    Corrected,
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
            Self::Tier(name) => name,
            Self::Teacher => "fallback",
            Self::Remembered => "remembered",
            Self::Corrected => "corrected",
            Self::Awaiting => "awaiting",
            Self::Degraded => "degraded",
            Self::Unanswered => "unanswered",
            Self::Abstained => "abstained",
        }
    }

    /// No tier sees such a text, so it says nothing about them.
    pub fn is_looked_up(self) -> bool {
        matches!(self, Self::Remembered | Self::Corrected)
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
    /// The probabilities of each tier that was asked, one tier after another.
    OfEveryTier,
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
    pub sure: Option<&'static str>,
    /// Why no tier could be.
    pub unfamiliar: Option<Unfamiliar>,
    /// As the first tier counts them.
    pub words: usize,
    pub unknown_words: usize,
    pub(crate) guesses: Guesses,
    /// The last tier that did not fail.
    guesser: Option<usize>,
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
            unfamiliar: None,
            words: 0,
            unknown_words: 0,
            guesses: Default::default(),
            guesser: None,
        }
    }

    pub fn remembered(cascade: &Cascade, answer: Answer, scores: Scores) -> Self {
        let mut verdict = Self::unasked(cascade, scores);
        verdict.overrule(answer, scores);
        Self { route: Route::Remembered, ..verdict }
    }

    pub fn corrected(cascade: &Cascade, logits: Vec<f32>, scores: Scores) -> Self {
        let answer = Answer { logits, truncated: false };
        Self { route: Route::Corrected, ..Self::remembered(cascade, answer, scores) }
    }

    /// Takes the next tier's score, which is never sure unless it `counts`.
    fn hear(&mut self, cascade: &Cascade, score: Score, counts: bool, bar: Bar, scores: Scores) {
        let (tier, head) = (self.guesses.len(), self.head);
        let stage = &cascade.stages()[tier];
        let (answer, sureness) = head.read(score.class, score.probabilities);
        self.answer = head.reorder(answer, |class| stage.class_of(class));
        let by_class = score.probabilities.iter().enumerate();
        let by_class = by_class.map(|(class, &probability)| (stage.class_of(class), probability));
        let counts = counts
            && self.unfamiliar.is_none()
            && cascade.rules_out_the_rest(self.answer, by_class.clone());
        let guess = Guess { answer: self.answer, sureness: if counts { sureness } else { 0.0 } };
        self.guesses.push(guess);
        self.guesser = Some(tier);
        (self.class, self.confidence) = (stage.class_of(score.class), score.confidence);
        if tier == 0 {
            (self.words, self.unknown_words) = (score.words, score.unknown_words);
        }
        if scores != Scores::None {
            let start =
                if scores == Scores::OfEveryTier { tier * cascade.labels().len() } else { 0 };
            self.scores.resize(start + cascade.labels().len(), 0.0);
            for (class, probability) in by_class {
                self.scores[start + class] =
                    if scores == Scores::Logits { head.logit(probability) } else { probability };
            }
        }
        if cascade.is_sure(tier, guess, bar) {
            (self.sure, self.route) = (Some(stage.tier.name()), Route::Tier(stage.tier.name()));
        }
    }

    /// One for each tier that saw the text. That of a tier which failed has no sureness.
    pub fn guesses(&self) -> &[Guess] {
        &self.guesses
    }

    /// The tier whose guess this is, until the teacher answers. `None` if no tier has made one.
    pub fn guesser(&self) -> Option<usize> {
        self.guesser
    }

    /// The guess of the tier that was sure, or else of the last.
    pub fn last_guess(&self) -> Guess {
        self.guesser.map(|tier| self.guesses[tier]).unwrap_or_default()
    }

    /// Ends the wait for the teacher, which `None` says could not be heard.
    pub fn settle(&mut self, reply: Option<Reply>, scores: Scores) {
        match reply {
            Some(Reply::Answer(answer)) => self.overrule(answer, scores),
            None if self.guesser.is_some() => self.route = Route::Degraded,
            Some(Reply::NoLabel(_) | Reply::Refused) | None => {
                (self.route, self.confidence) = (Route::Unanswered, 0.0);
                self.scores.fill(0.0);
            }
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
            Scores::Probabilities | Scores::OfEveryTier => probabilities,
            Scores::Logits => logits,
        };
    }
}

/// The cheap part of a cascade, for one batch or thread.
pub struct Sifter<'c> {
    cascade: &'c Cascade,
    scorers: Vec<Box<dyn Scorer + 'c>>,
    gauge: Gauge,
    failure: Option<anyhow::Error>,
}

impl Sifter<'_> {
    /// Each tier gets the texts that none before it was sure of. The rest wait for the teacher.
    /// A tier that fails is passed over, so ask [`Self::check`] afterwards.
    pub fn sift(&mut self, texts: &[impl AsRef<str>], bar: Bar, scores: Scores) -> Vec<Verdict> {
        let (cascade, gauge) = (self.cascade, &mut self.gauge);
        let mut verdicts: Vec<_> =
            texts.iter().map(|_| Verdict::unasked(cascade, scores)).collect();
        for (scorer, stage) in self.scorers.iter_mut().zip(cascade.stages()) {
            let (unsure, texts) = unsure(&mut verdicts, texts);
            let mut unsure = unsure.into_iter();
            let judged = scorer.judge_each(&texts, &mut |score, knows_something| {
                let verdict = unsure.next().expect("a text has one score");
                if let (Some(gate), None) = (&cascade.familiarity, verdict.guesser) {
                    verdict.unfamiliar = gate.judge(score.text, gauge);
                }
                // With nobody to ask, the class balance is the best that there is.
                let counts = knows_something || !cascade.has_teacher();
                verdict.hear(cascade, score, counts, bar, scores);
            });
            if let Err(error) = judged {
                unsure.for_each(|it| it.guesses.push(Guess { answer: it.answer, sureness: 0.0 }));
                self.failure = Some(anyhow!("the {} failed: {error}", stage.tier.name()));
            }
        }
        verdicts
    }

    /// Fails if a tier has since the last time.
    pub fn check(&mut self) -> anyhow::Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }

    /// Why that tier guessed as it did. Its classes are the cascade's.
    pub fn explain(&mut self, text: &str, tier: usize) -> anyhow::Result<Explanation> {
        let stage = &self.cascade.stages()[tier];
        let failed = |error| anyhow!("the {} failed: {error}", stage.tier.name());
        let mut found = self.scorers[tier].explain(text).map_err(failed)?;
        (found.class, found.runner_up) =
            (stage.class_of(found.class), stage.class_of(found.runner_up));
        for (class, probability) in found.probabilities.clone().into_iter().enumerate() {
            found.probabilities[stage.class_of(class)] = probability;
        }
        Ok(found)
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
        Sifter { cascade: self, scorers: scorers.collect(), gauge: Gauge::default(), failure: None }
    }

    /// `keep` takes what is wanted of each verdict, so that a long file never holds them all.
    pub(crate) fn sift_on_every_core<T: Send>(
        &self,
        texts: &[&str],
        bar: Bar,
        scores: Scores,
        keep: impl Fn(Verdict) -> T + Sync,
    ) -> anyhow::Result<Vec<T>> {
        let sift = |sifter: &mut Sifter, texts| {
            let kept: Vec<T> = sifter.sift(texts, bar, scores).into_iter().map(&keep).collect();
            sifter.check().map(|()| kept)
        };
        let shares = texts.par_chunks(TEXTS_PER_THREAD).map_init(|| self.sifter(), sift);
        Ok(shares.collect::<anyhow::Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    /// The whole cascade, with probabilities. The teacher's labels must be in the cascade's order.
    pub fn classify(
        &self,
        texts: &[&str],
        bar: Bar,
        teacher: Option<&PatientTeacher>,
    ) -> anyhow::Result<Vec<Verdict>> {
        let scores = Scores::Probabilities;
        let mut verdicts = self.sift_on_every_core(texts, bar, scores, |verdict| verdict)?;
        let (unsure, texts) = unsure(&mut verdicts, texts);
        let replies = teacher.map(|teacher| teacher.replies(&texts)).transpose()?;
        let mut replies = replies.into_iter().flatten();
        for verdict in unsure.into_iter().filter(|verdict| verdict.route == Route::Awaiting) {
            verdict.settle(replies.next(), scores);
        }
        Ok(verdicts)
    }
}
