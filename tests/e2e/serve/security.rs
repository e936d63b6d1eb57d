//! TLS, mutual TLS and bearer tokens, on gRPC and HTTP.

use emb_gam_proto::v1::router_service_client::RouterServiceClient;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};
use tonic::{Code, IntoRequest};

use super::harness::*;

/// Writes `NAME-ca.pem`, and `NAME.pem` and `NAME.key`, which it signed for loopback.
fn write_certificates(site: &Site, name: &str) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, name);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let holder = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    site.write(&format!("{name}-ca.pem"), &authority.pem());
    site.write(&format!("{name}.pem"), &holder.signed_by(&key, &authority).unwrap().pem());
    site.write(&format!("{name}.key"), &key.serialize_pem());
}

fn with_certificates() -> Site {
    let site = Site::new();
    ["server", "client", "stranger"].iter().for_each(|name| write_certificates(&site, name));
    site
}

/// Whether gRPC and HTTP answer a caller who trusts one authority and may have a certificate.
fn answers(site: &Site, router: &Process, trusted: &str, identity: Option<&str>) -> [bool; 2] {
    let read = |name: String| std::fs::read(site.path(&name)).unwrap();
    let authority = read(format!("{trusted}-ca.pem"));
    let mut grpc = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(&authority));
    let mut http = (reqwest::blocking::Client::builder().no_proxy())
        .tls_certs_only([reqwest::Certificate::from_pem(&authority).unwrap()]);
    if let Some(name) = identity {
        let (cert, key) = (read(format!("{name}.pem")), read(format!("{name}.key")));
        grpc = grpc.identity(Identity::from_pem(&cert, &key));
        http = http.identity(reqwest::Identity::from_pem(&[cert, key].concat()).unwrap());
    }
    let endpoint = Endpoint::from_shared(router.url("gRPC")).unwrap().tls_config(grpc).unwrap();
    let over_grpc = RUNTIME.block_on(async {
        RouterServiceClient::new(endpoint.connect_lazy()).classify(batch(&[SURE])).await
    });
    let post = http.build().unwrap().post(router.url("HTTP") + "/predict");
    let over_http = post.body(r#"{"inputs": "good"}"#).send();
    [over_grpc.is_ok(), over_http.is_ok_and(|reply| reply.status() == 200)]
}

#[test]
fn both_ports_serve_tls_and_can_require_a_clients_certificate() {
    let site = with_certificates();
    let start = |more: &str| {
        site.configure(&format!("{ALONE}tls: {{ cert: server.pem, key: server.key{more} }}"));
        Process::ready(&mut site.with_config("serve"))
    };
    let router = start("");
    let _silent = std::net::TcpStream::connect(router.url("gRPC").replace("https://", "")).unwrap();
    assert_eq!(answers(&site, &router, "server", None), [true; 2]);
    assert_eq!(answers(&site, &router, "stranger", None), [false; 2]);
    let plain = router.url("gRPC").replace("https", "http");
    assert!(RUNTIME.block_on(async {
        let channel = Endpoint::from_shared(plain).unwrap().connect_lazy();
        RouterServiceClient::new(channel).classify(batch(&[SURE])).await.is_err()
    }));
    let client = format!("classify --addr {} --ca-file server-ca.pem bad", router.url("gRPC"));
    assert_eq!(site.json_lines(&client)[0]["label"], "NEGATIVE");

    let router = start(", client_ca: client-ca.pem");
    assert_eq!(answers(&site, &router, "server", Some("client")), [true; 2]);
    assert_eq!(answers(&site, &router, "server", Some("stranger")), [false; 2]);
    assert_eq!(answers(&site, &router, "server", None), [false; 2]);
}

#[test]
fn a_model_server_may_have_a_private_authority() {
    let site = with_certificates();
    site.configure(&format!("{ALONE}tls: {{ cert: server.pem, key: server.key }}"));
    let server = Process::ready(&mut site.with_config("serve"));
    let teacher =
        format!("  tei: {{ url: '{}' }}\n  tls: {{ ca: server-ca.pem }}", server.url("HTTP"));
    let settings = format!("dictionary: d.egam\nthreshold: 0.9\nfallback:\n{teacher}");
    assert_eq!(routes(&site.router_beside(&settings).classify(&[UNSURE])), ["fallback"]);
    site.write(
        "beside.yaml",
        &format!("{ANY_PORTS}{}", settings.replace("server-ca", "stranger-ca")),
    );
    Process::spawn(&mut site.command("serve --config beside.yaml")).logs("UnknownIssuer");
}

#[test]
fn a_replica_wants_the_routers_certificate_and_token() {
    let site = with_certificates();
    site.write("token", "right\n");
    site.write("old-token", "wrong\n");
    let flags = "--tls-cert server.pem --tls-key server.key --tls-client-ca client-ca.pem \
                 --token-file token";
    let replica = site.replica(&flags.split(' ').collect::<Vec<_>>());
    let tls = "  tls: { ca: server-ca.pem, cert: client.pem, key: client.key }\n";
    let settings = format!("{}{tls}  token_file: token", degrading(&[&replica.url("gRPC")]));
    assert_eq!(routes(&site.router(&settings).classify(&[UNSURE])), ["fallback"]);

    for (right, wrong, cause) in [
        ("server-ca", "stranger-ca", "UnknownIssuer"),
        ("client.", "stranger.", "is down"),
        (", cert: client.pem, key: client.key", "", "is down"),
        (" }", ", server_name: other.invalid }", "other.invalid"),
        (": token", ": old-token", "Unauthenticated"),
    ] {
        site.configure(&settings.replace(right, wrong));
        let mut process = Process::spawn(&mut site.with_config("serve"));
        process.starts_up_to(&["HTTP on"]);
        process.logs(cause);
        assert_eq!(routes(&Router::of(process).classify(&[UNSURE])), ["degraded"], "{wrong}");
    }
}

#[test]
fn tokens_guard_all_but_the_probes_and_rotate_without_a_restart() {
    let site = Site::new();
    site.write("tokens", "\u{feff}# one a line\r\nfirst\r\n\r\nsecond\r\n");
    let router = site.router(&format!("{ALONE}token_file: tokens"));
    let admits = |authorization: &str| {
        let mut request = batch(&[SURE]).into_request();
        request.metadata_mut().insert("authorization", authorization.parse().unwrap());
        let over_grpc = router.send(request).map_or_else(|status| status.code(), |_| Code::Ok);
        let post = router.post("/predict").header("authorization", authorization);
        (over_grpc, post.body(r#"{"inputs": "good"}"#).send().unwrap().status().as_u16())
    };
    let (admitted, refused) = ((Code::Ok, 200), (Code::Unauthenticated, 401));
    assert_eq!([admits("Bearer first"), admits("bearer second")], [admitted; 2]);
    for wrong in ["", "Bearer", "Bearer firs", "Bearer first1", "first", "Bearer # one a line"] {
        assert_eq!(admits(wrong), refused, "{wrong}");
    }
    assert_eq!(router.send(batch(&[SURE])).unwrap_err().code(), Code::Unauthenticated);
    for (path, status) in [("/metrics", 401), ("/info", 401), ("/v2", 401), ("/readyz", 200)] {
        assert_eq!(router.get(path).status(), status, "{path}");
    }
    assert!(router.is_serving());

    site.write("tokens", "");
    router.process.signal("HUP");
    router.process.logs("holds no token");
    assert_eq!([admits("Bearer first"), admits("")], [admitted, refused]);
    site.write("tokens", "second\nthird");
    router.process.signal("HUP");
    eventually("the old token is refused", || admits("Bearer first") == refused);
    assert_eq!(admits("Bearer third"), admitted);

    site.write("router.yaml", "threshold: [");
    site.write("tokens", "third");
    eventually("a broken YAML holds up no revocation", || admits("Bearer second") == refused);
}

#[test]
fn renewed_certificates_need_no_restart() {
    let site = with_certificates();
    let flags = "--tls-cert server.pem --tls-key server.key --tls-client-ca client-ca.pem";
    let replica = site.replica(&flags.split(' ').collect::<Vec<_>>());
    let to_replica = "  tls: { ca: server-ca.pem, cert: client.pem, key: client.key }\n";
    let own = "tls: { cert: server.pem, key: server.key }";
    site.configure(&format!("{}{to_replica}{own}", remote(&[&replica.url("gRPC")])));
    let router = Process::ready(&mut site.with_config("serve"));

    // Each has a new authority too, so nothing old is trusted any more.
    ["server", "client"].iter().for_each(|name| write_certificates(&site, name));
    eventually("both ports have the new one", || {
        answers(&site, &router, "server", None) == [true; 2]
    });
    let fresh = site.router_beside(&format!("{}{to_replica}", remote(&[&replica.url("gRPC")])));
    assert_eq!(routes(&fresh.classify(&[UNSURE])), ["fallback"]);

    let listen = replica.url("gRPC").replace("https://", "");
    drop(replica);
    let _replica = Process::ready(site.replica_command(&listen).args(flags.split(' ')));
    let client = format!("classify --addr {} --ca-file server-ca.pem fine", router.url("gRPC"));
    eventually("the router uses its new one", || {
        site.json_lines(&client)[0]["route"] == "fallback"
    });
}
