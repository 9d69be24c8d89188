//! What a confined agent may reach, beyond what every confined agent may.

use std::{
    collections::BTreeSet,
    net::IpAddr,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{Error, Result, json::is_default, text::quote};

/// The policy of a [confined](crate::AgentSpec::sandbox) agent.
///
/// By default its programs write only to its workspace and to folders of its own. They cannot read the store, other
/// workspaces or the usual homes of credentials, and they reach no host but a coding agent's model. Each setter widens that.
///
/// ```
/// # use subagents::{AgentSpec, Isolation, Sandbox};
/// let fixer = AgentSpec::new("fixer", "Fixes one bug, with a test")
///     .acp(["claude"])
///     .isolation(Isolation::Worktree)
///     .sandbox(Sandbox::new().host("pypi.org").host("*.pythonhosted.org"));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) hosts: BTreeSet<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) read: BTreeSet<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) write: BTreeSet<String>,
}

impl Sandbox {
    /// The narrowest policy.
    pub fn new() -> Self {
        Self::default()
    }

    /// Allows a host, such as `pypi.org`, `*.example.com` or `db.example.com:5432`. A server on this machine needs its port,
    /// as in `localhost:5432`.
    #[must_use]
    pub fn host(mut self, host: impl AsRef<str>) -> Self {
        self.hosts.insert(host.as_ref().trim().to_lowercase());
        self
    }

    /// Lets the agent read a file or a folder that is hidden by default, such as `~/.npmrc`. The path starts with `/` or `~/`.
    #[must_use]
    pub fn read(mut self, path: impl Into<String>) -> Self {
        self.read.insert(path.into());
        self
    }

    /// Lets the agent write to a file or a folder, which must exist. The path starts with `/` or `~/`.
    #[must_use]
    pub fn write(mut self, path: impl Into<String>) -> Self {
        self.write.insert(path.into());
        self
    }

    /// Checks how the hosts and the paths are written.
    ///
    /// # Errors
    /// [`Error::Invalid`], which names the first that is bad.
    pub fn validate(&self) -> Result<()> {
        for host in &self.hosts {
            Host::read(host)?;
        }
        for path in self.read.iter().chain(&self.write) {
            if let Err(why) = check_path(path) {
                return Err(Error::invalid(format!("the sandbox's path {} {why}", quote(path))));
            }
        }
        Ok(())
    }

    /// Whether the policy lets the agent write to this folder, which has no link in its path.
    pub fn writes_to(&self, folder: &Path) -> bool {
        self.write.iter().any(|path| expand_home(path).canonicalize().is_ok_and(|path| folder.starts_with(path)))
    }

    /// Refuses a path that lies inside one of the outer policy's, since the outer agent could put a link in its place.
    pub(crate) fn check_inside(&self, outer: &Self) -> Result<()> {
        for (paths, outer_paths) in [(&self.read, &outer.read), (&self.write, &outer.write)] {
            let is_deeper =
                |path: &&String| outer_paths.iter().any(|outer| path_covers(outer, path) && !path_covers(path, outer));
            if let Some(path) = paths.iter().find(is_deeper) {
                let path = quote(path);
                return Err(Error::invalid(format!(
                    "the sandbox's path {path} is inside its parent's; name the same path, or none"
                )));
            }
        }
        Ok(())
    }

    /// What both policies allow.
    pub(crate) fn within(&self, outer: &Self) -> Self {
        Self {
            hosts: &covered(&self.hosts, &outer.hosts, host_covers) | &covered(&outer.hosts, &self.hosts, host_covers),
            read: covered(&outer.read, &self.read, path_covers),
            write: covered(&outer.write, &self.write, path_covers),
        }
    }

    /// What either policy allows.
    #[cfg(feature = "backlog")]
    pub(crate) fn joined(&self, other: &Self) -> Self {
        Self { hosts: &self.hosts | &other.hosts, read: &self.read | &other.read, write: &self.write | &other.write }
    }
}

/// Those of the entries that one of `others` covers.
fn covered(entries: &BTreeSet<String>, others: &BTreeSet<String>, covers: fn(&str, &str) -> bool) -> BTreeSet<String> {
    entries.iter().filter(|entry| others.iter().any(|other| covers(other, entry))).cloned().collect()
}

/// A policy's path, with its `~` replaced.
pub(crate) fn expand_home(path: &str) -> PathBuf {
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

fn path_covers(outer: &str, inner: &str) -> bool {
    Path::new(inner).starts_with(outer)
}

fn host_covers(outer: &str, inner: &str) -> bool {
    let Ok(outer) = Host::read(outer) else { return false };
    let Ok(inner) = Host::read(inner) else { return false };
    let has_name = match outer.name.strip_prefix('*') {
        Some(ending) => inner.name.ends_with(ending),
        None => inner.name == outer.name,
    };
    has_name && (outer.port.is_none() || outer.port == inner.port)
}

fn check_path(path: &str) -> Result<(), &'static str> {
    if !path.starts_with('/') && !path.starts_with("~/") {
        return Err("must start with `/` or `~/`");
    }
    if path.split('/').any(|part| part == "..") || path.contains(['*', '\0']) {
        return Err("must name one file or folder, with no `..` and no `*`");
    }
    if path.trim_start_matches('~').split('/').all(|part| part.is_empty() || part == ".") {
        return Err("would leave nothing confined; name a folder inside it");
    }
    Ok(())
}

/// One entry of a policy's hosts.
pub(crate) struct Host<'a> {
    /// An IPv6 address is in its brackets.
    pub name: &'a str,
    pub port: Option<u16>,
}

impl<'a> Host<'a> {
    pub fn read(entry: &'a str) -> Result<Self> {
        Self::parse(entry).map_err(|why| Error::invalid(format!("the sandbox's host {} {why}", quote(entry))))
    }

    fn parse(entry: &'a str) -> Result<Self, &'static str> {
        if entry.contains(['/', '@']) {
            return Err("is an address; give its host alone, such as `pypi.org`");
        }
        let host = match entry.rsplit_once(':') {
            Some((name, port)) if !entry.ends_with(']') => match port.parse() {
                Ok(port @ 1..) => Self { name, port: Some(port) },
                _ => return Err("has a port that is no number from 1 to 65535"),
            },
            _ => Self { name: entry, port: None },
        };
        if host.is_this_machine() && host.port.is_none() {
            return Err("would open every server on this machine; add the port, as in `localhost:5432`");
        }
        if host.is_this_machine() || host.address().is_some() || is_domain(host.name) {
            return Ok(host);
        }
        Err("is no host; write it like `pypi.org`, `*.example.com`, `10.0.0.5` or `localhost:5432`")
    }

    pub fn is_this_machine(&self) -> bool {
        self.name == "localhost"
            || self.address().is_some_and(|address| address.is_loopback() || address.is_unspecified())
    }

    fn address(&self) -> Option<IpAddr> {
        match self.name.strip_prefix('[') {
            Some(rest) => rest.strip_suffix(']')?.parse().ok().map(IpAddr::V6),
            None => self.name.parse().ok().map(IpAddr::V4),
        }
    }
}

/// A name of two labels or more, perhaps after `*.`.
fn is_domain(name: &str) -> bool {
    let name = name.strip_prefix("*.").unwrap_or(name);
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || letter == '-' || letter == '_';
    let is_label = |label: &str| !label.is_empty() && label.chars().all(is_plain);
    name.contains('.') && name.split('.').all(is_label)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_host_or_path_is_named() {
        for good in ["PyPI.org ", "*.example.com:443", "10.0.0.5", "[2001:db8::1]", "localhost:80", "[::1]:80"] {
            Sandbox::new().host(good).validate().unwrap();
        }
        for bad in
            ["", "*", "*.com", "https://pypi.org", "a.org:0", "a.org:x", "localhost", "127.0.0.1", "a b.org", "::1"]
        {
            let error = Sandbox::new().host(bad).validate().unwrap_err().to_string();
            assert!(error.contains(&format!("host {bad:?}")), "{error}");
        }
        for bad in ["", "cache", "/", "~/", "/.", "/a/../etc", "/a/*"] {
            let error = Sandbox::new().write(bad).validate().unwrap_err().to_string();
            assert!(error.contains(&format!("path {bad:?}")), "{error}");
        }
    }

    #[test]
    fn a_child_keeps_only_what_its_parent_has_too() {
        let parent = Sandbox::new().host("*.a.org").host("b.org:443").write("/data/x").write("/log").read("~/.npmrc");
        let child = Sandbox::new().host("x.a.org:80").host("xa.org").host("b.org").write("/data").write("/log/x");
        assert_eq!(child.within(&parent), Sandbox::new().host("x.a.org:80").host("b.org:443").write("/data/x"));
        assert!(child.check_inside(&parent).unwrap_err().to_string().contains("/log/x"));
        assert_eq!(Sandbox::new().within(&parent), Sandbox::new());
    }
}
