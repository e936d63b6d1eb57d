//! Load among seeded mishaps. It is long, so it runs only when asked:
//! `SOAK_SECONDS=600 SOAK_SEED=7 cargo test --release -- --ignored soak`.

use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use emb_gam_proto::v1::{ClassifyRequest, Route};

use super::harness::*;
use crate::support::number_from;

const MISHAPS: usize = 8;

#[test]
#[ignore = "long"]
fn soak() {
    let length = Duration::from_secs(number_from("SOAK_SECONDS", 40));
    let mut random = fastrand::Rng::with_seed(number_from("SOAK_SEED", 0));
    let site = Site::new();
    let mut replicas = [site.replica(&[]), site.replica(&[])];
    let urls = replicas.each_ref().map(|replica| replica.url("gRPC"));
    site.write("traffic.txt", &traffic().join("\n"));
    let more = "  hung_after_seconds: 1\ncapture: { directory: capture, max_bytes: 100000 }\n";
    site.configure(&format!("{}{more}", degrading(&[&urls[0], &urls[1]])));
    let tune = |budget: f64| {
        let model = "--model tiny-model --dictionary d.egam";
        site.run(&format!(
            "tune --config router.yaml --data traffic.txt {model} --max-disagreement {budget}"
        ))
    };
    tune(0.1);
    let router = site.serve();

    let by_model = ClassifyRequest { min_threshold: 1.0, ..batch(&traffic()) };
    let by_model = router.send(by_model).unwrap().predictions;
    assert_eq!(routes(&by_model), ["fallback"; 512]);
    let by_dictionary = site.router_beside(ALONE).classify(&traffic());
    let seen = Arc::new(std::sync::Mutex::new([512.0, 0.0, 0.0]));
    let counted = seen.clone();
    let load = Load::start(&router, move |picks, response| {
        for (&pick, answer) in picks.iter().zip(&response.predictions) {
            let (route, own) = match answer.route() {
                Route::Fallback => (0, &by_model[pick]),
                Route::Dictionary => (1, &by_dictionary[pick]),
                _ => (2, &by_dictionary[pick]),
            };
            assert_eq!(answer.label, own.label);
            assert!(
                (answer.confidence - own.confidence).abs() < 1e-5,
                "it is another text's answer"
            );
            counted.lock().unwrap()[route] += 1.0;
        }
    });

    let capture = site.path("capture/default.labelled.jsonl");
    let (started, mut memory) = (Instant::now(), Vec::new());
    while started.elapsed() < length || memory.len() < 3 {
        let mut mishaps: [usize; MISHAPS] = std::array::from_fn(|at| at);
        random.shuffle(&mut mishaps);
        for mishap in mishaps {
            let at = random.usize(..2);
            let meanwhile = || load.sees_more_answers(100);
            match mishap {
                0 => {
                    tune(0.05 + 0.2 * random.f64());
                    router.process.signal("HUP");
                    meanwhile();
                    site.run("rollback --config router.yaml");
                    router.process.signal("HUP");
                }
                1 | 2 => {
                    let victims = if mishap == 1 { at..at + 1 } else { 0..2 };
                    let signal = random.choice(["KILL", "TERM"]).unwrap();
                    victims.clone().for_each(|at| replicas[at].signal(signal));
                    meanwhile();
                    for at in victims {
                        replicas[at].exit_status();
                        let listen = urls[at].replace("http://", "");
                        replicas[at] = Process::ready(&mut site.replica_command(&listen));
                    }
                }
                3 | 4 => {
                    let frozen = if mishap == 3 { &replicas[at] } else { &router.process };
                    frozen.signal("STOP");
                    std::thread::sleep(Duration::from_millis(random.u64(100..1500)));
                    frozen.signal("CONT");
                }
                5 => {
                    std::os::unix::fs::symlink("/dev/full", site.path("full")).unwrap();
                    std::fs::rename(site.path("full"), &capture).unwrap();
                    meanwhile();
                    std::fs::remove_file(&capture).unwrap();
                }
                6 => {
                    let _silent = TcpStream::connect(router.process.address("gRPC")).unwrap();
                    let stall = |_| stalled_upload(&router.process, "HTTP");
                    let _stalled: Vec<_> = (0..20).map(stall).collect();
                    meanwhile();
                }
                _ => {
                    let good = site.read("router.yaml");
                    site.write("router.yaml", "threshold: [");
                    router.process.signal("HUP");
                    router.reaches("reload_ok", 0.0);
                    site.write("router.yaml", &good);
                    router.process.signal("HUP");
                }
            }
            meanwhile();
        }
        memory.push(router.describe().memory_bytes);
    }
    load.finish();

    let routes = ["fallback", "dictionary", "degraded"];
    let totals = routes.map(|route| router.metric(&format!("texts_total route={route}")));
    assert_eq!(totals, *seen.lock().unwrap());
    assert!(totals.iter().all(|&texts| texts > 0.0), "{totals:?}");
    assert_eq!(router.metric("batch_texts_sum"), totals.iter().sum::<f64>());
    assert_eq!(router.metric("requests_total"), router.metric("requests_total outcome=ok"));
    assert!(router.metric("captured_texts_total outcome=dropped") > 0.0);
    router.reaches("fallback_replicas state=healthy", 2.0);
    router.reaches("reload_ok", 1.0);
    assert_eq!(router.get("/healthz").status(), 200);
    let megabytes: Vec<_> = memory.iter().map(|bytes| bytes >> 20).collect();
    eprintln!("answers by route: {totals:?}; megabytes after each round: {megabytes:?}");
    // Freed uploads stay with the allocator for a while, so the least of each half is compared.
    let (early, late) = megabytes.split_at(megabytes.len() / 2);
    assert!(late.iter().min().unwrap() < &(early.iter().max().unwrap() + 16), "{megabytes:?}");
}
