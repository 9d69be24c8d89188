//! The coding agents that are known by name.

/// Which coding agent a program is. Each has habits of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Product {
    Claude,
    Codex,
    Gemini,
    OpenCode,
    Other,
}

/// How to start a coding agent that a spec names by one word.
pub(super) struct Preset {
    pub name: &'static str,
    pub product: Product,
    pub command: &'static [&'static str],
    /// The npm package that has the command.
    pub package: &'static str,
    /// What the user has to do to log in.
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
    /// The preset that a spec's `acp` names, or `None` if that is a command.
    pub fn of(words: &[String]) -> Option<&'static Self> {
        PRESETS.iter().find(|preset| words == [preset.name])
    }

    pub fn how_to_install(&self) -> String {
        format!("install it with `npm install -g {}`", self.package)
    }
}

impl Product {
    /// The product that a spec's `acp` names, as far as that is known before the program starts.
    pub fn of(words: &[String]) -> Self {
        Preset::of(words).map_or(Self::Other, |preset| preset.product)
    }

    /// The product that greets us with this name. So a known agent is recognised behind a wrapper too.
    pub fn named(name: &str) -> Self {
        let name = name.to_lowercase();
        PRESETS.iter().find(|preset| name.contains(preset.name)).map_or(Self::Other, |preset| preset.product)
    }

    /// Whether the product reports only tokens, and never a cost.
    pub fn needs_a_price(self) -> bool {
        matches!(self, Self::Codex | Self::Gemini)
    }
}
