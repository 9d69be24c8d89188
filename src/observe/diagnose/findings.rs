//! Collecting findings, at most ten of each kind.

use std::collections::BTreeMap;

use crate::{
    AgentId,
    observe::diagnostics::{Finding, FindingKind},
};

const MOST_OF_A_KIND: usize = 10;

#[derive(Default)]
pub(super) struct Findings {
    kept: Vec<Finding>,
    /// How many of each kind were added, whether or not they were kept.
    counts: BTreeMap<FindingKind, usize>,
}

impl Findings {
    pub fn add_for_agent(&mut self, kind: FindingKind, agent: AgentId, detail: impl Into<String>, remedy: String) {
        self.add(Finding { kind, agent: Some(agent), detail: detail.into(), remedy });
    }

    pub fn add_for_tree(&mut self, kind: FindingKind, detail: impl Into<String>, remedy: String) {
        self.add(Finding { kind, agent: None, detail: detail.into(), remedy });
    }

    fn add(&mut self, finding: Finding) {
        let count = self.counts.entry(finding.kind).or_default();
        *count += 1;
        if *count <= MOST_OF_A_KIND {
            self.kept.push(finding);
        }
    }

    /// The findings in the order of their kinds. A kind that had too many ends with one that says how many are left out.
    pub fn into_sorted(self, root: AgentId) -> Vec<Finding> {
        let mut findings = self.kept;
        for (kind, count) in self.counts {
            if count > MOST_OF_A_KIND {
                let detail = format!("and {} more of this kind", count - MOST_OF_A_KIND);
                let remedy = format!("See them all: subagents tree {root}");
                findings.push(Finding { kind, agent: None, detail, remedy });
            }
        }
        findings.sort_by_key(|finding| finding.kind);
        findings
    }
}
