//! What a proxy sends on is what the client sent, and what comes back is what the endpoint said.

use std::io::Read;

use reqwest::Method;
use serde_json::{Value, json};

use super::harness::*;

fn proxy(site: &Site, url: &str, settings: &str) -> Router {
    site.configure(settings);
    Router::ready(&mut site.command(&format!("serve --llm {url} --config router.yaml")))
}

#[test]
fn any_request_passes_byte_for_byte_and_no_redirect_is_followed() {
    let (site, endpoint) = (Site::new(), Endpoint::start());
    let router = proxy(&site, &format!("{}/v1", endpoint.origin), "");
    let mut random = fastrand::Rng::with_seed(1);
    for (method, size, is_chunked) in [
        (Method::GET, 0, false),
        (Method::DELETE, 0, false),
        (Method::POST, 5000, true),
        (Method::POST, 9 << 20, false),
        (Method::PUT, 3 << 20, true),
    ] {
        let bytes = Vec::from_iter((0..size).map(|_| random.u8(..)));
        let body = match is_chunked {
            true => reqwest::blocking::Body::new(std::io::Cursor::new(bytes.clone())),
            false => bytes.clone().into(),
        };
        let request = router.request(method.clone(), "/v1/files/a%20b?x=%2F&y").body(body);
        let headers = [
            ("authorization", "Bearer k"),
            ("content-encoding", "gzip"),
            ("accept-encoding", "br, gzip"),
        ];
        let reply = headers.iter().fold(request, |it, (name, value)| it.header(*name, *value));
        let reply = reply.send().unwrap();
        assert_eq!(reply.status(), 307);
        for (name, value) in
            [("retry-after", "9"), ("set-cookie", "a=b"), ("x-embgam-route", "fallback")]
        {
            assert_eq!(reply.headers()[name], value);
        }
        assert!(reply.bytes().unwrap() == bytes);
        let [(head, body)] = &std::mem::take(&mut endpoint.seen().requests)[..] else { panic!() };
        assert_eq!((&head.method, &*head.uri.to_string()), (&method, "/v1/files/a%20b?x=%2F&y"));
        assert!(*body == bytes && headers.iter().all(|(name, value)| head.headers[*name] == value));
    }
}

#[test]
fn a_stream_is_not_held_back_and_an_outage_is_an_error() {
    let (site, endpoint) = (Site::new(), Endpoint::start());
    let router = proxy(&site, &format!("{}/v1", endpoint.origin), "");
    let (mut reply, mut first) = (router.get("/v1/events"), [0; 5]);
    reply.read_exact(&mut first).unwrap();
    endpoint.go_on();
    assert_eq!((&first, &*std::io::read_to_string(reply).unwrap()), (b"first", "last"));

    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let router = proxy(&Site::new(), &format!("http://{closed}/v1?key=secret"), "");
    let reply = router.post("/v1/chat/completions").send().unwrap();
    assert_eq!(reply.status(), 502);
    let said =
        reply.text().unwrap() + &router.get("/status").text().unwrap() + &router.process.log();
    assert!(said.contains("cannot be reached") && !said.contains("secret"), "{said}");
}

#[test]
fn a_routers_token_goes_beside_the_key_and_is_never_sent_on() {
    let (site, endpoint) = (Site::new(), Endpoint::start());
    site.write("tokens", "ours\n");
    let router = proxy(&site, &endpoint.origin, "token_file: tokens\n");
    let call = || router.post("/v1/chat/completions").body("{}");
    assert_eq!(call().bearer_auth("key").send().unwrap().status(), 401);
    assert!(endpoint.seen().requests.is_empty());
    assert_eq!(
        call().bearer_auth("key").header("x-embgam-token", "ours").send().unwrap().status(),
        200
    );
    assert_eq!(call().bearer_auth("ours").header("x-api-key", "key").send().unwrap().status(), 200);

    // Its URL lacks `/v1`, which costs one 404.
    let requests = &endpoint.seen().requests;
    let paths = Vec::from_iter(requests.iter().map(|(head, _)| head.uri.path()));
    assert_eq!(paths, ["/chat/completions", "/v1/chat/completions", "/v1/chat/completions"]);
    let headers = requests.iter().map(|(head, _)| format!("{:?}", head.headers));
    headers.for_each(|all| assert!(all.contains("key\"") && !all.contains("ours"), "{all}"));
}

#[test]
fn free_text_is_never_made_up_nor_stored_and_status_says_what_to_change() {
    let (site, endpoint) = (Site::new(), Endpoint::start());
    let router = proxy(&site, &format!("{}/v1", endpoint.origin), "");
    let mut last = String::new();
    for text in sentences(100, &[("bad", 0.5)], 1) {
        let messages =
            json!([{"role": "system", "content": "Why?"}, {"role": "user", "content": text}]);
        let reply = router
            .post("/v1/chat/completions")
            .json(&json!({"model": "reasons", "messages": messages}));
        last = reply.send().unwrap().headers()["x-embgam-reason"].to_str().unwrap().to_owned();
    }
    assert_mentions(&last, &["free_text", "Leave out \"reason\""]);
    let (printed, _) = site.run(&format!("status --addr {}", router.process.address("HTTP")));
    assert_mentions(&printed, &["0 classification tasks", "100 requests", "free_text"]);
    let status: Value = router.get("/status").json().unwrap();
    assert_eq!(status["proxy"]["tokens_spent"], 10_000.0);
    assert!(!site.path("router.capture").exists() && !site.read("router.yaml").contains("task"));
}

#[test]
fn its_keys_are_checked_before_there_is_any_task() {
    let site = Site::new();
    for (settings, fault) in [
        ("max_disagreement: 2", "below 1"),
        ("max_miss: { a: 0.1 }", "one of the tasks"),
        ("classifiers: { a: { fallback: { task: gone.json } } }", "gone.json"),
    ] {
        site.configure(&format!("proxy: {{ url: 'http://127.0.0.1:1' }}\n{settings}"));
        site.assert_refuses("check --config router.yaml", &[fault]);
    }
    site.assert_refuses(
        "serve --llm http://me:secret@127.0.0.1:1 --config new.yaml",
        &["no password"],
    );
    assert!(!site.path("new.yaml").exists());
}
