//! The bar, and the growing tree under it, that `run` shows on a terminal.

use std::{
    collections::HashSet,
    sync::OnceLock,
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle, WeakProgressBar};
use subagents::{
    AgentId, QueueReason, Session,
    observe::{AgentStatus, Totals, TreeStatus},
};

use super::{describe, output::brief};

const ROWS: usize = 12;

/// The bar that is being shown.
static SHOWN: OnceLock<WeakProgressBar> = OnceLock::new();

/// Takes the bar off the screen while a question is put, or puts it back.
pub fn set_hidden(is_hidden: bool) {
    if let Some(bar) = SHOWN.get().and_then(WeakProgressBar::upgrade) {
        if is_hidden {
            // Drawing nothing clears its lines.
            bar.set_style(ProgressStyle::with_template("").unwrap_or_else(|_| ProgressStyle::default_bar()));
            bar.force_draw();
            bar.set_draw_target(ProgressDrawTarget::hidden());
            bar.set_style(style());
        } else {
            bar.set_draw_target(ProgressDrawTarget::stderr());
        }
    }
}

fn style() -> ProgressStyle {
    ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {msg}")
        .unwrap_or_else(|_| ProgressStyle::default_bar())
}

/// Shows progress on stderr until `work` is done.
pub async fn during<T>(session: &Session, ids: &[AgentId], work: impl Future<Output = T>) -> T {
    let bar = ProgressBar::new(ids.len() as u64).with_finish(indicatif::ProgressFinish::AndClear);
    if bar.is_hidden() {
        return work.await;
    }
    bar.set_style(style());
    SHOWN.get_or_init(|| bar.downgrade());
    bar.enable_steady_tick(Duration::from_millis(250));
    let follow = async {
        let ours: HashSet<AgentId> = ids.iter().copied().collect();
        let mut snapshots = session.observer().watch_tree(session.id());
        while let Some(Ok(tree)) = snapshots.next().await {
            let started = Instant::now();
            let ended = tree.agents().iter().filter(|agent| agent.status.is_terminal() && ours.contains(&agent.id));
            bar.set_position(ended.count() as u64);
            bar.set_message(message(&tree));
            // A large tree is costly to read, and the work comes first.
            let pause = Duration::from_micros(20 * tree.agents().len() as u64) + started.elapsed();
            tokio::time::sleep(pause.max(Duration::from_millis(100))).await;
        }
        std::future::pending().await
    };
    tokio::select! { biased; done = work => done, never = follow => never }
}

/// The counts, and the whole tree if it is small, or else the agents at work.
fn message(tree: &TreeStatus) -> String {
    let below = &tree.agents()[1..];
    let totals = Totals::of(below);
    let is_busy = |agent: &&AgentStatus| !agent.status.is_terminal() && agent.reason != Some(QueueReason::Slot);
    let rows = below.iter().filter(|agent| below.len() <= ROWS || is_busy(agent)).take(ROWS).map(|agent| {
        let doing = brief(&describe::doing(&agent.waits_for, &agent.activity), 50);
        format!("\n{}  {}  {doing}", describe::agent(agent, tree.top()), describe::status(agent.status, agent.reason))
    });
    format!("{} {}{}", describe::counts(&totals.statuses), describe::usage(totals.usage), rows.collect::<String>())
}
