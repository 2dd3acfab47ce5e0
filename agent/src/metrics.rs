//! The latest samples as Prometheus text.

use std::sync::Arc;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use prometheus::proto::{self, MetricFamily, MetricType};
use prometheus::{TEXT_FORMAT, TextEncoder};
use tokio::net::TcpListener;

use crate::reading::Sample;
use crate::sampler::Sampler;

pub async fn serve(listener: TcpListener, sampler: Arc<Sampler>) -> std::io::Result<()> {
    let page = async move || ([(CONTENT_TYPE, TEXT_FORMAT)], render(&sampler));
    axum::serve(listener, Router::new().route("/metrics", get(page))).await
}

pub fn render(sampler: &Sampler) -> String {
    let mut samples = sampler.samples();
    samples.sort_by_key(|sample| sample.metric.name);
    let families: Vec<_> =
        samples.chunk_by(|a, b| a.metric.name == b.metric.name).map(family).collect();
    TextEncoder::new().encode_to_string(&families).expect("each family has a name and a sample")
}

fn family(samples: &[Sample]) -> MetricFamily {
    let metric = samples[0].metric;
    let mut family = MetricFamily::default();
    family.set_name(["nodesleuth_", metric.name].concat());
    family.set_help(metric.help.to_owned());
    family.set_field_type(metric.kind);
    family.set_metric(samples.iter().map(series).collect());
    family
}

fn series(sample: &Sample) -> proto::Metric {
    let mut series = proto::Metric::from_label(sample.labels.pairs().to_vec());
    if sample.metric.kind == MetricType::COUNTER {
        let mut counter = proto::Counter::default();
        counter.set_value(sample.value);
        series.set_counter(counter);
    } else {
        let mut gauge = proto::Gauge::default();
        gauge.set_value(sample.value);
        series.set_gauge(gauge);
    }
    series
}
