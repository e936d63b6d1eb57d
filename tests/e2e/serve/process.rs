//! The servers as processes: their logs, their signals, and what they leave on the machine.

use std::net::TcpListener;
use std::process::{Command, Stdio};

use super::harness::*;

#[test]
#[ignore = "needs unshare"]
fn onnx_runtime_leaves_no_device_id_and_no_upload_queue() {
    let site = Site::new();
    // The runtime is fetched first, since the second run has no network.
    site.run("classify --model tiny-model good");
    let library = emb_gam_core::cache_folder("onnxruntime");
    let (home, cache) = (site.path("home"), site.path("home/.cache/emb-gam"));
    std::fs::create_dir_all(&cache).unwrap();
    std::os::unix::fs::symlink(library, cache.join("onnxruntime")).unwrap();

    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--net", env!("CARGO_BIN_EXE_emb-gam")]);
    command.args(["classify", "--model", "tiny-model", "good"]).current_dir(site.path(""));
    let kept = std::env::vars().filter(|(name, _)| ["PATH", "ORT_DYLIB_PATH"].contains(&&**name));
    let output = command.env_clear().envs(kept).env("HOME", &home).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let names = |folder: &str| -> Vec<_> {
        home.join(folder).read_dir().unwrap().map(|file| file.unwrap().file_name()).collect()
    };
    assert_eq!((names(""), names(".cache")), (vec![".cache".into()], vec!["emb-gam".into()]));
}

#[test]
fn reloads_and_revocations_outlive_a_log_that_is_closed_full_or_never_read() {
    for log in ["closed", "full", "never read"] {
        let site = Site::new();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let listen = format!("listen: {{ grpc: '127.0.0.1:0', http: '{address}' }}");
        site.write("router.yaml", &format!("{listen}\n{ALONE}token_file: tokens"));
        site.write("tokens", "first");
        let full = || std::fs::File::create("/dev/full").unwrap().into();
        let mut command = site.with_config("serve");
        command.env("RUST_LOG", "trace").stderr(if log == "full" {
            full()
        } else {
            Stdio::piped()
        });
        let mut child = command.spawn().unwrap();
        child.stderr.take_if(|_| log == "closed");
        let mut router = Process::of(child);

        let client =
            reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let status = |token: &str| {
            let call = client.post(format!("http://{address}/predict")).bearer_auth(token);
            call.body(r#"{"inputs": "good"}"#).send().map_or(0, |reply| reply.status().as_u16())
        };
        eventually("it serves", || status("first") == 200);
        // More lines than a pipe holds.
        (0..1000).for_each(|_| assert_eq!(status("first"), 200, "{log}"));
        for (old, new) in [("first", "second"), ("second", "third")] {
            site.write("tokens", new);
            router.signal("HUP");
            eventually("the token has changed", || [status(old), status(new)] == [401, 200]);
        }
        router.signal("TERM");
        assert!(router.exit_status().success(), "{log}");
    }
}

#[test]
fn a_stop_signal_is_handled_while_the_model_loads() {
    let site = Site::new();
    let config = site.path("tiny-model/config.json");
    std::fs::remove_file(&config).unwrap();
    // Reading a pipe that nobody writes never ends.
    assert!(Command::new("mkfifo").arg(config).status().unwrap().success());
    site.configure(IN_PROCESS);
    for mut command in [site.with_config("serve"), site.replica_command("127.0.0.1:0")] {
        let mut server = Process::spawn(&mut command);
        server.starts_up_to(&["loading"]);
        server.signal("TERM");
        assert_eq!(server.exit_status().code(), Some(0));
    }
}

#[test]
#[ignore = "needs unshare"]
fn a_server_and_a_long_job_stop_as_pid_1() {
    let site = Site::new();
    site.configure(ALONE);
    // Reading a pipe that nobody writes never ends.
    assert!(Command::new("mkfifo").arg(site.path("pipe")).status().unwrap().success());
    let jobs =
        [("serve --config router.yaml", 0), ("classify --dictionary d.egam --input pipe", 143)];
    for (line, code) in jobs {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--pid", "--kill-child", env!("CARGO_BIN_EXE_emb-gam")]);
        let mut child = command.args(line.split(' ')).current_dir(site.path("")).spawn().unwrap();
        let children = format!("/proc/{0}/task/{0}/children", child.id());
        // Until it has its handlers, a signal is lost.
        eventually("it has ended", || {
            let inner = std::fs::read_to_string(&children).unwrap_or_default();
            let kill = format!("kill -s TERM {inner} 2>/dev/null");
            Command::new("sh").args(["-c", &kill]).status().unwrap();
            std::thread::sleep(std::time::Duration::from_millis(500));
            child.try_wait().unwrap().is_some()
        });
        assert_eq!(child.wait().unwrap().code(), Some(code), "{line}");
    }
}
