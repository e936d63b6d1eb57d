//! `classify --addr` against a router on a real socket.

use emb_gam_router::Router;
use emb_gam_site::Config;
use tokio::runtime::Runtime;

use super::*;

const LOCAL: &str = "classify --dictionary d.egam --model tiny-model";
const CASCADE: &str = "dictionary: d.egam\nthreshold: 0.9\nfallback: { model: ./tiny-model }";

struct Running {
    router: Router,
    _runtime: Runtime,
}

impl Running {
    fn start(folder: &Folder, settings: &str) -> Self {
        let yaml = format!("listen: {{ grpc: '127.0.0.1:0', http: '127.0.0.1:0' }}\n{settings}");
        let config = Config::parse(&yaml, &folder.path("router.yaml")).unwrap();
        let runtime = Runtime::new().unwrap();
        Self { router: runtime.block_on(Router::start(config)).unwrap(), _runtime: runtime }
    }

    fn classify(&self, scheme: &str) -> String {
        format!("classify --addr {scheme}://{}", self.router.grpc_address())
    }
}

/// The dictionary spells the labels as this model does, so both ways print the same.
fn folder() -> Folder {
    let folder = Folder::new();
    tiny_model(folder.0.path(), &["positive", "negative"]);
    folder
}

#[test]
fn a_router_gives_the_answers_and_reasons_of_the_local_cascade() {
    let folder = folder();
    let router = Running::start(&folder, CASCADE);
    let remote = router.classify("http");
    let texts = "great “NOT+Good”+bad Dull+plotting +";
    let answers = folder.json_lines(&format!("{remote} --explain {texts}"));
    assert_eq!(column(&answers, "route"), ["dictionary", "dictionary", "fallback", "fallback"]);
    assert_eq!(column(answers[2]["importances"].as_array().unwrap(), "word"), ["dull", "plotting"]);
    assert_eq!(answers[..2], folder.json_lines(&format!("{LOCAL} --explain {texts}"))[..2]);
    for flags in ["--json", "--explain --color always", "--threshold 0.99", "--threshold 1"] {
        let [theirs, ours] =
            [&*remote, LOCAL].map(|by| folder.run(&format!("{by} {flags} {texts}")));
        assert_eq!(theirs.0, ours.0, "{flags}");
    }

    let (lax, warning) = folder.run(&format!("{remote} --threshold 0.5 fine"));
    assert!(lax.contains("fallback") && warning.contains("threshold is 0.9"), "{lax}{warning}");
}

#[test]
fn a_file_is_cut_to_the_routers_limits_and_a_long_text_fails_no_other() {
    let folder = folder();
    let limits = "limits: { max_texts: 50, max_text_bytes: 100 }";
    let router = Running::start(&folder, &format!("dictionary: d.egam\nthreshold: 0\n{limits}"));
    let remote = format!("{} --input traffic.txt", router.classify("http"));
    folder.write_traffic();
    let expected = folder.json_lines("classify --dictionary d.egam --input traffic.txt");
    assert_eq!(folder.json_lines(&remote), expected);

    folder.write("traffic.txt", folder.read("traffic.txt") + &"long ".repeat(21));
    let answers = folder.json_lines(&remote);
    assert_eq!((&answers[..512], &answers[512]["truncated"]), (&expected[..], &true.into()));
}

#[test]
fn tls_a_token_and_a_classifiers_name_reach_the_router() {
    let folder = folder();
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    folder.write("cert.pem", identity.cert.pem());
    folder.write("key.pem", identity.signing_key.serialize_pem());
    folder.write("token", "a-token-that-is-long-enough\n");
    let other = Dictionary::from_entries(["ham", "spam"], [0.0, 0.0], [("great", [0.0, 1.0])]);
    other.unwrap().save(folder.path("mail.egam"), &Readers::ANYONE).unwrap();
    let settings = "tls: { cert: cert.pem, key: key.pem }\ntoken_file: token\n\
        dictionary: d.egam\nthreshold: 0\n\
        classifiers: { mail: { dictionary: mail.egam, threshold: 0 } }";
    let router = Running::start(&folder, settings);

    let remote = format!("{} great", router.classify("https"));
    let trusting = format!("{remote} --ca-file cert.pem");
    let admitted = format!("{trusting} --token-file token");
    assert_eq!(folder.json(&admitted)["label"], "positive");
    assert_eq!(folder.json(&format!("{admitted} --classifier mail"))["label"], "spam");
    folder
        .assert_refuses(&format!("{admitted} --classifier post"), &["classifiers: default, mail"]);
    folder.assert_refuses(&trusting, &["token"]);
    folder.assert_refuses(&format!("{remote} --token-file token"), &["certificate"]);
}

#[test]
fn flags_that_would_do_nothing_are_refused() {
    let folder = folder();
    for flag in ["--classifier", "--token-file", "--ca-file", "--addr"] {
        folder.assert_refuses(&format!("classify --dictionary d.egam {flag} x text"), &[flag]);
    }
}
