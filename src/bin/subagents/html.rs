//! `report --html`: one page with no script and no request, where each agent is a bar.

use html_escape::encode_quoted_attribute as escape;
use subagents::{
    Timestamp,
    observe::{AgentStatus, Stretch, Timeline, Totals, TreeStatus},
};

use crate::{describe, output::brief};

/// The time that the bars span.
struct Axis {
    start: Timestamp,
    end: Timestamp,
}

impl Axis {
    fn percent(&self, at: Timestamp) -> f64 {
        100.0 * at.since(self.start).as_secs_f64() / self.end.since(self.start).as_secs_f64().max(0.001)
    }

    fn bar(&self, stretch: &Stretch) -> String {
        let until = stretch.until.unwrap_or(self.end);
        let (phase, left, time) =
            (stretch.phase, self.percent(stretch.from), describe::time(until.since(stretch.from)));
        let width = self.percent(until) - left;
        format!(r#"<i class="{phase}" style="left:{left:.2}%;width:{width:.2}%" title="{phase} for {time}"></i>"#)
    }
}

pub fn page(tree: &TreeStatus, timeline: &Timeline, now: Timestamp) -> String {
    let (top, agents) = (tree.top(), tree.agents());
    let stretches = || agents.iter().flat_map(|agent| timeline.of(agent.id));
    let start = stretches().map(|stretch| stretch.from).min().unwrap_or(top.since);
    let axis = Axis { start, end: stretches().map(|stretch| stretch.until.unwrap_or(now)).max().unwrap_or(start) };
    let rows = agents.iter().enumerate().map(|(place, agent)| {
        row(agent, top, &Totals::of(&agents[place..=place + agent.descendants]), timeline, &axis)
    });
    let length = axis.end.since(axis.start);
    let used = Totals::of(agents).usage;
    format!(
        include_str!("page.html"),
        style = include_str!("page.css"),
        title = escape(&describe::agent(top, top)),
        counts = describe::counts(&Totals::of(&agents[1..]).statuses),
        calls = used.calls(),
        tokens = describe::tokens(used.tokens(), used),
        cost = describe::cost(used),
        start = axis.start,
        half = describe::time(length / 2),
        length = describe::time(length),
        rows = rows.collect::<String>(),
    )
}

fn row(agent: &AgentStatus, top: &AgentStatus, subtree: &Totals, timeline: &Timeline, axis: &Axis) -> String {
    let stretches = timeline.of(agent.id);
    let mut bars: String = stretches.iter().map(|stretch| axis.bar(stretch)).collect();
    if let Some(ended) = stretches.last().and_then(|last| last.until) {
        bars += &format!(r#"<b class="{}" style="left:{:.2}%"></b>"#, agent.status, axis.percent(ended));
    }
    let error = agent.error.as_ref().map(|error| format!("<small>{}</small>", escape(&brief(error, 200))));
    let used = subtree.usage;
    let [tokens, cost] = [describe::tokens(used.tokens(), used), describe::cost(used)]
        .map(|text| if used.calls() > 0 { text } else { String::new() });
    format!(
        "<tr><td title=\"{}\"><span>{}</span><td class=\"{}\">{}<td class=\"bars\"><div>{bars}</div>{}<td>{}<td>{tokens}<td>{cost}\n",
        agent.id,
        escape(&describe::agent(agent, top)),
        agent.status,
        describe::plain_status(agent.status, agent.reason),
        error.unwrap_or_default(),
        subtree.agents,
    )
}
