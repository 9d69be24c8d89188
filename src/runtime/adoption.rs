//! Taking over trees that have work owed and no owner.

use std::sync::Arc;

use futures_util::{StreamExt, stream};

use super::{context::Context, tree_task::handle_of};
use crate::{AgentId, Result, lifecycle::Command, ownership::Input};

const RECOVERED_AT_ONCE: usize = 16;

pub(super) fn adopt(context: &Arc<Context>, trees_without_owner: Vec<AgentId>) {
    for root in trees_without_owner.into_iter().filter(|&root| context.takes_work_of(root)) {
        handle_of(context, root).input(Input::Adopt);
    }
}

/// Completes when each such tree is recovered. One that is damaged or gone is logged, and spares the others.
pub(super) async fn recover_all(context: &Arc<Context>) -> Result<()> {
    let roots = context.store().roots(None).await?;
    let owed = roots.into_iter().filter(|root| !root.at_rest && root.owner.is_none()).map(|root| root.id);
    let recover = |root: AgentId| {
        context.add_own_root(root);
        let tree = handle_of(context, root);
        async move { tree.call(Command::Schedule).await }
    };

    let mut recovered = stream::iter(owed.collect::<Vec<AgentId>>()).map(recover).buffered(RECOVERED_AT_ONCE);
    while let Some(result) = recovered.next().await {
        match result {
            Err(error) if error.is_outage() => return Err(error),
            _ => {}
        }
    }
    Ok(())
}
