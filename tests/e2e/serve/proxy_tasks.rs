//! The tasks that a proxy finds, learns and answers.

use std::cell::Cell;
use std::io::Read;

use serde_json::{Value, json};

use super::harness::*;

const SETTINGS: &str =
    "max_disagreement: 0.1\nproxy:\n  prices: { m: { input: 10, output: 10 } }\n";
const CUES: [(&str, f64); 1] = [("bad", 0.5)];

struct Scene {
    site: Site,
    endpoint: Endpoint,
    router: Router,
    seeds: Cell<u64>,
}

struct Got {
    status: u16,
    /// The reason for a request that was sent on, or else the route.
    why: String,
    body: Value,
}

type Style = fn(&str) -> (&'static str, Value);

fn chat(text: &str) -> (&'static str, Value) {
    let message =
        json!({"role": "user", "content": format!("Sort this review:\n{text}\nOne word.")});
    ("/v1/chat/completions", json!({"model": "m-2024-07-18", "messages": [message]}))
}

fn responses(text: &str) -> (&'static str, Value) {
    ("/v1/responses", json!({"model": "m", "instructions": "Sort it.", "input": text}))
}

impl Scene {
    fn new(settings: &str) -> Self {
        let (site, endpoint) = (Site::new(), Endpoint::start());
        site.configure(settings);
        let serve = format!("serve --llm {}/v1 --config router.yaml", endpoint.origin);
        Self { router: Router::ready(&mut site.command(&serve)), site, endpoint, seeds: 0.into() }
    }

    fn text(&self, cues: &[(&str, f64)]) -> String {
        sentences(1, cues, self.seeds.replace(self.seeds.get() + 1)).remove(0)
    }

    fn send(&self, key: &str, (path, body): (&str, Value)) -> Got {
        let request = self.router.post(path).bearer_auth(key).header("accept-encoding", "br, gzip");
        let reply = request.json(&body).send().unwrap();
        let header = |name| Some(reply.headers().get(name)?.to_str().unwrap().to_owned());
        let why = header("x-embgam-reason").or(header("x-embgam-route")).unwrap();
        let (status, why) = (reply.status().as_u16(), why.split(':').next().unwrap().to_owned());
        let body: Box<dyn Read> = match header("content-encoding") {
            Some(_) => Box::new(flate2::read::GzDecoder::new(reply)),
            None => Box::new(reply),
        };
        Got { status, why, body: serde_json::from_reader(body).unwrap_or_default() }
    }

    /// Sends new texts until one takes this way, and gives its reply.
    #[track_caller]
    fn until(&self, why: &str, key: &str, style: Style, cues: &[(&str, f64)]) -> Got {
        let mut found = None;
        eventually(&format!("a request meets {why}"), || {
            found =
                (0..3).map(|_| self.send(key, style(&self.text(cues)))).find(|it| it.why == why);
            found.is_some()
        });
        found.unwrap()
    }

    fn status(&self) -> Value {
        self.router.get("/status").json().unwrap()
    }

    fn task(&self) -> String {
        self.status()["classifiers"].as_object().unwrap().keys().next().unwrap().clone()
    }

    fn edit(&self, old: &str, new: &str) {
        self.site.write("router.yaml", &self.site.read("router.yaml").replacen(old, new, 1));
        self.router.process.signal("HUP");
    }
}

impl Got {
    fn said(&self) -> &str {
        self.body["choices"][0]["message"]["content"].as_str().unwrap()
    }
}

#[test]
fn a_task_is_learned_for_its_own_account_and_outlives_a_restart() {
    let mut scene = Scene::new(SETTINGS);
    scene.until("student", "sk-first", chat, &CUES);
    let mut cheap = 0;
    for text in (0..200).map(|_| scene.text(&CUES)) {
        let got = scene.send("sk-first", chat(&text));
        assert_eq!(got.said(), Endpoint::label_of(&text, false));
        cheap += usize::from(got.why == "student");
    }
    assert!(cheap > 100, "{cheap}");
    let saved = (scene.seeds.get() as usize - scene.endpoint.seen().requests.len()) as f64;
    let task = &scene.status()["classifiers"][scene.task()];
    assert_eq!(
        (task["savings"]["calls_saved"].as_f64(), &task["promise"]["max_disagreement"]),
        (Some(saved), &json!(0.1))
    );
    assert!((scene.router.metric("saved unit=money") - saved / 1000.0).abs() < 1e-6);

    // Others get nothing from it, and learn neither its texts nor its replies.
    assert_eq!(scene.send("sk-second", chat(SURE)).why, "no_task");
    let named = scene
        .router
        .post(&format!("/models/{}/predict", scene.task()))
        .json(&json!({"inputs": SURE}));
    assert_eq!(named.send().unwrap().status(), 404);
    let open = String::from_iter(
        ["/status", "/metrics", "/ui"].map(|it| scene.router.get(it).text().unwrap()),
    );
    assert!(!open.contains("praise") && !open.contains("Sort this"));
    let token = scene.site.read("router.operator-token");
    let status = scene.router.request(reqwest::Method::GET, "/status").bearer_auth(token.trim());
    assert_mentions(&status.send().unwrap().text().unwrap(), &["praise"]);
    let found = std::process::Command::new("grep")
        .args(["-r", "sk-first"])
        .arg(scene.site.path(""))
        .status();
    assert_eq!(found.unwrap().code(), Some(1));

    let (path, mut limited) = chat(SURE);
    limited["max_tokens"] = 1.into();
    assert_eq!(scene.send("sk-first", (path, limited)).why, "token_limit");

    scene.router = scene.site.serve();
    assert_eq!(scene.send("sk-first", chat(SURE)).why, "key_check");
    scene.until("student", "sk-first", chat, &CUES);
    scene.endpoint.seen().revoked.push("sk-first");
    scene.until("key_check", "sk-first", chat, &CUES);
    assert!((0..50).all(|_| scene.send("sk-first", chat(&scene.text(&CUES))).status == 401));
}

#[test]
fn a_new_reply_becomes_a_class_and_a_changed_llm_is_caught() {
    let scene = Scene::new(SETTINGS);
    scene.until("student", "k", chat, &CUES);
    let before = scene.status()["classifiers"][scene.task()]["texts"].as_u64().unwrap();
    let with_refunds = [("bad", 0.5), ("refund", 0.3)];
    eventually("it gives the new reply", || {
        scene.until("student", "k", chat, &with_refunds).said() == "money back"
    });
    assert!(scene.status()["classifiers"][scene.task()]["texts"].as_u64().unwrap() > before);

    scene.endpoint.seen().is_reversed = true;
    let alarms = scene.router.metric("alarms_total");
    eventually("it rings", || {
        (0..20).for_each(|_| drop(scene.send("k", chat(&scene.text(&CUES)))));
        scene.router.metric("alarms_total") > alarms
    });
    scene.until("student", "k", chat, &CUES);
    let cheap =
        (0..100).map(|_| scene.text(&CUES)).map(|text| (scene.send("k", chat(&text)), text));
    let cheap = Vec::from_iter(cheap.filter(|(got, _)| got.why == "student"));
    assert!(!cheap.is_empty());
    assert!(cheap.iter().all(|(got, text)| got.said() == Endpoint::label_of(text, true)));
}

#[test]
fn the_yaml_limits_tasks_switches_them_off_and_removes_them() {
    let scene = Scene::new(&format!("{SETTINGS}  max_tasks: 1\n"));
    scene.until("learning", "first", chat, &CUES);
    eventually("it is served", || scene.status()["proxy"]["tasks"] == 1);
    scene.until("too_many_tasks", "second", chat, &CUES);

    let entry = format!("  {}:\n", scene.task());
    scene.edit(&entry, &format!("{entry}    enabled: false\n"));
    scene.until("switched_off", "first", chat, &CUES);
    scene.site.run("forget --config router.yaml");
    (0..20).for_each(|_| drop(scene.send("first", chat(&scene.text(&CUES)))));
    assert_mentions(&scene.site.run("forget --config router.yaml").0, &["deleted 0 texts"]);

    let yaml = scene.site.read("router.yaml");
    scene.edit(&yaml[yaml.find("classifiers:").unwrap()..], "");
    scene.until("learning", "second", chat, &CUES);
}

#[test]
fn responses_that_are_referred_to_come_from_the_provider() {
    let scene = Scene::new(SETTINGS);
    scene.until("student", "k", responses, &CUES);
    let id = scene.until("audit", "k", responses, &CUES).body["id"].clone();
    let follow_up = json!({"model": "m", "input": "Why?", "previous_response_id": id});
    assert_eq!(scene.send("k", ("/v1/responses", follow_up)).why, "stateful");
    assert!((0..20).all(|_| scene.send("k", responses(&scene.text(&CUES))).why == "followed_up"));
    let unstored: Style = |text| {
        let (path, mut body) = responses(text);
        body["store"] = false.into();
        (path, body)
    };
    scene.until("student", "k", unstored, &CUES);
}
