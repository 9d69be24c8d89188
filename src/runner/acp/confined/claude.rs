//! Claude Code in a sandbox.

use std::io::Result;

use super::{
    home,
    launch::{Launch, json_file},
};

const HOME: &str = "CLAUDE_CONFIG_DIR";
const LINKED: [&str; 11] = [
    "settings.json",
    ".credentials.json",
    "CLAUDE.md",
    "agents",
    "commands",
    "hooks",
    "local",
    "output-styles",
    "plugins",
    "rules",
    "skills",
];

pub(super) fn prepare(launch: &mut Launch<'_>) -> Result<()> {
    let users = launch.users_folder(HOME, ".claude");
    let state = launch.users_folder(HOME, "").join(".claude.json");
    let own = home::own_home(launch.turn, |own| {
        home::link(&users, own, &LINKED)?;
        home::copy(&state, &own.join(".claude.json"))
    })?;
    launch.needs.reads.extend(LINKED.map(|name| users.join(name)));

    let settings = json_file(&users.join("settings.json"));
    let in_settings = settings["env"]["ANTHROPIC_BASE_URL"].as_str().map(String::from);
    let address = in_settings.or_else(|| launch.variable("ANTHROPIC_BASE_URL"));
    launch.needs_model(address.as_deref(), &["api.anthropic.com:443"]);
    launch.needs_keys(&["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"]);
    launch.command.env("CLAUDE_CODE_TMPDIR", launch.turn.sandbox_folder()?).env(HOME, own);
    // This spares its activity the blocked calls for updates and statistics.
    launch.command.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    Ok(())
}
