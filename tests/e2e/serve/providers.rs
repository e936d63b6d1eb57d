//! The habits of real LLM providers and model servers.

use axum::Json;
use axum::http::StatusCode;
use axum::routing::{get, post};
use serde_json::{Value, json};
use tonic::Code;

use super::harness::*;

const TIERS: &str = "dictionary: d.egam\nthreshold: 0.9\naudit: { share: 0 }\n";

fn unsure(count: usize) -> Vec<String> {
    (0..count).map(|n| format!("fine {n}")).collect()
}

fn router(habit: Option<Habit>) -> (Site, Llm, Router) {
    let (site, llm) = (Site::new(), Llm::start());
    llm.log().habit = habit;
    let router = site.router(&format!("{TIERS}{}", llm.settings()));
    (site, llm, router)
}

/// Whether the last call asked for a schema, log-probabilities and a temperature.
fn extras(llm: &Llm) -> [bool; 3] {
    let request = llm.log().calls.pop().unwrap().2;
    ["response_format", "logprobs", "temperature"].map(|key| !request[key].is_null())
}

#[test]
fn only_what_a_server_lacks_is_given_up() {
    let habits: [(Habit, _); 4] = [
        (
            |_, r| Llm::refuses(403, "no logprobs here").filter(|_| r["logprobs"] == true),
            [true, false, true],
        ),
        (
            |_, r| Llm::refuses(400, "'temperature' must be 1").filter(|_| r["temperature"] == 0),
            [true, true, false],
        ),
        (|_, r| Llm::refuses(400, "no").filter(|_| r["temperature"] == 0), [true, false, false]),
        (|call, _| Llm::refuses(400, "try again").filter(|_| call <= 4), [true; 3]),
    ];
    for (habit, kept) in habits {
        let (_site, llm, router) = router(Some(habit));
        unsure(4)
            .iter()
            .for_each(|text| assert_eq!(routes(&router.classify(&[text])), ["fallback"]));
        let before = llm.texts().len();
        router.classify(&[UNSURE]);
        assert_eq!((llm.texts().len() - before, extras(&llm)), (1, kept));
        if kept != [true; 3] {
            router.process.logs("does not take");
        }
    }
}

#[test]
fn what_a_server_has_once_taken_is_never_given_up() {
    let (_site, llm, router) = router(None);
    router.classify(&[UNSURE]);
    llm.log().lacks = vec!["temperature"];
    assert_eq!(router.send(batch(&[UNSURE])).unwrap_err().code(), Code::Internal);
    llm.log().lacks.clear();
    assert_eq!(routes(&router.classify(&[UNSURE])), ["fallback"]);
    assert_eq!(extras(&llm), [true; 3]);
}

#[test]
fn health_follows_the_real_calls_and_no_answer_is_paid_for_twice() {
    let (_site, llm, router) = router(None);
    llm.log().key_expires_after = Some(10);
    assert_eq!(router.send(batch(&unsure(30))).unwrap_err().code(), Code::Internal);
    assert_eq!(router.metric("fallback_replicas state=healthy"), 0.0);
    eventually("it is unready", || !router.is_serving());
    router.process.logs("check its key");

    let paid = llm.texts()[..10].to_vec();
    llm.log().key_expires_after = None;
    eventually("a probe finds it again", || router.is_serving());
    llm.log().calls.clear();
    assert_eq!(routes(&router.classify(&unsure(30))), ["fallback"; 30]);
    assert!(llm.texts().iter().all(|text| !paid.contains(text)));
}

#[test]
fn a_run_that_cannot_work_stops_within_a_few_calls_and_says_why() {
    let habits: [(Habit, _, _); 6] = [
        (
            |_, _| Some((429, json!({"error": {"message": "Pay.", "code": "insufficient_quota"}}))),
            "no credit left",
            3,
        ),
        (|_, _| Llm::refuses(402, "Add more credits"), "Add more credits", 3),
        (
            |_, _| Some((200, json!({"error": {"code": 402, "message": "Pay."}}))),
            "no credit left",
            3,
        ),
        (
            |_, _| Some((400, json!([{"error": {"message": "sk-secret-1234 is not valid"}}]))),
            "[key] is not valid",
            13,
        ),
        (|_, _| Llm::refuses(404, "No model m"), "No model m", 3),
        (|_, _| Llm::says("Sure! Happy to help."), "Sure! Happy to help.", 60),
    ];
    for (habit, cause, most_calls) in habits {
        let (site, llm) = (Site::new(), Llm::start());
        llm.log().habit = Some(habit);
        site.write("key", "sk-secret-1234");
        site.write("texts.txt", &unsure(500).join("\n"));
        site.configure(&format!("{TIERS}{}  token_file: key", llm.settings()));
        site.assert_refuses("classify --config router.yaml --input texts.txt", &[cause]);
        assert!(llm.texts().len() <= most_calls, "{cause}: {} calls", llm.texts().len());
        if most_calls < 60 {
            site.assert_refuses("check --config router.yaml --connect", &[cause]);
        }
    }
}

#[test]
fn a_job_outlasts_a_few_refusals_that_pass() {
    let (site, llm) = (Site::new(), Llm::start());
    llm.log().habit = Some(|call, _| Llm::refuses(400, "no").filter(|_| (3..6).contains(&call)));
    site.configure(&format!("{TIERS}{}  max_concurrent_calls: 1", llm.settings()));
    site.write("texts.txt", &unsure(5).join("\n"));
    assert_mentions(
        &site.run("classify --config router.yaml --input texts.txt").1,
        &["5 fallback"],
    );
}

#[test]
fn a_job_that_a_spent_account_stops_pays_for_nothing_twice() {
    let (site, llm) = (Site::new(), Llm::start());
    llm.log().habit = Some(|call, _| Llm::refuses(402, "Pay.").filter(|_| call > 20));
    site.configure(&format!("{TIERS}{}", llm.settings()));
    site.write("texts.txt", &unsure(100).join("\n"));
    let job = "classify --config router.yaml --input texts.txt --output out.csv";
    site.assert_refuses(job, &["no credit left", "answers so far are kept"]);
    llm.log().habit = None;
    llm.log().calls.clear();
    assert_mentions(&site.run(job).1, &["100 fallback"]);
    assert_eq!(llm.texts().len(), 80);
}

#[test]
fn an_error_within_a_reply_is_tried_again() {
    let failed: Habit = |call, _| {
        let choice = json!({"message": {"content": "nega"}, "finish_reason": "error"});
        (call == 1).then(|| (200, json!({ "choices": [choice] })))
    };
    let (_site, _llm, router) = router(Some(failed));
    assert_eq!(router.classify(&[UNSURE])[0].label, "POSITIVE");
}

#[test]
fn azure_gets_its_header_options_are_sent_and_no_proxy_is_used_for_loopback() {
    let (site, llm, proxy) = (Site::new(), Llm::start(), Llm::start());
    site.write("key", "secret");
    let settings = llm.settings().replace("/v1", "/v1?api-version=1");
    site.configure(&format!(
        "{TIERS}{settings}    options: {{ reasoning_effort: low }}\n  token_file: key"
    ));
    let mut command = site.command("classify --config router.yaml fine");
    command
        .env("HTTP_PROXY", proxy.url.trim_end_matches("/v1"))
        .env("NO_PROXY", "")
        .env("no_proxy", "");
    assert!(command.output().unwrap().status.success());
    let (_, headers, request) = llm.log().calls.remove(0);
    assert_eq!(headers["api-key"], "secret");
    assert_eq!(request["reasoning_effort"], "low");
}

/// Takes four texts at most, fails on "poison", and prints its scores as KServe's runtime does.
#[test]
fn a_model_servers_calls_are_cut_to_what_it_takes() {
    let infer = async |Json(request): Json<Value>| {
        let texts = request["inputs"][0]["data"].as_array().unwrap();
        if texts.len() > 4 || texts.contains(&json!("poison")) {
            return Err(StatusCode::BAD_REQUEST);
        }
        let data = vec!["{0: 0.25, 1: np.float32(0.75)}"; texts.len()];
        let output =
            json!({"name": "out", "datatype": "BYTES", "shape": [texts.len()], "data": data});
        Ok(Json(json!({ "outputs": [output] })))
    };
    let server = axum::Router::new()
        .route("/v2/models/m", get(Json(json!({"name": "m"}))))
        .route("/v2/models/m/infer", post(infer))
        .route("/info", get(Json(json!({"model_id": "m", "model_type": {}}))));
    let port = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", port.local_addr().unwrap());
    let server = RUNTIME.spawn(axum::serve(port, server).into_future());

    let site = Site::new();
    let teacher = format!("kserve: {{ url: '{url}', model: m, labels: [negative, positive] }}");
    let router = site.router(&format!("{TIERS}fallback:\n  {teacher}"));
    let answers = router.classify(&unsure(32));
    assert!(
        answers.iter().all(|one| one.label == "POSITIVE" && (one.confidence - 0.75).abs() < 1e-4)
    );
    assert_eq!(routes(&router.classify(&[UNSURE, "poison"])), ["fallback", "unanswered"]);

    site.configure(&format!("{TIERS}fallback:\n  tei: {{ url: '{url}' }}"));
    site.assert_refuses("check --config router.yaml --connect", &["max_input_length"]);
    server.abort();
}
