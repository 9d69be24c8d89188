//! Gemini CLI in a sandbox.

use std::io::Result;

use super::{home, launch::Launch};

/// This names the folder that has `.gemini`.
const HOME: &str = "GEMINI_CLI_HOME";
const LINKED: [&str; 9] = [
    "settings.json",
    ".env",
    "GEMINI.md",
    "agents",
    "commands",
    "extensions",
    "policies",
    "skills",
    "trustedFolders.json",
];
/// Google's refresh token stays the same when it is used, so the agent can renew a copy of the login.
const COPIED: [&str; 2] = ["oauth_creds.json", "google_accounts.json"];
const HOSTS: [&str; 3] =
    ["generativelanguage.googleapis.com:443", "cloudcode-pa.googleapis.com:443", "oauth2.googleapis.com:443"];

pub(super) fn prepare(launch: &mut Launch<'_>) -> Result<()> {
    let users = launch.users_folder(HOME, "").join(".gemini");
    let own = home::own_home(launch.turn, |own| {
        let own = own.join(".gemini");
        home::link(&users, &own, &LINKED)?;
        COPIED.iter().try_for_each(|name| home::copy(&users.join(name), &own.join(name)))
    })?;
    launch.needs.reads.extend(LINKED.map(|name| users.join(name)));

    launch.needs_model(launch.variable("GOOGLE_GEMINI_BASE_URL").as_deref(), &HOSTS);
    launch.needs_keys(&["GEMINI_API_KEY", "GOOGLE_API_KEY"]);
    // Sandboxes do not nest.
    launch.command.env(HOME, own).env("GEMINI_SANDBOX", "false");
    Ok(())
}
