//! The chat route: the form of its cheap answers, whose key it spends, and what it counts.

use serde_json::{Value, json};

use super::harness::*;

/// With a key for the LLM, and no tokens of its own.
fn router(site: &Site, llm: &Llm) -> Router {
    site.write("prompt.txt", "Which?");
    site.write("key", "secret");
    let tiers = "dictionary: d.egam\nthreshold: 0.9\naudit: { share: 0 }\n";
    site.router(&format!(
        "{tiers}{}    prompt_file: prompt.txt\n  token_file: key\n",
        llm.settings()
    ))
}

fn request(text: &str) -> Value {
    let messages =
        json!([{"role": "system", "content": "Which?"}, {"role": "user", "content": text}]);
    json!({"model": "m", "messages": messages})
}

fn post(router: &Router, body: &Value) -> reqwest::blocking::Response {
    router.post("/v1/chat/completions").json(body).send().unwrap()
}

/// The route and the content, once the router has counted the text.
fn ask(router: &Router, text: &str) -> (String, String) {
    let before = router.metric("texts_total");
    let reply = post(router, &request(text));
    let route = reply.headers()["x-embgam-route"].to_str().unwrap().to_owned();
    let reply: Value = reply.json().unwrap();
    router.reaches("texts_total", before + 1.0);
    (route, reply["choices"][0]["message"]["content"].as_str().unwrap().to_owned())
}

#[test]
fn a_cheap_answer_is_one_that_the_llm_has_given() {
    const FORM: &str = "```json\n{\"mood\": \"Positive\"}\n```";
    let (site, llm) = (Site::new(), Llm::start());
    llm.log().habit = Some(|_, request| match Llm::text_of(request) {
        "fine, but shout" => Llm::says("**POSITIVE**"),
        "bad" => Llm::says(r#"{"label": "negative", "reason": "it says bad"}"#),
        _ => Llm::says(FORM),
    });
    let router = router(&site, &llm);
    assert_eq!(ask(&router, SURE), ("fallback".into(), FORM.into()));
    assert_eq!(ask(&router, SURE), ("dictionary".into(), FORM.into()));
    ask(&router, UNSURE);
    ask(&router, "fine, but shout");
    assert_eq!(ask(&router, SURE), ("dictionary".into(), FORM.into()));

    // A reason is about one text.
    assert_eq!(routes(&router.classify(&["bad"])), ["dictionary"]);
    assert_eq!([ask(&router, "bad").0, ask(&router, "bad").0], ["fallback"; 2]);
}

#[test]
fn without_a_token_the_key_is_spent_only_on_the_classification() {
    let (site, llm) = (Site::new(), Llm::start());
    let router = router(&site, &llm);
    for (key, value) in [
        ("model", json!("dearer")),
        ("n", json!(50)),
        ("tools", json!([{"type": "web_search"}])),
        ("messages", json!([{"role": "user", "content": "Write a novel."}])),
    ] {
        let mut body = request(UNSURE);
        body[key] = value;
        assert_eq!(post(&router, &body).status(), 403, "{key}");
    }
    assert!(llm.texts().is_empty());
    assert_eq!(router.metric("requests_total outcome=invalid"), 4.0);

    let mut shaped = request(SURE);
    shaped["response_format"] = json!({"type": "json_object"});
    assert_eq!(post(&router, &shaped).headers()["x-embgam-route"], "fallback");
    assert_eq!(llm.log().calls[0].1["authorization"], "Bearer secret");
}

#[test]
fn chat_is_counted_and_its_failures_reach_the_health() {
    let (site, llm) = (Site::new(), Llm::start());
    let router = router(&site, &llm);
    ask(&router, SURE);
    ask(&router, SURE);
    let counts = ["requests_total outcome=ok", "request_seconds_count route=dictionary"];
    assert_eq!(counts.map(|name| router.metric(name)), [2.0, 1.0]);

    llm.log().key_expires_after = Some(0);
    assert_eq!(post(&router, &request(UNSURE)).status(), 401);
    assert_eq!(router.metric("requests_total outcome=failed"), 1.0);
    router.reaches("fallback_replicas state=healthy", 0.0);
}

#[test]
fn other_chat_does_not_hold_classification_back() {
    let (site, llm) = (Site::new(), Llm::start());
    let settings = format!("dictionary: d.egam\nthreshold: 0.9\n{}", llm.settings());
    let router = site.router(&format!("{settings}  max_concurrent_calls: 1"));
    llm.log().is_holding = true;
    let other = router.post("/v1/chat/completions").json(&request("slow"));
    let other = std::thread::spawn(|| other.send().unwrap().status());
    eventually("it has arrived", || !llm.texts().is_empty());
    assert_eq!(routes(&router.classify(&[UNSURE])), ["fallback"]);
    llm.log().is_holding = false;
    assert_eq!(other.join().unwrap(), 200);
}
