//! OpenCode in a sandbox.

use std::{io::Result, path::PathBuf};

use serde_json::Value;

use super::{
    home,
    launch::{Launch, json_file},
};

const DATA_HOME: &str = "XDG_DATA_HOME";
const SETTINGS_HOME: &str = "XDG_CONFIG_HOME";

/// A provider that OpenCode knows without any settings.
struct Provider {
    name: &'static str,
    hosts: &'static [&'static str],
    key: &'static str,
}

const PROVIDERS: [Provider; 5] = [
    Provider { name: "anthropic", hosts: &["api.anthropic.com:443"], key: "ANTHROPIC_API_KEY" },
    Provider { name: "google", hosts: &["generativelanguage.googleapis.com:443"], key: "GOOGLE_GENERATIVE_AI_API_KEY" },
    Provider { name: "openai", hosts: &["api.openai.com:443", "chatgpt.com:443"], key: "OPENAI_API_KEY" },
    Provider { name: "opencode", hosts: &["opencode.ai:443"], key: "OPENCODE_API_KEY" },
    Provider { name: "openrouter", hosts: &["openrouter.ai:443"], key: "OPENROUTER_API_KEY" },
];

pub(super) fn prepare(launch: &mut Launch<'_>) -> Result<()> {
    let users_data = launch.users_folder(DATA_HOME, ".local/share").join("opencode");
    let all_settings = launch.users_folder(SETTINGS_HOME, ".config");
    let users_settings = all_settings.join("opencode");
    let own = home::own_home(launch.turn, |own| {
        home::link(&users_data, &own.join("data/opencode"), &["auth.json"])?;
        // OpenCode writes to the folder of its settings. Other programs must still find theirs beside it.
        home::link_all_but("opencode", &all_settings, &own.join("config"))?;
        home::link_all_but(".gitignore", &users_settings, &own.join("config/opencode"))
    })?;
    launch.needs.reads.extend([users_data.join("auth.json"), users_settings.clone()]);

    // A project's own settings are not read, since the agent can write them.
    let mut files = vec![users_settings.join("opencode.jsonc"), users_settings.join("opencode.json")];
    files.splice(..0, launch.variable("OPENCODE_CONFIG").map(PathBuf::from));
    let settings: Vec<Value> = files.iter().map(|file| json_file(file)).collect();
    let setting = |pointer: &str| settings.iter().find_map(|file| file.pointer(pointer)?.as_str());
    let own_model = launch.turn.spec().get_model().filter(|model| model.contains('/'));
    let model = own_model.or(setting("/model")).unwrap_or("opencode/");
    let name = model.split('/').next().unwrap_or(model);

    let known = PROVIDERS.iter().find(|provider| provider.name == name);
    let address = setting(&format!("/provider/{name}/options/baseURL"));
    let address = match address.and_then(variable_in) {
        Some(variable) => launch.variable(variable),
        None => address.map(String::from),
    };
    launch.needs_model(address.as_deref(), known.map_or(&[], |provider| provider.hosts));
    let key_in_settings = setting(&format!("/provider/{name}/options/apiKey")).and_then(variable_in);
    if let Some(key) = key_in_settings.or(known.map(|provider| provider.key)) {
        launch.needs_keys(&[key]);
    }
    launch.command.env(DATA_HOME, own.join("data")).env(SETTINGS_HOME, own.join("config"));
    Ok(())
}

/// The name in a setting such as `{env:MY_KEY}`.
fn variable_in(setting: &str) -> Option<&str> {
    setting.strip_prefix("{env:")?.strip_suffix('}')
}
