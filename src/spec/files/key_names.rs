//! The keys that agent files have, in all their spellings.

pub(super) const UNENFORCED_WARNING: &str = "this restriction cannot be enforced here, so the agent runs without it";

/// Keys of other harnesses that hold an agent back in ways that we cannot.
const UNENFORCED: &str =
    "sandboxmode sandboxworkspacewrite approvalpolicy defaultpermissions permissionmode hooks disablemodelinvocation";
/// Keys of other harnesses that grant or decorate, so that leaving them out is safe.
const HARMLESS: &str = "color background memory skills modelverbosity modelreasoningsummary nicknamecandidates mode hidden \
    displayname target argumenthint handoffs userinvocable infer metadata";

/// A key that has an effect here. It is read from its [normalised](normalise) name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Key {
    Name,
    Description,
    #[strum(serialize = "instructions", serialize = "developerinstructions")]
    Instructions,
    Model,
    #[strum(serialize = "effort", serialize = "reasoningeffort", serialize = "modelreasoningeffort")]
    Effort,
    #[strum(serialize = "tools", serialize = "tool", serialize = "allowedtools")]
    Tools,
    DisallowedTools,
    Permissions,
    /// This is OpenCode's key, whose value has another shape than that of `permissions`.
    Permission,
    Command,
    Acp,
    Isolation,
    Setup,
    Check,
    CheckAttempts,
    CheckTimeout,
    Sandbox,
    Cwd,
    Env,
    Timeout,
    TimeoutMins,
    OnCrash,
    Replies,
    Escalate,
    Retry,
    #[strum(serialize = "maxsteps", serialize = "steps", serialize = "maxturns")]
    MaxSteps,
    Limits,
    ResultSchema,
    Envelope,
    Subagents,
    /// Copilot's list of the types that an agent may spawn. It means nothing in another harness's file.
    Agents,
    Toolsets,
    McpServers,
    Kind,
    #[strum(serialize = "disable", serialize = "disabled")]
    Disable,
}

impl Key {
    pub fn read(written: &str) -> Option<Self> {
        normalise(written).parse().ok()
    }
}

/// A key without its letter case and its separators.
pub(super) fn normalise(written: &str) -> String {
    written.to_lowercase().replace(['_', '-', ' '], "")
}

/// Whether this is one of our keys, or a key of another harness that we know.
pub(super) fn is_known(written: &str) -> bool {
    Key::read(written).is_some() || is_among(written, UNENFORCED) || is_among(written, HARMLESS)
}

pub(super) fn is_misspelt_sandbox(written: &str) -> bool {
    let key = normalise(written);
    let is_near = key.starts_with("sandb") || (key.starts_with('s') && key.ends_with("box"));
    is_near && key.len() <= "sandboxing".len() && !is_known(written)
}

/// The warning for a key that has no effect here, unless the key is harmless.
pub(super) fn warning_for_ignored(written: &str) -> Option<&'static str> {
    if is_among(written, UNENFORCED) {
        Some(UNENFORCED_WARNING)
    } else if is_among(written, HARMLESS) {
        None
    } else {
        Some("this key is not known, and has no effect")
    }
}

fn is_among(written: &str, keys: &str) -> bool {
    let key = normalise(written);
    keys.split_whitespace().any(|known| known == key)
}
