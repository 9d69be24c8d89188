//! What the user has set for a `ModelRunner`.

use std::{collections::BTreeMap, time::Duration};

use super::{routing::route::Router, tools::HostTool};
use crate::Prices;

/// The methods of `ModelRunner` say what each of these means.
#[derive(Clone)]
pub(super) struct ModelSettings {
    pub genai: genai::Client,
    /// The HTTP client inside `genai`.
    pub http: reqwest::Client,
    pub router: Router,
    pub streams: bool,
    pub prices: Prices,
    /// The tokens of each model's context, by the model's name.
    pub contexts: BTreeMap<String, u64>,
    pub tools: Vec<HostTool>,
    pub request_timeout: Duration,
    pub request_attempts: u32,
}
