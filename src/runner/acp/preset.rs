//! The coding agents that are known by name.

pub(super) struct Preset {
    name: &'static str,
    pub command: &'static [&'static str],
    /// The npm package that has the command.
    pub package: &'static str,
    /// What makes it ask before it acts, where a session's mode does not.
    pub env: &'static [(&'static str, &'static str)],
    pub login: &'static str,
}

const PRESETS: [Preset; 4] = [
    Preset {
        name: "claude",
        command: &["claude-agent-acp"],
        package: "@agentclientprotocol/claude-agent-acp",
        env: &[],
        login: "run `claude` and log in, or set ANTHROPIC_API_KEY",
    },
    Preset {
        name: "codex",
        command: &["codex-acp"],
        package: "@agentclientprotocol/codex-acp",
        env: &[("INITIAL_AGENT_MODE", "read-only")],
        login: "run `codex login`",
    },
    Preset {
        name: "gemini",
        command: &["gemini", "--acp"],
        package: "@google/gemini-cli",
        env: &[],
        login: "run `gemini` and log in",
    },
    Preset {
        name: "opencode",
        command: &["opencode", "acp"],
        package: "opencode-ai",
        env: &[("OPENCODE_PERMISSION", r#"{"bash":"ask","edit":"ask","webfetch":"ask"}"#)],
        login: "run `opencode auth login`",
    },
];

impl Preset {
    /// `None` for any other command.
    pub fn of(words: &[String]) -> Option<&'static Self> {
        PRESETS.iter().find(|preset| words == [preset.name])
    }
}
