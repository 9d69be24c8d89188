//! Parsing the values of flags. Each error says what to write instead.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use subagents::{Approve, Gate};

const MIN_CONTEXT_TOKENS: u64 = 256;

/// A model's price, in US dollars per million tokens.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Price {
    pub model: String,
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
}

pub fn time_above_zero(text: &str) -> Result<Duration, String> {
    let time = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    if time.as_millis() == 0 {
        return Err("it must be at least 1ms".into());
    }
    Ok(time)
}

/// A variable that is not set, as in `--check "$TESTS"`, must not turn into a check that always passes.
pub fn shell_line(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("the command is empty; leave the flag out for none") } else { Ok(text.into()) }
}

pub fn alias(text: &str) -> Result<(String, String), &'static str> {
    key_and_value(text).ok_or("write NAME=MODEL")
}

pub fn label(text: &str) -> Result<(String, String), &'static str> {
    key_and_value(text).ok_or("write KEY=VALUE")
}

pub fn provider_url(text: &str) -> Result<(String, String), &'static str> {
    key_and_value(text).ok_or("write PROVIDER=URL")
}

fn key_and_value(text: &str) -> Option<(String, String)> {
    let (key, value) = text.split_once('=')?;
    Some((key.trim().into(), value.trim().into()))
}

pub fn approve(text: &str) -> Result<Approve, &'static str> {
    text.parse().map_err(|_| "write ask, all or none")
}

pub fn gate(text: &str) -> Result<(String, Gate), String> {
    let (name, limit) = text.rsplit_once('=').ok_or("write NAME=5, NAME=60/1m or NAME=5,60/1m")?;
    let gate = limit.parse::<Gate>().map_err(|error| error.to_string())?;
    Ok((name.trim().into(), gate))
}

pub fn json(text: &str) -> Result<serde_json::Value, String> {
    serde_json::from_str(text)
        .map_err(|error| format!("it is not JSON: {error}; a text needs its quotes, as in '\"done\"'"))
}

pub fn dollars(text: &str) -> Result<f64, &'static str> {
    match text.trim().trim_start_matches('$').parse::<f64>() {
        Ok(usd) if usd.is_finite() && usd >= 0.0 => Ok(usd),
        _ => Err("write a number of dollars, such as 2.50"),
    }
}

pub fn price(text: &str) -> Result<Price, &'static str> {
    const ADVICE: &str = "write MODEL=IN/OUT, such as gpt-5=1.25/10, or MODEL=IN/OUT/READ/WRITE";
    let (model, amounts) = text.rsplit_once('=').ok_or(ADVICE)?;
    let amounts = amounts.split('/').map(dollars).collect::<Result<Vec<f64>, _>>().map_err(|_| ADVICE)?;
    let model = model.trim().into();
    match amounts[..] {
        [input, output] => Ok(Price { model, input, output, cache_read: None, cache_write: None }),
        [input, output, read] => Ok(Price { model, input, output, cache_read: Some(read), cache_write: None }),
        [input, output, read, write] => {
            Ok(Price { model, input, output, cache_read: Some(read), cache_write: Some(write) })
        }
        _ => Err(ADVICE),
    }
}

pub fn context(text: &str) -> Result<(String, u64), String> {
    if let Some((model, tokens)) = text.rsplit_once('=')
        && let Ok(tokens) = tokens.trim().parse()
        && tokens >= MIN_CONTEXT_TOKENS
    {
        return Ok((model.trim().into(), tokens));
    }
    Err(format!("write MODEL=TOKENS with at least {MIN_CONTEXT_TOKENS}, such as local=32768"))
}

pub fn host(text: &str) -> Result<String, String> {
    subagents::Sandbox::new().host(text).validate().map_err(|error| error.to_string())?;
    Ok(text.trim().to_lowercase())
}
