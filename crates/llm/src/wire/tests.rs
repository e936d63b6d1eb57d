use serde_json::{Value, json};

use super::*;
use crate::{Digest, PassReason};

fn request(api: Api, more: Value) -> Result<Request, PassReason> {
    let key = if api == Api::Responses { "input" } else { "messages" };
    let mut body = json!({"model": "m", key: [{"role": "user", "content": "a text"}]});
    body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    Request::read(api, body)
}

#[test]
fn what_is_written_reads_back_the_same_whole_or_streamed() {
    let call = |name: &str| Part::Call { name: name.into(), arguments: r#"{"a":"é\n"}"#.into() };
    for (api, stop) in [(Api::Chat, "stop"), (Api::Responses, ""), (Api::Messages, "tool_use")] {
        for parts in [vec![Part::Text("a\n\"b\"".into())], vec![call("f"), call("g")]] {
            let said = Said { parts, stop: stop.into(), model: "m-1".into(), ..Said::default() };
            for stream in [false, true] {
                let written = request(api, json!({"stream": stream})).unwrap().answer(&said);
                let heard = api.hear(&api.whole(written.body.as_bytes()));
                assert_eq!((heard.outcome, heard.id), (Outcome::Said(said.clone()), written.id));
                let half = &written.body.as_bytes()[..written.body.len() / 3];
                assert_eq!(api.hear(&api.whole(half)).outcome, Outcome::Failed, "{api:?}");
            }
        }
    }
}

#[test]
fn pieces_of_a_stream_are_joined() {
    let call = |function: Value| json!({"choices": [{"delta": {"tool_calls": [{"index": 0, "function": function}]}}]});
    let chunks = [
        json!({"choices": [], "model": ""}),
        call(json!({"name": "f", "arguments": ""})),
        call(json!({"arguments": "{\"a\""})),
        call(json!({"name": null, "arguments": ":1}"})),
        json!({"choices": [{"delta": {}, "finish_reason": "tool_calls"}]}),
        json!({"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 20}}),
    ];
    let body: String = chunks.map(|chunk| format!(": ping\r\n\r\ndata:{chunk}\r\n\r\n")).concat();
    let Heard { outcome: Outcome::Said(said), usage, .. } =
        Api::Chat.hear(&Api::Chat.whole(body.as_bytes()))
    else {
        panic!()
    };
    assert_eq!(said.parts, [Part::Call { name: "f".into(), arguments: "{\"a\":1}".into() }]);
    assert_eq!(usage, Some(Usage { input: 9, output: 11, ..Usage::default() }));
    let broken = body + "data: {\"error\": {\"message\": \"no\"}}\n\n";
    assert_eq!(Api::Chat.hear(&Api::Chat.whole(broken.as_bytes())).outcome, Outcome::Failed);
}

#[test]
fn only_what_can_change_a_reply_changes_the_key() {
    let key = |more: Value| request(Api::Chat, more).unwrap().slots(Digest::default())[0].0;
    let parts = json!([{"content": [{"type": "text", "text": "other"}], "role": "user"}]);
    for same in [
        json!({"stream": true, "stream_options": {"include_usage": true}, "user": "u", "seed": 1}),
        json!({"store": true, "metadata": {"id": "7"}, "frequency_penalty": 0, "n": 1}),
        json!({"max_tokens": 9, "tools": [], "logprobs": false, "stop": null, "messages": parts}),
    ] {
        assert_eq!(key(same.clone()), key(json!({})), "{same}");
    }
    for other in [
        json!({"model": "m-2"}),
        json!({"temperature": 0}),
        json!({"frequency_penalty": 1}),
        json!({"response_format": {"type": "json_object"}}),
        json!({"an_option_of_tomorrow": false}),
        json!({"messages": [{"role": "system", "content": "a text"}]}),
    ] {
        assert_ne!(key(other.clone()), key(json!({})), "{other}");
    }
}

#[test]
fn what_no_task_could_have_is_named() {
    let image = json!([{"role": "user", "content": [{"type": "image_url", "image_url": {}}]}]);
    for (api, more, reason) in [
        (Api::Chat, json!({"n": 2}), PassReason::ManyChoices),
        (Api::Chat, json!({"messages": image}), PassReason::NotText),
        (Api::Chat, json!({"messages": [7]}), PassReason::Unreadable),
        (Api::Responses, json!({"previous_response_id": "r"}), PassReason::Stateful),
        (Api::Responses, json!({"tools": [{"type": "web_search"}]}), PassReason::ServerTools),
    ] {
        assert_eq!(request(api, more).err(), Some(reason));
    }
}

#[test]
fn no_shape_of_json_makes_it_panic() {
    fn spoil(value: &mut Value, random: &mut fastrand::Rng) {
        match value {
            _ if random.u8(..12) == 0 => {
                *value = random
                    .choice([json!(null), json!(1), json!("x"), json!([1]), json!({})])
                    .unwrap();
            }
            Value::Array(items) => items.iter_mut().for_each(|it| spoil(it, random)),
            Value::Object(fields) => fields.values_mut().for_each(|it| spoil(it, random)),
            _ => {}
        }
    }
    let random = &mut fastrand::Rng::with_seed(1);
    let parts =
        vec![Part::Text("a".into()), Part::Call { name: "f".into(), arguments: "{}".into() }];
    let said = Said { parts, stop: "tool_use".into(), ..Said::default() };
    let (mut whole, mut read) = (0, 0);
    for api in [Api::Chat, Api::Responses, Api::Messages].repeat(300) {
        let body = request(api, json!({"stream": true})).unwrap().answer(&said).body;
        let spoiled = events::read(body.as_bytes()).map(|mut event| {
            spoil(&mut event, random);
            format!("data: {event}\n\n")
        });
        let heard = api.hear(&api.whole(String::from_iter(spoiled).as_bytes()));
        whole += usize::from(matches!(heard.outcome, Outcome::Said(_)));
        let turns = json!([{"role": "user", "content": [{"type": "text", "text": "a"}]}]);
        let mut body = json!({"messages": turns, "input": turns, "system": "s", "tools": [{"type": "function"}]});
        spoil(&mut body, random);
        read += usize::from(Request::read(api, body).is_ok());
    }
    assert!((100..800).contains(&whole) && (100..800).contains(&read), "{whole} {read}");
}
