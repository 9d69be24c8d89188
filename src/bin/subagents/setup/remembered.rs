//! The flags that a root keeps, so that whoever carries it on reaches the same models, at the same prices.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use subagents::{Root, observe::Observer};

use super::store::Mode;
use crate::{
    Failure,
    args::{Options, Price, Work},
};

pub const LABEL: &str = "subagents.flags";
/// It stands for an address that may hold a secret.
const WITHHELD: &str = "withheld";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Remembered {
    pub models: Models,
    pub prices: Vec<Price>,
    pub contexts: Vec<(String, u64)>,
    pub mcp_configs: Vec<PathBuf>,
    /// Where it was started, if its store can be found from other folders too.
    pub folder: Option<PathBuf>,
    /// `OPENAI_BASE_URL`, as it was.
    openai_variable: Option<String>,
}

/// Which models are called, and where.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Models {
    pub default: Option<String>,
    pub aliases: Vec<(String, String)>,
    pub base_url: Option<String>,
    pub provider_urls: Vec<(String, String)>,
}

impl Remembered {
    /// Only what this command was given.
    pub fn given(work: &Work) -> Self {
        let models = Models {
            default: work.model.clone().filter(|model| !model.is_empty()),
            aliases: work.alias.clone(),
            base_url: work.base_url.clone().filter(|url| !url.is_empty()),
            provider_urls: work.provider_url.clone(),
        };
        Self {
            models,
            prices: work.price.clone(),
            contexts: work.context.clone(),
            mcp_configs: work.mcp_config.iter().flat_map(std::path::absolute).collect(),
            folder: None,
            openai_variable: std::env::var("OPENAI_BASE_URL").ok().filter(|url| !url.is_empty()),
        }
    }

    /// What this command was given, and for the rest what the root has kept.
    pub async fn of(options: &Options, root: &str, work: &Work) -> Result<Self, Failure> {
        let mut flags = Self::given(work);
        let Some(kept) = kept(options, root).await else {
            flags.folder = options.finds_store_from_elsewhere.then(std::env::current_dir).transpose()?;
            return Ok(flags);
        };
        flags.folder = kept.folder;
        flags.prices = kept.prices;
        flags.prices.retain(|old| work.price.iter().all(|new| new.model != old.model));
        flags.prices.extend(work.price.clone());
        flags.contexts = kept.contexts;
        flags.contexts.retain(|(old, _)| work.context.iter().all(|(new, _)| new != old));
        flags.contexts.extend(work.context.clone());
        if flags.mcp_configs.is_empty() {
            flags.mcp_configs = kept.mcp_configs.into_iter().filter(|file| file.exists()).collect();
        }

        let models = &mut flags.models;
        models.default = models.default.take().or(kept.models.default);
        if models.aliases.is_empty() {
            models.aliases = kept.models.aliases;
        }
        let has_address =
            models.base_url.is_some() || !models.provider_urls.is_empty() || flags.openai_variable.is_some();
        if !has_address {
            models.base_url = kept.models.base_url.or(kept.openai_variable);
            models.provider_urls = kept.models.provider_urls;
        }
        if flags.addresses().any(|address| address == WITHHELD) {
            return Err(
                "this root's model has an address with a secret in it, which is not stored; give --base-url or \
                        --provider-url again"
                    .into(),
            );
        }
        Ok(flags)
    }

    pub fn keep_in(&self, root: Root) -> Root {
        let mut stored = self.clone();
        for address in stored.addresses().filter(|address| address.contains(['@', '?'])) {
            *address = WITHHELD.into();
        }
        match serde_json::to_string(&stored) {
            Ok(json) if stored != Self::default() => root.label(LABEL, json),
            _ => root,
        }
    }

    fn addresses(&mut self) -> impl Iterator<Item = &mut String> {
        let of_providers = self.models.provider_urls.iter_mut().map(|(_, url)| url);
        of_providers.chain(&mut self.models.base_url).chain(&mut self.openai_variable)
    }
}

async fn kept(options: &Options, name: &str) -> Option<Remembered> {
    let observer = Observer::shared(options.open(Mode::ReadOnly).await.ok()?);
    let root = observer.roots().await.ok()?.into_iter().find(|root| root.name == name && root.position > 0)?;
    let labels = observer.overview(root.id).await.ok()?.labels;
    Some(labels.get(LABEL).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default())
}
