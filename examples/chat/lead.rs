//! One conversation, as a lead with a round for each exchange.

use std::{ops::ControlFlow, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use subagents::{Approval, Error, Retry, Round, Turn, TurnError, TurnResult, Woken};

/// The lead's agent type.
pub const NAME: &str = "chat";
/// The signal that the bank's webhook sends.
pub const SETTLED: &str = "settled";

/// All that one round hands to the next.
#[derive(Serialize, Deserialize)]
struct Conversation {
    /// A message that has left the inbox and has had no reply.
    unanswered: Option<String>,
}

#[derive(Serialize, Deserialize)]
enum Reply {
    Text(String),
    Refund(Refund),
    Goodbye,
}

#[derive(Serialize, Deserialize)]
struct Refund {
    cents: u64,
}

#[derive(Deserialize, JsonSchema)]
struct Settlement {
    receipt: String,
}

pub async fn chat(turn: Turn, time_to_approve: Duration) -> TurnResult {
    let start = Conversation { unanswered: Some(turn.task().into()) };
    turn.repeat("exchanges", start, |round, conversation| exchange(round, conversation, time_to_approve)).await
}

async fn exchange(
    round: Round,
    conversation: Conversation,
    time_to_approve: Duration,
) -> Result<ControlFlow<String, Conversation>, TurnError> {
    let message = match conversation.unanswered {
        Some(message) => message,
        None => next_message(&round).await?,
    };
    let step = round.step("model", || call_model(&round, &message));
    let reply = step.retry(Retry::attempts(3)).timeout(Duration::from_secs(30)).await?;

    let mut unanswered = None;
    match reply {
        Reply::Text(text) => round.say(text).await?,
        Reply::Goodbye => return Ok(ControlFlow::Break("Goodbye.".into())),
        Reply::Refund(refund) => match round.approve("refund", &refund).timeout(time_to_approve).or_message().await? {
            Approval::Yes => pay(&round, &refund).await?,
            Approval::No(Some(why)) => round.say(format!("The refund was refused: {why}")).await?,
            Approval::No(None) => round.say("The refund was refused.").await?,
            Approval::Expired => round.say("Nobody approved the refund in time.").await?,
            Approval::Message(message) => unanswered = Some(message.text().into()),
        },
    }
    Ok(ControlFlow::Continue(Conversation { unanswered }))
}

async fn next_message(round: &Round) -> Result<String, TurnError> {
    match round.wait_for("message").message().await? {
        Woken::Message(message) => Ok(message.text().into()),
        _ => Err("only a message can end this wait".into()),
    }
}

/// Messages that come meanwhile stay in the inbox for the next rounds.
async fn pay(round: &Round, refund: &Refund) -> Result<(), TurnError> {
    round.step("pay", || call_bank(refund, round.key("pay"))).await?;
    loop {
        match round.signal(SETTLED).await {
            Ok(Settlement { receipt }) => {
                round.say(format!("Refunded {} cents, with the receipt {receipt}.", refund.cents)).await?;
                return Ok(());
            }
            // A signal that came before the wait could not be checked then. The next call waits for one that fits.
            Err(error @ Error::TypeMismatch { .. }) => round.progress(error.to_string()).await?,
            Err(error) => return Err(error.into()),
        }
    }
}

/// Stands in for a call of a model. A longer message takes longer, up to a second.
async fn call_model(round: &Round, message: &str) -> Result<Reply, TurnError> {
    // `subagents gate model=5` limits these calls over all conversations.
    let _permit = round.enter_service("model").await?;
    println!("model: {message}");
    let millis = 10 * message.len().min(100) as u64;
    tokio::time::sleep(Duration::from_millis(millis)).await;

    if message == "bye" {
        return Ok(Reply::Goodbye);
    }
    if let Some(amount) = message.strip_prefix("refund ")
        && let Ok(cents) = amount.parse()
    {
        return Ok(Reply::Refund(Refund { cents }));
    }
    Ok(Reply::Text(format!("You said: {message}")))
}

/// Stands in for a call of a bank. A call that a crash cuts short is made again with the same key, so the bank pays once.
async fn call_bank(refund: &Refund, idempotency_key: String) -> Result<(), TurnError> {
    println!("bank: {} cents, with the key {idempotency_key}", refund.cents);
    Ok(())
}
