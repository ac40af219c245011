//! Traces that follow a task across processes. Until an [`Exporter`] starts, every function here does nothing.

mod export;

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

pub use opentelemetry::KeyValue;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span as _, SpanKind, Status, TraceContextExt, Tracer};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::export::tracer;
pub use crate::export::{Exporter, layer};

/// The W3C header that names a span.
pub const TRACEPARENT: &str = "traceparent";

pub fn is_exporting() -> bool {
    tracer().is_some()
}

/// Names the current span, for another process to [`continue_trace`] from.
pub fn traceparent() -> Option<String> {
    tracer()?;
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut headers);
    headers.remove(TRACEPARENT)
}

/// Makes a span that has no child yet the child of one in another process. A malformed `traceparent` is ignored.
pub fn continue_trace(span: Span, traceparent: Option<&str>) -> Span {
    if let (Some(_), Some(traceparent)) = (tracer(), traceparent) {
        let headers = HashMap::from([(TRACEPARENT.to_owned(), traceparent.to_owned())]);
        _ = span.set_parent(TraceContextPropagator::new().extract(&headers));
    }
    span
}

/// Says what a request's span was for, without adding that to its log lines.
pub fn describe_request(span: &Span, method: &'static str, route: &str, status: u16) {
    if !is_exporting() {
        return;
    }
    let context = span.context();
    let span = context.span();
    span.update_name(format!("{method} {route}"));
    span.set_attributes([
        KeyValue::new("http.request.method", method),
        KeyValue::new("http.route", route.to_owned()),
        KeyValue::new("http.response.status_code", i64::from(status)),
    ]);
    if status >= 500 {
        span.set_status(Status::error(""));
    }
}

/// A call to another service, which is over by the time that it is heard of.
pub struct PastCall {
    pub name: &'static str,
    pub start: SystemTime,
    pub length: Duration,
    pub has_failed: bool,
    pub attributes: Vec<KeyValue>,
}

/// Adds a call beneath the current span.
pub fn record_call(call: impl FnOnce() -> PastCall) {
    let Some(tracer) = tracer() else { return };
    let PastCall { name, start, length, has_failed, attributes } = call();
    let span = tracer.span_builder(name).with_kind(SpanKind::Client).with_start_time(start);
    let mut span = span.with_attributes(attributes).start_with_context(tracer, &Span::current().context());
    if has_failed {
        span.set_status(Status::error(""));
    }
    span.end_with_timestamp(start + length);
}
