//! W3C trace context. We start no spans, so it passes through unchanged.

use axum::http::{HeaderMap, HeaderValue};

const TRACE_ID: std::ops::Range<usize> = 3..35;

#[derive(Clone, Debug, Default)]
pub struct TraceContext {
    parent: Option<HeaderValue>,
    state: Vec<HeaderValue>,
}

impl TraceContext {
    /// A malformed `traceparent` is ignored, and its `tracestate` with it.
    pub fn read(headers: &HeaderMap) -> Self {
        match headers.get("traceparent").filter(|value| value.to_str().is_ok_and(is_traceparent)) {
            Some(parent) => Self {
                parent: Some(parent.clone()),
                state: headers.get_all("tracestate").iter().cloned().collect(),
            },
            None => Self::default(),
        }
    }

    pub fn write(&self, headers: &mut HeaderMap) {
        if let Some(parent) = &self.parent {
            headers.insert("traceparent", parent.clone());
        }
        for state in &self.state {
            headers.append("tracestate", state.clone());
        }
    }

    pub fn trace_id(&self) -> Option<&str> {
        self.parent.as_ref()?.to_str().ok()?.get(TRACE_ID)
    }
}

fn is_traceparent(value: &str) -> bool {
    let parts: Vec<&str> = value.splitn(5, '-').collect();
    let [version, trace, span, flags, later_fields @ ..] = &parts[..] else { return false };
    let is_hex = |part: &str, digits| {
        part.len() == digits && part.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    };
    let is_id = |part: &str, digits| is_hex(part, digits) && part.bytes().any(|byte| byte != b'0');
    let known_shape = *version != "ff" && (later_fields.is_empty() || *version != "00");
    known_shape && is_hex(version, 2) && is_id(trace, 32) && is_id(span, 16) && is_hex(flags, 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PARENT: &str = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01";

    fn passed_on(parent: &str) -> HeaderMap {
        let mut incoming = HeaderMap::new();
        incoming.insert("traceparent", parent.parse().unwrap());
        incoming.insert("tracestate", "vendor=1".parse().unwrap());
        let mut outgoing = HeaderMap::new();
        TraceContext::read(&incoming).write(&mut outgoing);
        outgoing
    }

    #[test]
    fn a_valid_context_passes_unchanged() {
        let headers = passed_on(PARENT);
        assert_eq!(headers["traceparent"], PARENT);
        assert_eq!(headers["tracestate"], "vendor=1");
        assert_eq!(TraceContext::read(&headers).trace_id(), Some(&PARENT[TRACE_ID]));
    }

    #[test]
    fn a_malformed_context_is_dropped() {
        let zero_trace = format!("00-{}-0123456789abcdef-01", "0".repeat(32));
        for parent in ["", "00-abc", &PARENT.to_uppercase(), &format!("{PARENT}-x"), &zero_trace] {
            assert!(passed_on(parent).is_empty(), "{parent}");
        }
    }
}
