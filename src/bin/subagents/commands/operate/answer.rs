//! `answer`, and making sense of what a person types as an answer.

use serde_json::{Value, json};
use subagents::{AgentId, AskId, Error, Operator};

use crate::{Failure, args::Options, terminal::output};

/// What a person can say to a question of yes or no.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Yes,
    Always,
    No { why: Option<String> },
}

impl Verdict {
    /// Reads `yes`, `always` or `no`, or their first letters. What follows a no is its reason.
    pub fn read(text: &str) -> Option<Self> {
        let text = text.trim();
        let (word, rest) = text.split_once([' ', ',', ':']).unwrap_or((text, ""));
        let why = rest.trim();
        match word.to_lowercase().as_str() {
            "y" | "yes" if why.is_empty() => Some(Self::Yes),
            "a" | "always" if why.is_empty() => Some(Self::Always),
            "n" | "no" => Some(Self::no(why)),
            _ => None,
        }
    }

    /// A blank `why` is no reason.
    pub fn no(why: &str) -> Self {
        let why = why.trim();
        Self::No { why: (!why.is_empty()).then(|| why.into()) }
    }

    pub async fn record(self, operator: &Operator, root: AgentId, ask: AskId) -> Result<(), Error> {
        match self {
            Self::Yes => operator.answer(root, ask, true.into()).await,
            Self::Always => operator.grant_always(root, ask).await,
            Self::No { why: None } => operator.answer(root, ask, false.into()).await,
            Self::No { why: Some(why) } => operator.refuse(root, ask, why).await,
        }
    }
}

pub async fn answer(
    options: &Options,
    root: &str,
    ask: AskId,
    text: String,
    why: Option<String>,
) -> Result<(), Failure> {
    let is_no = Verdict::read(&text) == Some(Verdict::No { why: None }) || text.trim() == "false";
    if why.is_some() && !is_no {
        return Err("a reason goes with a no; answer `no`, or put the whole answer in quotes".into());
    }
    let operator = options.operator().await?;
    let root = operator.observer().resolve(root).await?;
    let answered = match why {
        Some(why) => operator.refuse(root, ask, why).await,
        None => answer_typed(&operator, root, ask, text).await,
    };
    let _ = operator.leave().await;
    answered?;
    if options.json {
        return Ok(output::json(&json!({"answered": ask}))?);
    }
    Ok(output::line(format!("ask {ask} is answered"))?)
}

/// Answers with a verdict or JSON if the text reads as that and fits the ask, and otherwise with the text as a string.
pub async fn answer_typed(operator: &Operator, root: AgentId, ask: AskId, text: String) -> Result<(), Error> {
    if let Some(verdict) = Verdict::read(&text) {
        // The words are tried first, so that an ask that takes text gets the words themselves.
        return match operator.answer(root, ask, text.into()).await {
            Err(Error::SchemaMismatch { .. }) => verdict.record(operator, root, ask).await,
            answered => answered,
        };
    }
    let Ok(json) = serde_json::from_str::<Value>(&text) else {
        return operator.answer(root, ask, text.into()).await;
    };
    match operator.answer(root, ask, json).await {
        // If the string does not fit either, the person most likely meant the JSON, so its error is the one to show.
        Err(json_error @ Error::SchemaMismatch { .. }) => {
            operator.answer(root, ask, text.into()).await.map_err(|_| json_error)
        }
        answered => answered,
    }
}
