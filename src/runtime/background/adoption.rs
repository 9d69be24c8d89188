//! Taking over trees that have work owed and no owner.

use std::sync::Arc;

use futures_util::{StreamExt, stream};

use crate::{
    AgentId, Result,
    lifecycle::Command,
    ownership::Input,
    runtime::{shared::Context, tree::handle_of},
};

const RECOVERED_AT_ONCE: usize = 16;

pub(super) fn adopt(context: &Arc<Context>, trees_without_owner: Vec<AgentId>) {
    for root in trees_without_owner {
        if context.takes_work_of(root) {
            handle_of(context, root).input(Input::Adopt);
        }
    }
}

/// Completes when each such tree is recovered. A damaged or missing tree is logged, and the others go on.
pub(crate) async fn recover_all(context: &Arc<Context>) -> Result<()> {
    let roots = context.store().roots(None).await?;
    let owed: Vec<AgentId> =
        roots.into_iter().filter(|root| !root.at_rest && root.owner.is_none()).map(|root| root.id).collect();
    let recover = |root: AgentId| {
        context.add_own_root(root);
        let tree = handle_of(context, root);
        let this_worker = context.runners.worker_info(context.worker());
        async move { tree.call(Command::TryOtherCode(this_worker)).await }
    };

    let mut recovered = stream::iter(owed).map(recover).buffered(RECOVERED_AT_ONCE);
    while let Some(result) = recovered.next().await {
        if let Err(error) = result
            && error.is_outage()
        {
            return Err(error);
        }
    }
    Ok(())
}
