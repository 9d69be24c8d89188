//! Tool patterns with a scope, such as `Bash(git diff:*)` and `Edit(docs/**)`.

/// What makes a shell command more than one program with its words.
const COMPOUND: [char; 11] = [';', '&', '|', '<', '>', '`', '$', '(', ')', '\n', '\r'];

#[derive(Clone, Copy)]
pub(super) struct Scoped<'a> {
    pub tool: &'a str,
    scope: &'a str,
}

impl<'a> Scoped<'a> {
    /// `None` for a pattern that has no scope.
    pub fn read(pattern: &'a str) -> Option<Self> {
        let (tool, scope) = pattern.strip_suffix(')')?.split_once('(')?;
        Some(Self { tool, scope: scope.trim() })
    }

    /// For a rule that grants: the subject is inside the scope, and can do nothing beside.
    pub fn surely_covers(self, subject: &str) -> bool {
        let may_lead_out = subject.contains(COMPOUND)
            || subject.starts_with("../")
            || (subject.contains("/../") && !subject.contains(' '));
        self.scope == "*" || (!may_lead_out && self.fits(subject.trim()))
    }

    /// For a rule that restricts: some part of the subject is inside the scope.
    pub fn may_cover(self, subject: &str) -> bool {
        subject.split(COMPOUND).any(|part| {
            let words: Vec<&str> = part.split_whitespace().map(|word| word.trim_matches(['"', '\''])).collect();
            // It may come after `sudo`, `env X=1` or `bash -c`.
            (0..words.len().min(16)).any(|first| self.fits(&words[first..].join(" ")))
        })
    }

    fn fits(self, subject: &str) -> bool {
        if let Some(words) = self.scope.strip_suffix(":*").or(self.scope.strip_suffix(" *")) {
            return subject.strip_prefix(words).is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', ':']));
        }
        let scope = self.scope.trim_start_matches("./");
        match scope.split_once('*') {
            Some((start, end)) => {
                subject.strip_prefix(start).is_some_and(|rest| rest.ends_with(end.trim_start_matches(['*', '/'])))
            }
            None => subject.trim_start_matches("./") == scope,
        }
    }
}
