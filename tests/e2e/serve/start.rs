//! What stops a start, and when a router says that it is ready.

use std::net::TcpListener;

use super::harness::*;

#[track_caller]
fn assert_fails(site: &Site, subcommand: &str, parts: &[&str]) {
    let mut process = Process::spawn(&mut site.with_config(subcommand));
    assert_eq!(process.exit_status().code(), Some(1));
    assert_mentions(&process.log(), parts);
}

#[test]
fn serve_and_check_refuse_the_same_mistakes_by_name() {
    let site = Site::new();
    site.save_dictionary("spam.egam", ["ham", "spam"]);
    site.write("cut.egam", "not a dictionary");
    site.write("no-tokens", "# none yet\n");
    let mistakes: [(String, &[&str]); 9] = [
        (format!("{IN_PROCESS}treshold: 1"), &["router.yaml", "treshold"]),
        (IN_PROCESS.replace("0.9", "90"), &["threshold is 90"]),
        (IN_PROCESS.replace("d.egam", "missing.egam"), &["missing.egam"]),
        (IN_PROCESS.replace("d.egam", "cut.egam"), &["cut.egam"]),
        (IN_PROCESS.replace("d.egam", "spam.egam"), &["spam.egam", "ham", "NEGATIVE"]),
        (IN_PROCESS.replace("tiny-model", "./no-model"), &["no-model"]),
        (format!("{IN_PROCESS}class_thresholds: {{ neutral: 1 }}"), &["neutral", "POSITIVE"]),
        (format!("{ALONE}token_file: no-tokens"), &["no-tokens", "no token"]),
        (format!("{ALONE}tls: {{ cert: no-tokens, key: no-tokens }}"), &["no PEM certificate"]),
    ];
    for (settings, parts) in mistakes {
        site.configure(&settings);
        assert_fails(&site, "serve", parts);
        assert_fails(&site, "check", parts);
    }
}

#[test]
fn check_names_the_version_that_a_router_then_serves() {
    let site = Site::new();
    let router = site.router(IN_PROCESS);
    let output = site.with_config("check").output().unwrap();
    assert!(output.status.success());
    assert_mentions(&String::from_utf8_lossy(&output.stdout), &[&router.describe().version]);
}

#[test]
fn a_remote_model_with_other_labels_stops_the_start() {
    let site = Site::new();
    site.save_dictionary("d.egam", ["ham", "spam"]);
    let replica = site.replica(&[]);
    site.configure(&remote(&[&replica.url("gRPC")]));
    assert_fails(&site, "serve", &["error: ", "ham", "NEGATIVE"]);
}

#[test]
fn a_taken_port_is_named_with_its_key() {
    let site = Site::new();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    site.write(
        "router.yaml",
        &format!("{}{ALONE}", ANY_PORTS.replacen("127.0.0.1:0", &address, 1)),
    );
    assert_fails(&site, "serve", &[&address, "listen.grpc"]);
}

#[test]
fn a_router_is_alive_but_not_ready_until_a_replica_answers() {
    let site = Site::new();
    let replica = site.replica(&[]);
    replica.signal("STOP");
    site.configure(&remote(&[&replica.url("gRPC")]));
    let mut process = Process::spawn(&mut site.with_config("serve"));
    process.starts_up_to(&["HTTP on"]);
    let router = Router::of(process);
    assert_eq!(router.get("/healthz").status(), 200);
    assert_eq!(router.get("/readyz").status(), 503);
    assert!(!router.is_serving());

    replica.signal("CONT");
    eventually("the router is ready", || router.is_serving());
    assert_eq!(router.get("/readyz").status(), 200);
    assert_eq!(routes(&router.classify(&[UNSURE])), ["fallback"]);
}

#[test]
fn check_refuses_a_capture_directory_that_serve_would() {
    let site = Site::new();
    site.configure(&format!("{ALONE}capture: {{ directory: /proc/capture }}"));
    for subcommand in ["check", "serve"] {
        assert_fails(&site, subcommand, &["cannot write in capture.directory"]);
    }
    site.configure(&format!("{ALONE}capture: {{ directory: new/folder }}"));
    site.run("check --config router.yaml");
    assert!(!site.path("new").exists());
}

#[test]
fn merge_keys_and_the_probes_of_other_servers_work() {
    let site = Site::new();
    let first = "a: &base { dictionary: d.egam, threshold: 0 }";
    let router = site.router(&format!("{ALONE}classifiers: {{ {first}, b: {{ <<: *base }} }}"));
    for (path, body) in [
        ("/", ""),
        ("/ping", ""),
        ("/v2/health/live", r#"{"live":true}"#),
        ("/v2/health/ready", r#"{"ready":true}"#),
        ("/v2/models/b/ready", r#"{"name":"b","ready":true}"#),
    ] {
        assert_eq!(router.get(path).error_for_status().unwrap().text().unwrap(), body, "{path}");
    }
    let reply = router.post("/invocations").body(r#"{"inputs": "bad"}"#).send().unwrap();
    assert_eq!(reply.json::<serde_json::Value>().unwrap()[0]["label"], "NEGATIVE");
}
