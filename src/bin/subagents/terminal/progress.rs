//! The bar, and the growing tree under it, that `run` shows on a terminal.

use std::{
    collections::HashSet,
    convert::Infallible,
    sync::OnceLock,
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle, WeakProgressBar};
use subagents::{
    AgentId, QueueReason, Session,
    observe::{AgentStatus, Totals, TreeStatus},
};

use super::{describe, text::brief};

const TEMPLATE: &str = "{bar:30} {pos}/{len} {elapsed} {msg}";
const MAX_ROWS: usize = 12;
const DOING_WIDTH: usize = 50;
const TICK: Duration = Duration::from_millis(250);
const MIN_PAUSE: Duration = Duration::from_millis(100);
/// A large tree is costly to read, and the work comes first. So the pause between two reads grows with the tree.
const PAUSE_MICROS_PER_AGENT: u64 = 20;

static SHOWN_BAR: OnceLock<WeakProgressBar> = OnceLock::new();

fn shown_bar() -> Option<ProgressBar> {
    SHOWN_BAR.get()?.upgrade()
}

/// Takes the bar off the screen, so that a question can be put.
pub fn hide() {
    let Some(bar) = shown_bar() else { return };
    // Drawing an empty template clears the bar's lines.
    bar.set_style(style(""));
    bar.force_draw();
    bar.set_draw_target(ProgressDrawTarget::hidden());
    bar.set_style(style(TEMPLATE));
}

pub fn show_again() {
    if let Some(bar) = shown_bar() {
        bar.set_draw_target(ProgressDrawTarget::stderr());
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar())
}

/// Shows the progress of these children on stderr, until `work` is done.
pub async fn during<T>(session: &Session, children: &[AgentId], work: impl Future<Output = T>) -> T {
    let bar = ProgressBar::new(children.len() as u64).with_finish(ProgressFinish::AndClear);
    if bar.is_hidden() {
        return work.await;
    }
    bar.set_style(style(TEMPLATE));
    SHOWN_BAR.get_or_init(|| bar.downgrade());
    bar.enable_steady_tick(TICK);
    tokio::select! {
        biased;
        done = work => done,
        never = keep_up_to_date(&bar, session, children) => match never {},
    }
}

async fn keep_up_to_date(bar: &ProgressBar, session: &Session, children: &[AgentId]) -> Infallible {
    let children: HashSet<AgentId> = children.iter().copied().collect();
    let mut snapshots = session.observer().watch_tree(session.id());
    while let Some(Ok(tree)) = snapshots.next().await {
        let started = Instant::now();
        let ended = tree.agents().iter().filter(|agent| agent.status.is_terminal() && children.contains(&agent.id));
        bar.set_position(ended.count() as u64);
        bar.set_message(message(&tree));

        let pause = Duration::from_micros(PAUSE_MICROS_PER_AGENT * tree.agents().len() as u64) + started.elapsed();
        tokio::time::sleep(pause.max(MIN_PAUSE)).await;
    }
    std::future::pending().await
}

/// The counts, and then the whole tree if it is small, or else the agents at work.
fn message(tree: &TreeStatus) -> String {
    let descendants = &tree.agents()[1..];
    let totals = Totals::of(descendants);
    let mut message = format!("{} {}", describe::counts(&totals.statuses), describe::usage(totals.usage));

    let all_fit = descendants.len() <= MAX_ROWS;
    for agent in descendants.iter().filter(|agent| all_fit || is_at_work(agent)).take(MAX_ROWS) {
        let label = describe::agent(agent, tree.top());
        let status = describe::status(agent.status, agent.reason);
        let doing = brief(&describe::doing(&agent.waits_for, &agent.activity), DOING_WIDTH);
        message += &format!("\n{label}  {status}  {doing}");
    }
    message
}

fn is_at_work(agent: &AgentStatus) -> bool {
    !agent.status.is_terminal() && agent.reason != Some(QueueReason::Slot)
}
