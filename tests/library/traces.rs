//! Traces, as OpenTelemetry's own SDK exports them.

use std::collections::HashSet;

use opentelemetry::trace::{Status as SpanStatus, TracerProvider};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use subagents::*;
use tracing::{Instrument, Level, subscriber::DefaultGuard};
use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    prelude::*,
};

use crate::{
    past::{Service, flaky},
    rig::*,
};

struct Exported {
    spans: InMemorySpanExporter,
    _other: tracing::Dispatch,
    _subscriber: DefaultGuard,
}

impl Exported {
    /// The set-up of the guide.
    fn start() -> Self {
        let spans = InMemorySpanExporter::default();
        let provider = SdkTracerProvider::builder().with_simple_exporter(spans.clone()).build();
        let filter = Targets::new().with_default(Level::INFO).with_target("ractor", LevelFilter::OFF);
        let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
        // With a single subscriber, tracing asks only the first thread to reach a span whether anyone wants it.
        let _other = tracing::Dispatch::new(tracing_subscriber::registry());
        Self { spans, _other, _subscriber: tracing_subscriber::registry().with(filter).with(layer).set_default() }
    }

    fn all(&self) -> Vec<SpanData> {
        self.spans.get_finished_spans().unwrap()
    }

    fn traces(&self) -> usize {
        self.all().iter().map(|span| span.span_context.trace_id()).collect::<HashSet<_>>().len()
    }

    /// Each span as its parent's name, its own, and a `!` if it failed.
    fn lines(&self) -> Vec<String> {
        let spans = self.all();
        let line = |span: &SpanData| {
            let parent = spans.iter().find(|other| other.span_context.span_id() == span.parent_span_id);
            let mark = if matches!(span.status, SpanStatus::Error { .. }) { "!" } else { "" };
            format!("{} > {}{mark}", parent.map_or("", |parent| &parent.name), span.name)
        };
        let mut lines: Vec<String> = spans.iter().map(line).collect();
        lines.sort();
        lines
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_is_one_trace_through_a_park_and_a_crash() {
    let exported = Exported::start();
    let mut service = Service::new(async |turn, log, _| {
        let plan = || async {
            turn.record_usage(Usage::call(7, 2).cost(0.5)).await?;
            flaky(&log, "a private text", 1).await
        };
        turn.step("plan", plan).retry(Retry::attempts(2)).await?;
        turn.sleep("nap", secs(3600)).await?;
        let children = turn.spawn_group("search", ["a", "b", "fail"].map(job)).await?;
        Ok(children.settled().await?.tally())
    })
    .await;
    service.begin("").instrument(tracing::info_span!("request")).await;
    pass(secs(60)).await;
    service.deploy(1).await;
    assert_eq!(service.result().await, "2 completed, 1 failed");
    pass(secs(1)).await;

    let expected = [
        " > request",
        "invoke_agent lead > invoke_agent worker",
        "invoke_agent lead > invoke_agent worker",
        "invoke_agent lead > invoke_agent worker!",
        "invoke_agent lead > step plan",
        "invoke_agent lead > step plan!",
        "request > invoke_agent lead",
        "request > invoke_agent lead",
        "request > invoke_agent lead",
    ];
    assert_eq!((exported.lines(), exported.traces()), (expected.map(String::from).into(), 1));
    let step = exported.all().into_iter().find(|span| span.name == "step plan").unwrap();
    let attribute = |key| step.attributes.iter().find(|pair| pair.key.as_str() == key).unwrap().value.clone();
    assert_eq!([attribute("gen_ai.usage.input_tokens"), attribute("subagents.cost_usd")], [7.into(), 0.5.into()]);
    assert!(!format!("{:?}", exported.all()).contains("private"));
}

#[tokio::test(start_paused = true)]
async fn each_turn_is_under_the_call_that_brought_its_message() {
    let exported = Exported::start();
    let lead = async |turn: Turn| Ok(turn.sleep("nap", secs(1)).await.map(|()| String::new())?);
    let rig = Rig::of(lead, [], Root::new("test").agent("worker")).await;
    rig.tell("one").instrument(tracing::info_span!("first")).await.unwrap();
    rig.tell("two").instrument(tracing::info_span!("second")).await.unwrap();
    rig.tell("three").await.unwrap();
    pass(secs(9)).await;
    for caller in ["first", "second", "start_work"] {
        let runs = exported.lines().into_iter().filter(|line| *line == format!("{caller} > invoke_agent worker"));
        assert_eq!(runs.count(), 2, "{:?}", exported.lines());
    }
    assert_eq!(exported.traces(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_the_core_fails_has_the_error_status() {
    let exported = Exported::start();
    let runner = async |turn: Turn| {
        if turn.input() == "late" {
            turn.cancelled().await;
        }
        Ok("no number".to_owned())
    };
    let rig =
        Rig::of(runner, [spec("count").result_schema(serde_json::json!({"type": "integer"}))], Root::new("test")).await;
    rig.spawn_all([job("late").timeout(secs(1)), Spawn::new("count", "")]).await.unwrap();
    pass(secs(9)).await;
    assert_eq!(
        exported.lines(),
        [" > start_work", "start_work > invoke_agent count!", "start_work > invoke_agent worker!"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_child_that_runs_on_another_worker_stays_in_its_trace() {
    let exported = Exported::start();
    let store = MemoryStore::with_lease(secs(10));
    let host = Runtime::builder().store(store.clone()).declare(spec("worker")).capacity(0).start().await.unwrap();
    let _worker = Runtime::builder().store(store).agent(spec("worker"), scripted()).start().await.unwrap();
    let session = host.session("test").await.unwrap();
    session.delegate(job("a")).instrument(tracing::info_span!("request")).await.unwrap();
    pass(secs(1)).await;
    assert_eq!(exported.lines(), [" > request", "request > invoke_agent worker"]);
}
