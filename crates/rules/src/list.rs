//! A decision list, and finding the rule that fires on a text.

use serde::{Deserialize, Serialize};

use crate::corpus::Example;
use crate::function_words::has_content;
use crate::importance::{Provenance, WordImportance};
use crate::level::{Level, Levels};
use crate::skipgram::Skipgrams;

/// What the rules predict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Target {
    /// The model's answer.
    #[default]
    Model,
    /// The model's answer, on texts where the dictionary's confidence is at most `threshold`.
    Forwarded { threshold: f32 },
    /// Whether dictionary and model `agree` or `disagree`.
    Disagreement,
}

/// One condition: a skipgram counts in the text, at one of these levels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Term {
    pub skipgram: String,
    pub levels: Levels,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    /// At least one term of every group must hold.
    pub when: Vec<Vec<Term>>,
    /// None of these may hold.
    pub unless: Vec<Term>,
    pub label: String,
    /// The training texts on which this is the first rule to fire.
    pub support: usize,
    /// Those of them for which `label` is right.
    pub correct: usize,
}

impl Rule {
    /// Every skipgram test counts, alternatives and exceptions included.
    pub fn conditions(&self) -> usize {
        self.when.iter().map(Vec::len).sum::<usize>() + self.unless.len()
    }

    /// Whether it has conditions and yet can fire without any content word in the text.
    pub fn rests_on_no_content_word(&self) -> bool {
        let demands_content = |any: &Vec<Term>| any.iter().all(|term| has_content(&term.skipgram));
        self.conditions() > 0 && !self.when.iter().any(demands_content)
    }
}

/// Rules to be tried in order. The last has no conditions, so one always fires.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RuleList {
    pub(crate) source: Option<Provenance>,
    pub(crate) target: Target,
    pub(crate) skipgrams: Skipgrams,
    /// The absolute importance that parts `+` from `++`, and `-` from `--`.
    pub(crate) strong_above: f32,
    pub(crate) rules: Vec<Rule>,
}

/// The rule that fires on a text.
#[derive(Clone, Debug, PartialEq)]
pub struct Match<'a> {
    /// Its place in the list, from 1.
    pub number: usize,
    pub rule: &'a Rule,
    /// The terms of [`Rule::when`] that hold.
    pub evidence: Vec<Evidence<'a>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Evidence<'a> {
    pub skipgram: &'a str,
    pub level: Level,
    /// Where its words stand among the text's words.
    pub positions: Vec<usize>,
}

impl RuleList {
    /// How to compute the importances that these rules read. It is unknown for a list learned
    /// from another program's saliency, which then cannot be applied to new texts here.
    pub fn source(&self) -> Option<&Provenance> {
        self.source.as_ref()
    }

    pub fn target(&self) -> Target {
        self.target
    }

    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// The first rule that holds, given importances computed as [`Self::source`] says.
    pub fn first_match(&self, words: &[WordImportance]) -> Match<'_> {
        let (words, importances): (Vec<&str>, Vec<f32>) =
            words.iter().map(|word| (word.word.as_str(), word.importance)).unzip();
        self.first_match_in(&words, &importances)
    }

    /// [`Self::first_match`] for a text of a corpus.
    pub fn explain(&self, example: &Example) -> Match<'_> {
        self.first_match_in(&example.words, &example.importances)
    }

    fn first_match_in(&self, words: &[impl AsRef<str>], importances: &[f32]) -> Match<'_> {
        let counted = self.skipgrams.strongest(words, importances);
        let find = |term: &Term| {
            let &(importance, place) = counted.get(&term.skipgram)?;
            let level = Level::of(importance, self.strong_above);
            term.levels.contains(level).then_some((level, place))
        };
        let any_holds = |terms: &Vec<Term>| terms.iter().any(|term| find(term).is_some());
        let (rule, number) = (self.rules.iter().zip(1..))
            .find(|(rule, _)| rule.when.iter().all(any_holds) && !any_holds(&rule.unless))
            .expect("the last rule has no conditions");
        let evidence = rule.when.iter().flatten().filter_map(|term| {
            let (level, place) = find(term)?;
            let positions = place.positions().collect();
            Some(Evidence { skipgram: &term.skipgram, level, positions })
        });
        Match { number, rule, evidence: evidence.collect() }
    }
}

#[cfg(test)]
mod tests {
    use crate::file::tests::fixture;

    fn number(words: &[(&str, f32)]) -> usize {
        let (words, importances): (Vec<&str>, Vec<f32>) = words.iter().copied().unzip();
        fixture().first_match_in(&words, &importances).number
    }

    #[test]
    fn the_first_rule_that_holds_fires() {
        assert_eq!(number(&[("dull", 0.1)]), 1);
        assert_eq!(number(&[("dull", -0.1)]), 4, "the level matters");
        assert_eq!(number(&[("warm", 0.9), ("bad", 0.1)]), 1, "the order matters");
        assert_eq!(number(&[("warm", 0.9), ("funny", 0.1)]), 2);
        assert_eq!(number(&[("warm", 0.9)]), 4, "every group must hold");
        assert_eq!(number(&[("warm", 0.9), ("funny", 0.1), ("hardly", -0.1)]), 4, "an exception");
        assert_eq!(number(&[]), 4);
    }

    #[test]
    fn evidence_names_the_words_of_a_skipgram() {
        let list = fixture();
        let found = list.first_match_in(&["not", "very", "good"], &[2.0, 0.0, -0.5]);
        assert_eq!(found.evidence.len(), 1);
        assert_eq!(found.evidence[0].skipgram, "not good");
        assert_eq!(found.evidence[0].positions, [0, 2]);
    }

    #[test]
    fn one_empty_alternative_makes_a_rule_rest_on_no_content() {
        let list = fixture();
        let empty: Vec<bool> = list.rules.iter().map(|r| r.rests_on_no_content_word()).collect();
        assert_eq!(empty, [false, false, true, false]);
    }
}
