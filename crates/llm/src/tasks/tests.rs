use serde_json::{Value, json};

use super::*;
use crate::{Api, Digest, PassReason, Passed, Request};

/// Gives its tasks their own requests, as a proxy does.
#[derive(Default)]
struct Traffic {
    lookout: Lookout,
    found: Vec<Found>,
}

impl Traffic {
    fn send(&mut self, turns: &[&str], reply: &str) -> Option<Passed> {
        let messages = turns.iter().map(|turn| json!({"role": "user", "content": turn}));
        let request = Request::read(Api::Chat, json!({"messages": Value::from_iter(messages)}));
        let request = &request.unwrap();
        let sight = Sight { request, slots: &request.slots(Digest::default()) };
        if self.found.iter().any(|found| found.task.text_in(sight.slots).is_some()) {
            return None;
        }
        let heard = Api::Chat.hear(&json!({"choices": [{"message": {"content": reply}}]}));
        self.found.extend(self.lookout.hear(sight, &heard));
        Some(self.lookout.why(sight))
    }

    fn templates(&self) -> Vec<String> {
        let templates = self.found.iter().map(|found| &found.task.template);
        let mut all = Vec::from_iter(templates.map(|it| format!("{}@{}", it.before, it.after)));
        all.sort();
        all
    }
}

/// They share first words, apostrophes and closing punctuation.
fn text(number: usize) -> String {
    let opening = ["How do I", "I'm trying to", "I'd like to", "Hi there,\nplease"][number * 7 % 4];
    format!("{opening} sort out case {number} with my card?")
        .replace("card", ["card", "bill", "fee"][number % 3])
}

fn label(number: usize) -> &'static str {
    ["yes", "No.", "no"][number % 3]
}

#[test]
fn each_template_is_found_exactly_among_others_and_chat() {
    let mut templates = [
        "Is this spam? @",
        "Is this rude? @",
        "Classify \"@\" as yes or no.",
        "<ticket>@</ticket>\nUrgent?",
        "@\n\nIs that a complaint?",
        "Say whether this message is about money. @",
        "请判断：@",
    ];
    let mut traffic = Traffic::default();
    for number in 0..100 {
        for (at, template) in templates.iter().enumerate() {
            traffic.send(&[&template.replace('@', &text(10 * number + at))], label(number));
        }
        traffic.send(&[&format!("{number} times 7")], &(7 * number).to_string());
        traffic.send(&[&format!("A poem on {number}")], &"la ".repeat(100 + number));
    }
    templates.sort();
    assert_eq!(traffic.templates(), templates);
    assert!(
        traffic
            .found
            .iter()
            .all(|it| it.task.classes.labels().len() == 2 && it.lessons.len() >= 32)
    );
}

#[test]
fn the_text_may_be_in_any_turn_and_its_habits_are_no_template() {
    let mut traffic = Traffic::default();
    for number in 0..60 {
        traffic.send(&["Which?", "an example", &text(number)], label(number));
        traffic.send(&[&format!("Ticket:\n{}", text(number)), "Answer now."], label(number));
    }
    assert_eq!(traffic.templates(), ["@", "Ticket:\n@"]);
}

#[test]
fn a_stored_task_still_knows_its_requests_and_replies() {
    let task = TaskFile::load("fixtures/v1.task.json".as_ref()).unwrap();
    let turns = ["Which?", "Ticket:\nnew"].map(|turn| json!({"role": "user", "content": turn}));
    let request = Request::read(Api::Chat, json!({ "messages": turns })).unwrap();
    assert_eq!(task.text_in(&request.slots(Digest::default())), Some("new"));
    assert_eq!(task.classes.reply("yes").unwrap().0.parts[0].content(), "yes");
    assert_eq!(task.name(), "task-e5a5da8fc6");
}

#[test]
fn many_classes_are_a_task_once_they_repeat() {
    let (mut traffic, mut random) = (Traffic::default(), fastrand::Rng::with_seed(1));
    for number in 0..400 {
        let passed = traffic
            .send(&["Which?", &text(number)], &format!(r#"{{"intent": "c{}"}}"#, random.u8(..77)));
        assert!(passed.is_none_or(|it| it.reason == PassReason::NoTask));
    }
    let [Found { task, texts, .. }] = &traffic.found[..] else { panic!() };
    assert!(
        (100..250).contains(texts) && task.classes.labels().iter().all(|it| it.starts_with('c'))
    );
}

#[test]
fn what_is_no_task_says_why_and_takes_little_memory() {
    let (mut traffic, mut last) = (Traffic::default(), Vec::new());
    for number in 0..2000 {
        let (text, long) = (text(number), format!("{number} ").repeat(500));
        last = vec![
            traffic.send(
                &["Why?", &text],
                &json!({"label": "a", "reason": format!("it says {number}")}).to_string(),
            ),
            traffic.send(&["At length", &text], &json!({"label": "a", "why": long}).to_string()),
            traffic.send(&["Same", &text], "ok"),
            traffic.send(&["Chat", &long, &text], &long),
        ];
    }
    let last = Vec::from_iter(last.into_iter().flatten().map(|it| (it.reason, it.field)));
    let free = |field: &str| (PassReason::FreeText, Some(field.to_owned()));
    assert_eq!(
        last,
        [free("reason"), free("why"), (PassReason::OneReply, None), (PassReason::NoTask, None)]
    );
    assert!(traffic.found.is_empty() && traffic.lookout.bytes() < 1 << 20);
}

#[test]
fn replies_that_mean_something_else_never_share_a_class() {
    let said = |content: &str| crate::Said {
        parts: vec![crate::Part::Text(content.into())],
        ..Default::default()
    };
    let mut classes = Classes::new(Naming::usual([&said(r#"{"spam":true}"#)].into_iter()));
    let replies =
        [r#"{"spam": true}"#, r#"{"ham":true}"#, "true", r#"{"spam":"US"}"#, r#"{"spam":"us"}"#];
    for (reply, text) in replies.iter().flat_map(|reply| [(reply, "a"), (reply, "a"), (reply, "b")])
    {
        classes.hear(text, &said(reply), None, None);
    }
    classes.hear("a", &said("a secret"), None, None);
    classes.hear("a", &said("a secret"), None, None);
    let kept =
        classes.labels().iter().map(|label| classes.reply(label).unwrap().0.parts[0].content());
    assert_eq!(Vec::from_iter(kept), replies);
    assert_eq!(
        classes.hear("c", &said("```json\n{\n\"spam\": true}```"), None, None).unwrap(),
        "true"
    );
}
