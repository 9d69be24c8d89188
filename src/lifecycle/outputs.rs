//! Long outputs stay in the journal. A lean state keeps only where each is, and whoever shows one reads it from there.

use std::num::NonZeroU32;

use super::{Ending, Event, StopReason, TreeState, agent::Index};
use crate::Text;

/// The property tests have short texts, and must meet both kinds.
const LONG_BYTES: usize = if cfg!(test) { 6 } else { 256 };

impl TreeState {
    /// An empty state that leaves long outputs out. Only such a state has snapshots.
    pub(crate) fn lean() -> Self {
        Self { is_lean: true, ..Self::default() }
    }

    /// The last record of the agent's journal has set the output of its last ending.
    pub(super) fn place_output(&mut self, index: Index) {
        let is_lean = self.is_lean;
        let agent = self.agent_mut(index);
        let Some(last) = &mut agent.last else { return };
        let is_long = is_lean && last.output().is_some_and(|output| output.len() > LONG_BYTES);
        last.output_at = u32::try_from(agent.journal).ok().and_then(NonZeroU32::new).filter(|_| is_long);
        // The notice of a `finish` quotes its result, so that stays until it is read.
        if last.stop_reason != StopReason::Finished {
            last.drop_long_output();
        }
    }
}

impl Ending {
    pub(super) fn lean(&self) -> Self {
        let mut lean = self.clone();
        lean.drop_long_output();
        lean
    }

    pub(super) fn drop_long_output(&mut self) {
        self.output.take_if(|_| self.output_at.is_some());
    }
}

impl Event {
    /// The output that it gives its agent's last ending.
    pub(crate) fn output(&self) -> Option<&Text> {
        match self {
            Self::Left { output, .. } => output.as_ref(),
            _ => self.ending()?.output.as_ref(),
        }
    }
}
