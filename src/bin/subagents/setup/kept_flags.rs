//! The flags that a root keeps, so that whoever carries it on has the same models, prices and policy.
//!
//! Each setting is kept by itself. A flag that is given again replaces only that flag, or only its entry for that one
//! model, alias or provider. A variable that is set replaces only that variable.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use serde::{Deserialize, Serialize};
use subagents::{
    AgentId, Approve, Error, Labels, ModelRunner, Root, StoreError, StoreErrorKind,
    observe::{Observer, Overview},
};

use super::{roots, store::Mode};
use crate::{Failure, args::Options, flag_values::Price, shared_flags::TurnFlags, terminal::outage};

/// The root's label that has the flags, as JSON.
pub const LABEL: &str = "subagents.flags";
/// What is stored in place of an address that may hold a secret.
const WITHHELD: &str = "withheld";
/// A longer segment of a path may be a token. The longest that a provider uses is `compatible-mode`.
const LONGEST_PLAIN_SEGMENT: usize = 15;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KeptFlags {
    pub models: Models,
    pub prices: Vec<Price>,
    /// Each model with the tokens of its context.
    pub contexts: Vec<(String, u64)>,
    pub mcp_configs: Vec<PathBuf>,
    /// The folder in which the root was started, if its store can be found from other folders too.
    pub folder: Option<PathBuf>,
    /// The variables that say where a provider's server is. No flag means the same as such a variable does:
    /// `OPENAI_BASE_URL` leaves some models alone that `--base-url` takes.
    pub address_variables: BTreeMap<String, String>,
    /// Set if the root's children are tasks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tasks: Option<TaskMode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approve: Option<Approve>,
    /// Whether the root was started with `--sandbox`. Every later child is then confined too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub sandbox: bool,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub allowed_hosts: BTreeSet<String>,
    /// The position in the journal from which a person is told what happens, if `--notify` is on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notices_since: Option<u64>,
    /// The `--notify` of this command. It may hold a secret, so it is kept on this machine and not here.
    #[serde(skip)]
    pub notify: Option<String>,
    /// Whether the root has kept flags before. Its label must then be written even if the last of them is cleared.
    #[serde(skip)]
    replaces_a_label: bool,
}

/// What the last `run` of a root's tasks was to do with those that pass.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskMode {
    /// They wait for a person's `merge`.
    Review,
    Merge,
}

/// Which models are called, and where.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Models {
    pub default: Option<String>,
    /// Each alias with its model.
    pub aliases: Vec<(String, String)>,
    pub base_url: Option<String>,
    /// Each provider with its address.
    pub provider_urls: Vec<(String, String)>,
}

impl KeptFlags {
    /// Only what this command was given.
    pub fn given(turn_flags: &TurnFlags) -> Self {
        Self::with_blank_addresses(turn_flags).without_blank_addresses()
    }

    /// A blank address is how a user clears a kept one, so it counts until the kept flags are filled in.
    fn with_blank_addresses(turn_flags: &TurnFlags) -> Self {
        let models = Models {
            default: turn_flags.model.clone().filter(|model| !model.is_empty()),
            aliases: turn_flags.alias.clone(),
            base_url: turn_flags.base_url.clone(),
            provider_urls: turn_flags.provider_url.clone(),
        };
        let notify = turn_flags.notify.clone().filter(|command| !command.trim().is_empty());
        Self {
            models,
            prices: turn_flags.price.clone(),
            contexts: turn_flags.context.clone(),
            mcp_configs: turn_flags.mcp_config.iter().filter_map(|file| std::path::absolute(file).ok()).collect(),
            folder: None,
            address_variables: ModelRunner::address_variables_of_this_process(),
            tasks: None,
            approve: turn_flags.approve,
            sandbox: turn_flags.sandbox,
            notices_since: notify.is_some().then_some(0),
            notify,
            allowed_hosts: turn_flags.allow_host.iter().cloned().collect(),
            replaces_a_label: false,
        }
    }

    /// Gives what this command was given, and for the rest what the root has kept.
    pub async fn restore(options: &Options, root_name: &str, turn_flags: &TurnFlags) -> Result<Self, Failure> {
        let Some(flags) = Self::added_to_kept(options, root_name, turn_flags).await? else {
            let mut given = Self::given(turn_flags);
            if options.is_store_in_git_folder {
                given.folder = Some(std::env::current_dir()?);
            }
            return Ok(given);
        };
        match flags.first_withheld() {
            Some(setting) => Err(format!(
                "this root has an address that may hold a secret, so it was not stored; give {setting} again, or give it \
                 a blank value to do without it"
            )
            .into()),
            None => Ok(flags),
        }
    }

    /// What the root is to keep from now on. `None` if the root is new.
    pub async fn added_to_kept(
        options: &Options,
        root_name: &str,
        turn_flags: &TurnFlags,
    ) -> Result<Option<Self>, Failure> {
        let Some(tree) = stored_tree(options, root_name).await? else { return Ok(None) };
        let kept = Self::in_labels(&tree.labels);
        if turn_flags.sandbox && !kept.sandbox {
            return Err(format!(
                "the root {root_name:?} was started without --sandbox, and its agents cannot be confined afterwards; start \
                 a new root, or leave the flag out"
            )
            .into());
        }
        let notices_since = match &turn_flags.notify {
            Some(command) if command.trim().is_empty() => None,
            Some(_) => kept.notices_since.or(Some(tree.root.position)),
            None => kept.notices_since,
        };
        let flags = Self::with_blank_addresses(turn_flags).filled_from(kept).without_blank_addresses();
        Ok(Some(Self { notices_since, ..flags }))
    }

    /// What a tree has kept at this moment.
    pub async fn of_tree(observer: &Observer, root: AgentId) -> subagents::Result<Self> {
        Ok(Self::in_labels(&observer.overview(root).await?.labels))
    }

    pub fn in_labels(labels: &Labels) -> Self {
        labels.get(LABEL).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    /// Changes to the folder in which the root was started, since a turn goes on in the folder in which it began.
    pub fn go_to_folder(&self, options: &Options) -> std::io::Result<()> {
        if let Some(started_in) = &self.folder
            && started_in.is_dir()
            && options.is_store_in_git_folder
            && !options.is_agents_folder_given
        {
            std::env::set_current_dir(started_in)?;
        }
        Ok(())
    }

    /// The flag or the variable of an address that could not be stored.
    fn first_withheld(&self) -> Option<String> {
        if self.models.base_url.as_deref() == Some(WITHHELD) {
            return Some("--base-url".into());
        }
        if let Some((provider, _)) = self.models.provider_urls.iter().find(|(_, url)| url == WITHHELD) {
            return Some(format!("--provider-url {provider}=URL"));
        }
        let (name, _) = self.address_variables.iter().find(|(_, url)| *url == WITHHELD)?;
        Some(format!("the variable {name}"))
    }

    fn without_blank_addresses(mut self) -> Self {
        self.models.base_url.take_if(|url| url.trim().is_empty());
        self.models.provider_urls.retain(|(_, url)| !url.trim().is_empty());
        self.address_variables.retain(|_, url| !url.trim().is_empty());
        self
    }

    fn filled_from(mut self, kept: Self) -> Self {
        self.replaces_a_label = kept != Self::default();
        self.folder = kept.folder;
        self.tasks = kept.tasks;
        self.approve = self.approve.or(kept.approve);
        self.sandbox = kept.sandbox;
        self.allowed_hosts.extend(kept.allowed_hosts);
        self.prices = merge(kept.prices, self.prices, |old, new| old.model == new.model);
        self.contexts = merge(kept.contexts, self.contexts, |(old, _), (new, _)| old == new);
        if self.mcp_configs.is_empty() {
            self.mcp_configs = kept.mcp_configs.into_iter().filter(|file| file.exists()).collect();
        }
        for (name, address) in kept.address_variables {
            self.address_variables.entry(name).or_insert(address);
        }
        self.models = self.models.filled_from(kept.models);
        self
    }

    /// Puts the flags in the root's label, without the addresses that may hold a secret.
    pub fn keep_in(&self, root: Root) -> Root {
        let stored = self.clone().without_secrets();
        if stored == Self::default() && !self.replaces_a_label {
            return root;
        }
        match serde_json::to_string(&stored) {
            Ok(json) => root.label(LABEL, json),
            Err(_) => root,
        }
    }

    fn without_secrets(mut self) -> Self {
        for (_, url) in &mut self.models.provider_urls {
            withhold_if_secret(url);
        }
        if let Some(url) = &mut self.models.base_url {
            withhold_if_secret(url);
        }
        for url in self.address_variables.values_mut() {
            withhold_if_secret(url);
        }
        self
    }
}

impl Models {
    fn filled_from(self, kept: Self) -> Self {
        let has_same_name = |(old, _): &(String, String), (new, _): &(String, String)| old.eq_ignore_ascii_case(new);
        Self {
            default: self.default.or(kept.default),
            aliases: merge(kept.aliases, self.aliases, has_same_name),
            base_url: self.base_url.or(kept.base_url),
            provider_urls: merge(kept.provider_urls, self.provider_urls, has_same_name),
        }
    }
}

/// Gives `None` if the root is new. A store that is out must not pass for one without the root, whose sandbox would then be
/// forgotten. Any other trouble with the store is reported when the command opens it to write.
async fn stored_tree(options: &Options, root_name: &str) -> Result<Option<Overview>, Error> {
    let observer = match options.open(Mode::ReadOnly).await.map_err(|error| error.downcast::<StoreError>()) {
        Ok(store) => Observer::shared(store),
        Err(Ok(error)) if matches!(error.kind(), StoreErrorKind::Unavailable | StoreErrorKind::Other) => {
            return Err(Error::Store(*error));
        }
        Err(_) => return Ok(None),
    };
    outage::retry_at_start(async || roots::stored_tree(&observer, root_name).await).await
}

/// Gives the kept entries that no given entry replaces, and then the given ones.
fn merge<T>(mut kept: Vec<T>, given: Vec<T>, is_replaced_by: impl Fn(&T, &T) -> bool) -> Vec<T> {
    kept.retain(|old| !given.iter().any(|new| is_replaced_by(old, new)));
    kept.extend(given);
    kept
}

/// An address may have a password before its host, a key in its query, or a token in its path.
fn withhold_if_secret(address: &mut String) {
    let after_scheme = address.split_once("://").map_or(address.as_str(), |(_, rest)| rest);
    let mut path = after_scheme.split('/').skip(1);
    if address.contains(['@', '?']) || path.any(|segment| segment.len() > LONGEST_PLAIN_SEGMENT) {
        *address = WITHHELD.into();
    }
}
