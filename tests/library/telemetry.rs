//! Spans and metrics.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use metrics::{Counter, Gauge, Histogram, HistogramFn, Key, KeyName, Metadata, Recorder, SharedString, Unit};
use parking_lot::Mutex;
use subagents::*;
use tracing::{Subscriber, span};
use tracing_subscriber::{Layer, layer::Context, prelude::*, registry::LookupSpan};

use crate::rig::*;

/// Each turn's span, as how many spans are above it, and its attributes.
#[derive(Clone, Default)]
struct Spans(Arc<Mutex<Vec<(usize, String)>>>);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Spans {
    fn on_new_span(&self, attributes: &span::Attributes<'_>, id: &span::Id, context: Context<'_, S>) {
        if attributes.metadata().name() == "invoke_agent" {
            self.0.lock().push((
                context.span(id).unwrap().scope().count() - 1,
                attributes.values().to_string().replace(": ", "="),
            ));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn spans_nest_like_the_tree_and_hold_no_text_of_an_agents() {
    let spans = Spans::default();
    // With a single subscriber, tracing asks only the first thread to reach a span whether anyone wants it.
    let _other = tracing::Dispatch::new(tracing_subscriber::registry());
    let _guard = tracing_subscriber::registry().with(spans.clone()).set_default();
    let runner = scripted().on("private", script().spawn(job("slow")).spawn(job("slow")));
    let rig = Rig::limited(runner, Limits::new().max_running(1)).await;
    let [id] = rig.jobs(["private"]).await;
    rig.all().await;

    let spans = spans.0.lock();
    for (above, attributes) in spans.iter() {
        says(
            attributes,
            &[
                &format!("subagents.depth={}", above + 1),
                r#"gen_ai.operation.name="invoke_agent""#,
                "gen_ai.agent.name=worker",
            ],
        );
        assert!(!attributes.contains("private"));
    }
    assert_eq!(spans.iter().filter(|(above, _)| *above == 1).count(), 2);
    says(&spans[0].1, &[&format!("gen_ai.agent.id={id}")]);
}

/// A counter's sum, or a histogram's number of samples.
#[derive(Default)]
struct Counts(Mutex<BTreeMap<String, Arc<AtomicU64>>>);

struct Samples(Arc<AtomicU64>);

impl HistogramFn for Samples {
    fn record(&self, _: f64) {
        self.0.fetch_add(1, SeqCst);
    }
}

impl Counts {
    fn of(&self, key: &Key) -> Arc<AtomicU64> {
        let name = key.labels().fold(key.name().to_owned(), |name, label| format!("{name} {}", label.value()));
        self.0.lock().entry(name).or_default().clone()
    }
}

impl Recorder for Counts {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(self.of(key))
    }

    fn register_gauge(&self, _: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::noop()
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::from_arc(Arc::new(Samples(self.of(key))))
    }
}

#[tokio::test(start_paused = true)]
async fn metrics_count_only_what_is_durable() {
    let counts = Counts::default();
    let _guard = metrics::set_default_local_recorder(&counts);
    let rig = Rig::new(scripted().on("spends", script().usage(Usage::call(7, 2)))).await;
    rig.store.cue(0, testing::Fault::Refuse(StoreErrorKind::Full));
    rig.spawn(job("lost")).await.unwrap_err();
    rig.jobs(["spends", "fail", "a"]).await;
    rig.all().await;
    for (name, expected) in [
        ("spawned_total", 3),
        ("turns_started_total", 3),
        ("turns_ended_total completed", 2),
        ("turns_ended_total failed", 1),
        ("tokens_total input", 7),
        ("model_calls_total", 1),
        ("commit_failures_total", 1),
        ("turn_seconds", 3),
        ("queue_seconds", 3),
        ("commit_seconds", rig.store.commits()),
    ] {
        assert_eq!(counts.0.lock()[&format!("subagents_{name}")].load(SeqCst), expected, "{name}");
    }
}
