//! Codex in a sandbox.

use std::io::Result;

use serde_json::Value;

use super::{super::handover::set_for_codex, home, launch::Launch};

const HOME: &str = "CODEX_HOME";
const LINKED: [&str; 8] =
    ["config.toml", "auth.json", "AGENTS.md", "agents", "hooks.json", "packages", "prompts", "rules"];

pub(super) fn prepare(launch: &mut Launch<'_>) -> Result<()> {
    let users = launch.users_folder(HOME, ".codex");
    let own = home::own_home(launch.turn, |own| home::link(&users, own, &LINKED))?;
    launch.needs.reads.extend(LINKED.map(|name| users.join(name)));

    let text = std::fs::read_to_string(users.join("config.toml")).unwrap_or_default();
    let settings: Value = toml::from_str(&text).unwrap_or_default();
    let provider = &settings["model_providers"][settings["model_provider"].as_str().unwrap_or("openai")];
    let in_settings = provider["base_url"].as_str().or(settings["openai_base_url"].as_str()).map(String::from);
    let address = in_settings.or_else(|| launch.variable("OPENAI_BASE_URL"));
    launch.needs_model(address.as_deref(), &["api.openai.com:443", "chatgpt.com:443"]);
    match provider["env_key"].as_str() {
        Some(key) => launch.needs_keys(&[key]),
        None => launch.needs_keys(&["OPENAI_API_KEY", "CODEX_API_KEY"]),
    }
    launch.command.env(HOME, own);
    // A login shell resets the PATH, and the user's file that would mend it is hidden.
    set_for_codex(launch.command, "allow_login_shell", false.into())?;
    set_for_codex(launch.command, "features.shell_snapshot", false.into())
}
