//! Tells callers apart by their credentials, of which it keeps only digests.

use axum::http::request::Parts;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use emb_gam_llm::Digest;
use serde_json::{Value, json};

/// Gateways have headers of their own, so any whose name has one of these counts as a credential.
const OF_THE_CALLER: [&str; 10] = [
    "auth",
    "key",
    "token",
    "secret",
    "credential",
    "organization",
    "project",
    "tenant",
    "account",
    "workspace",
];
/// And any with one of these may change the reply.
const OF_THE_REPLY: [&str; 7] =
    ["beta", "version", "provider", "config", "model", "deployment", "guardrail"];
/// These describe one call, or the client's library.
const NEITHER: [&str; 4] = ["idempotency", "x-stainless-", "user-agent", "client-version"];
/// They say whom a signed token is for, and stay when it is renewed.
const CLAIMS: [&str; 6] = ["iss", "sub", "aud", "tid", "oid", "appid"];

pub(crate) struct Account {
    /// Of the credentials as they were sent.
    pub(super) key: Digest,
    /// The same when a token has been renewed.
    pub(super) holder: Digest,
    /// Of the holder, the endpoint, and all outside the body that may change a reply.
    pub(crate) scope: Digest,
}

impl Account {
    pub(crate) fn of(head: &Parts, endpoint: &str) -> Self {
        let having = |words: &[&str]| {
            let has = |name: &str, words: &[&str]| words.iter().any(|word| name.contains(word));
            let all = head.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
            let mut found =
                Vec::from_iter(all.filter(|it| has(it.0, words) && !has(it.0, &NEITHER)));
            found.sort();
            found
        };
        // Providers set cookies that change by the hour, so those count only where nothing else does.
        let credentials = Some(having(&OF_THE_CALLER)).filter(|found| !found.is_empty());
        let mut credentials = credentials.unwrap_or_else(|| having(&["cookie"]));
        let query = head.uri.query().unwrap_or_default().split('&');
        let secrets = query.filter(|pair| OF_THE_CALLER.iter().any(|word| pair.contains(word)));
        credentials.extend(secrets.map(|pair| ("?", pair.as_bytes())));

        let exact = |&(name, value): &(&str, &[u8])| Digest::of([name.as_bytes(), value]);
        let lasting = credentials.iter().map(|it| subject_of(*it).unwrap_or_else(|| exact(it)));
        let (key, holder) = (Digest::of(credentials.iter().map(exact)), Digest::of(lasting));
        let place = Digest::of([endpoint, &head.uri.to_string()]);
        let scope = Digest::of(having(&OF_THE_REPLY).iter().map(exact).chain([holder, place]));
        Self { key, holder, scope }
    }
}

/// Azure's Entra tokens last an hour. A forged one gains nothing: the endpoint must accept a
/// request before anything is answered or learned for its token.
fn subject_of((name, value): (&str, &[u8])) -> Option<Digest> {
    let token =
        str::from_utf8(value).ok()?.strip_prefix("Bearer ").filter(|_| name == "authorization")?;
    let [_, claims, _] = Vec::from_iter(token.split('.'))[..] else { return None };
    let claims: Value = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(claims).ok()?).ok()?;
    let is_entras = ["tid", "oid"].iter().all(|claim| claims[claim].is_string());
    is_entras.then(|| Digest::of([json!(CLAIMS.map(|claim| &claims[claim])).to_string()]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn account(headers: &[(&str, &str)]) -> Account {
        let request = axum::http::Request::post("/v1/responses");
        let request = headers.iter().fold(request, |it, (name, value)| it.header(*name, *value));
        Account::of(&request.body(()).unwrap().into_parts().0, "endpoint")
    }

    #[test]
    fn credentials_and_features_split_tasks_and_other_headers_do_not() {
        let with = |more| account(&[("authorization", "Bearer a"), more]).scope;
        let plain = with(("accept", "*/*"));
        for name in ["cookie", "idempotency-key", "traceparent", "x-stainless-package-version"] {
            assert_eq!(with((name, "1")), plain, "{name}");
        }
        for name in ["openai-project", "api-key", "x-portkey-virtual-key", "anthropic-beta"] {
            assert_ne!(with((name, "1")), plain, "{name}");
        }
        assert_eq!(plain.to_string(), "6a326cdca8c38255337f96f11f9468b2", "stored tasks hold it");
        assert_ne!(account(&[("cookie", "a")]).scope, account(&[("cookie", "b")]).scope);
    }

    #[test]
    fn a_renewed_token_keeps_its_tasks_but_must_be_accepted_anew() {
        let [old, new, other] = [("a", 1), ("a", 2), ("b", 1)].map(|(user, expiry)| {
            let claims = json!({"tid": "t", "oid": user, "exp": expiry}).to_string();
            account(&[("authorization", &format!("Bearer h.{}.s", URL_SAFE_NO_PAD.encode(claims)))])
        });
        assert!(old.scope == new.scope && old.key != new.key && old.scope != other.scope);
    }
}
