//! A web page that tries to call a router through its visitor's browser.

use super::harness::*;

#[test]
fn only_a_page_of_the_routers_own_origin_gets_in() {
    let site = Site::new();
    let router = site.router(ALONE);
    let own = router.process.url("HTTP");
    let client =
        reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let status = |path: &str, headers: &[(&str, &str)]| {
        let request = match path {
            "/metrics" | "/info" | "/readyz" => client.get(own.clone() + path),
            _ => client.post(own.clone() + path).body(r#"{"inputs": "great"}"#),
        };
        let request = headers.iter().fold(request, |all, (name, value)| all.header(*name, *value));
        request.send().unwrap().status().as_u16()
    };
    let (rebound, browser) = (("host", "page.example:9090"), ("user-agent", "Mozilla/5.0"));
    for path in ["/predict", "/", "/v1/chat/completions", "/v2/models/default/infer", "/metrics"] {
        for origin in ["https://page.example", "null", "http://127.0.0.1:1"] {
            assert_eq!(status(path, &[("origin", origin)]), 403, "{path} from {origin}");
        }
        assert_eq!(status(path, &[rebound, ("origin", "http://page.example:9090")]), 403);
        assert_eq!(status(path, &[("sec-fetch-site", "cross-site")]), 403);
    }
    assert_eq!(
        [status("/metrics", &[rebound, browser]), status("/info", &[rebound, browser])],
        [403; 2]
    );
    assert_eq!(router.metric("texts_total"), 0.0);

    let link = [browser, ("sec-fetch-site", "cross-site"), ("sec-fetch-dest", "document")];
    assert_eq!(status("/metrics", &link), 200);
    assert_eq!(status("/predict", &[browser, ("origin", &own)]), 200);
    assert_eq!(status("/predict", &[("host", "router.prod.svc:9090")]), 200);
    assert_eq!(status("/readyz", &[rebound, browser]), 200);
}
