//! Rules in plain words.

use serde::Serialize;

use crate::importance::GradientPooling;
use crate::level::{Level, Levels};
use crate::list::{Rule, RuleList, Term};

/// One line of a rule's conditions, such as `unless` and `"hardly" opposes the answer`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Line {
    pub keyword: &'static str,
    pub text: String,
}

impl RuleList {
    /// What is present comes first, then all the absences as one `unless`.
    pub fn lines(&self, rule: &Rule) -> Vec<Line> {
        let signed = self.source().is_none_or(|source| source.pooling != GradientPooling::L2);
        let line = |keyword, terms: &[Term]| Line { keyword, text: any_of(terms, signed) };
        let mut lines: Vec<Line> = (rule.when.iter().enumerate())
            .map(|(index, terms)| line(if index == 0 { "if" } else { "and" }, terms))
            .collect();
        if !rule.unless.is_empty() {
            lines.push(line("unless", &rule.unless));
        }
        lines
    }

    /// The whole rule in one line.
    pub fn describe(&self, rule: &Rule) -> String {
        let mut parts: Vec<String> =
            self.lines(rule).iter().map(|line| format!("{} {}", line.keyword, line.text)).collect();
        let keyword = if parts.is_empty() { "otherwise" } else { "then" };
        parts.push(format!("{keyword} {}", rule.label));
        parts.join("; ")
    }
}

fn any_of(terms: &[Term], signed: bool) -> String {
    let mut by_levels: Vec<(Levels, Vec<String>)> = Vec::new();
    for term in terms {
        let name = format!("\"{}\"", term.skipgram);
        match by_levels.iter_mut().find(|(levels, _)| *levels == term.levels) {
            Some((_, names)) => names.push(name),
            None => by_levels.push((term.levels, vec![name])),
        }
    }
    let phrases = by_levels.iter().map(|(levels, names)| {
        let subject = if names.len() > 1 { "any of " } else { "" };
        format!("{subject}{} {}", names.join(", "), predicate(*levels, signed))
    });
    phrases.collect::<Vec<_>>().join(", or ")
}

fn predicate(levels: Levels, signed: bool) -> String {
    let verb = match levels.iter().collect::<Vec<_>>()[..] {
        _ if levels == Levels::ANY || (levels == Levels::SUPPORTING && !signed) => "matters to",
        _ if levels == Levels::SUPPORTING => "supports",
        _ if levels == Levels::OPPOSING => "opposes",
        [Level::StronglySupports] if !signed => "matters much to",
        [Level::Supports] if !signed => "matters little to",
        [Level::StronglySupports] => "strongly supports",
        [Level::Supports] => "weakly supports",
        [Level::Opposes] => "weakly opposes",
        [Level::StronglyOpposes] => "strongly opposes",
        _ => {
            let symbols: Vec<&str> = levels.iter().map(Level::symbol).collect();
            return format!("is at level {}", symbols.join(" or "));
        }
    };
    format!("{verb} the answer")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::file::tests::fixture;

    #[test]
    fn rules_read_as_sentences() {
        let list = fixture();
        let described: Vec<String> = list.rules().iter().map(|rule| list.describe(rule)).collect();
        let expected = [
            r#"if any of "bad", "dull" supports the answer, or "not good" strongly supports the answer; then negative"#,
            r#"if "warm" strongly supports the answer; and "funny" weakly supports the answer; unless "hardly" matters to the answer; then positive"#,
            r#"if any of "fine", "." opposes the answer; then negative"#,
            "otherwise positive",
        ];
        assert_eq!(described, expected);
    }

    #[test]
    fn importances_without_a_sign_are_not_said_to_support() {
        let mut list = fixture();
        list.source.as_mut().unwrap().pooling = GradientPooling::L2;
        assert_eq!(list.lines(&list.rules()[1])[0].text, r#""warm" matters much to the answer"#);
    }
}
