//! The coding agents that are known by name.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Product {
    Claude,
    Codex,
    Gemini,
    OpenCode,
    Other,
}

pub(super) struct Preset {
    pub name: &'static str,
    pub product: Product,
    pub command: &'static [&'static str],
    /// The npm package that has the command.
    pub package: &'static str,
    pub login: &'static str,
}

const PRESETS: [Preset; 4] = [
    Preset {
        name: "claude",
        product: Product::Claude,
        command: &["claude-agent-acp"],
        package: "@agentclientprotocol/claude-agent-acp",
        login: "run `claude` and log in, or set ANTHROPIC_API_KEY",
    },
    Preset {
        name: "codex",
        product: Product::Codex,
        command: &["codex-acp"],
        package: "@agentclientprotocol/codex-acp",
        login: "run `codex login`",
    },
    Preset {
        name: "gemini",
        product: Product::Gemini,
        command: &["gemini", "--acp"],
        package: "@google/gemini-cli",
        login: "run `gemini` and log in",
    },
    Preset {
        name: "opencode",
        product: Product::OpenCode,
        command: &["opencode", "acp"],
        package: "opencode-ai",
        login: "run `opencode auth login`",
    },
];

impl Preset {
    /// `None` for any other command.
    pub fn of(words: &[String]) -> Option<&'static Self> {
        PRESETS.iter().find(|preset| words == [preset.name])
    }
}

impl Product {
    /// As far as it is known before the program starts.
    pub fn of(words: &[String]) -> Self {
        Preset::of(words).map_or(Self::Other, |preset| preset.product)
    }

    /// By the name that an agent greets us with. So a known agent is known behind a wrapper too.
    pub fn named(name: &str) -> Self {
        let name = name.to_lowercase();
        PRESETS.iter().find(|preset| name.contains(preset.name)).map_or(Self::Other, |preset| preset.product)
    }

    /// Whether it gives tokens, and never a cost.
    pub fn needs_a_price(self) -> bool {
        matches!(self, Self::Codex | Self::Gemini)
    }
}
