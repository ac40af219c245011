//! From `tracing` spans to a collector.

use std::sync::OnceLock;
use std::time::Duration;

use opentelemetry::trace::{SpanBuilder, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue, global};
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Level, Metadata, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::registry::LookupSpan;

/// Only these leave the process, and no log line does: their fields are known to hold nothing but ids.
const EXPORTED_SPANS: [&str; 2] = ["request", "task"];
/// How long a process that is stopping waits for the collector.
const LAST_EXPORT: Duration = Duration::from_secs(2);

static TRACER: OnceLock<global::BoxedTracer> = OnceLock::new();

pub(crate) fn tracer() -> Option<&'static global::BoxedTracer> {
    TRACER.get()
}

/// Logging starts before the gateway gives up root, and the exporter's threads must start after.
struct LateTracer;

impl Tracer for LateTracer {
    type Span = global::BoxedSpan;

    fn build_with_context(&self, builder: SpanBuilder, parent: &Context) -> Self::Span {
        match tracer() {
            Some(tracer) => tracer.build_with_context(builder, parent),
            None => global::tracer("terret").build_with_context(builder, parent),
        }
    }
}

/// Hands spans to the [`Exporter`], once there is one.
pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>() -> impl Layer<S> {
    let is_exported = |item: &Metadata| {
        item.is_span() && item.target().starts_with("terret") && EXPORTED_SPANS.contains(&item.name())
    };
    tracing_opentelemetry::layer()
        .with_tracer(LateTracer)
        .with_context_activation(false)
        .with_location(false)
        .with_target(false)
        .with_threads(false)
        .with_tracked_inactivity(false)
        .with_filter(filter_fn(is_exported).with_max_level_hint(Level::INFO))
}

/// Sends spans in batches from a thread of its own, and what is left when it is dropped.
pub struct Exporter(SdkTracerProvider);

impl Exporter {
    /// `url` is where traces are posted.
    pub fn start(url: &str, service: &'static str) -> anyhow::Result<Self> {
        let version = KeyValue::new("service.version", env!("CARGO_PKG_VERSION"));
        let provider = SdkTracerProvider::builder()
            .with_resource(Resource::builder().with_service_name(service).with_attribute(version).build())
            .with_batch_exporter(SpanExporter::builder().with_http().with_endpoint(url).build()?)
            .build();
        _ = TRACER.set(global::BoxedTracer::new(Box::new(provider.tracer("terret"))));
        Ok(Self(provider))
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        if let Err(error) = self.0.shutdown_with_timeout(LAST_EXPORT) {
            tracing::warn!(%error, "the last spans were not exported");
        }
    }
}
