//! Commands that we suggest. Each must work when it is pasted, so it names the store that the user has named.

use std::sync::OnceLock;

use subagents::{AgentId, Ask, AskId};

use super::text;
use crate::args::Options;

const PROGRAM: &str = "subagents";

static PROGRAM_WITH_STORE: OnceLock<String> = OnceLock::new();

/// Adds `--store` to all later hints. It is called once at start-up, unless the store is the default one.
pub fn name_the_store(options: &Options) {
    let store = without_password(&options.store);
    let has_password = store != options.store;
    if has_password && !options.is_store_on_command_line {
        // Only `SUBAGENTS_STORE` has the whole URL, and it is likely to be still set when the hint is pasted.
        return;
    }
    PROGRAM_WITH_STORE.get_or_init(|| format!("{PROGRAM} {}", text::shell_flag("--store", &store)));
}

/// What a suggested command starts with.
pub fn program() -> &'static str {
    PROGRAM_WITH_STORE.get().map_or(PROGRAM, String::as_str)
}

/// Names the store in the commands that the library advises, since the library does not know our flags.
pub fn add_store_to(advice: &str) -> String {
    advice.replace(&format!("{PROGRAM} "), &format!("{} ", program()))
}

/// The commands that answer an ask.
pub fn to_answer(root: AgentId, id: AskId, ask: &Ask) -> Vec<String> {
    let answers: &[&str] = if !ask.rules().is_empty() {
        &["yes", "always", "no"]
    } else if ask.schema()["type"] == "boolean" {
        &["yes", "no"]
    } else {
        &["ANSWER"]
    };
    answers.iter().map(|answer| format!("{} answer {} {id} {answer}", program(), root.short())).collect()
}

fn without_password(store: &str) -> String {
    let Some((scheme, rest)) = store.split_once("://") else { return store.into() };
    let mut url = format!("{scheme}://");
    let mut address = rest;
    if let Some((login, after_login)) = rest.rsplit_once('@') {
        let (user, _password) = login.split_once(':').unwrap_or((login, ""));
        url += &format!("{user}@");
        address = after_login;
    }

    let (host_and_path, query) = address.split_once('?').unwrap_or((address, ""));
    url += host_and_path;
    let parameters: Vec<&str> =
        query.split('&').filter(|parameter| !parameter.is_empty() && !parameter.contains("password=")).collect();
    if !parameters.is_empty() {
        url += &format!("?{}", parameters.join("&"));
    }
    url
}

#[cfg(test)]
mod tests {
    use super::without_password;

    #[test]
    fn a_hint_has_no_password() {
        for (store, shown) in [
            ("a:b@c.db", "a:b@c.db"),
            ("postgres://db/agents?sslmode=disable", "postgres://db/agents?sslmode=disable"),
            ("postgres://me:p@s:s@db:5432/agents", "postgres://me@db:5432/agents"),
            ("postgres://db/agents?password=x&user=me&sslpassword=y", "postgres://db/agents?user=me"),
        ] {
            assert_eq!(without_password(store), shown);
        }
    }
}
