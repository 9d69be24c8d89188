//! Commands that we suggest. Each must work when it is pasted, so it names the store that the user has named.

use std::sync::OnceLock;

use super::output;
use crate::args::Options;

const PROGRAM: &str = "subagents";

static WITH_STORE: OnceLock<String> = OnceLock::new();

/// Call it once, unless the store is the default one.
pub fn name_the_store(options: &Options) {
    let store = without_password(&options.store);
    // Only the variable has the whole URL then, and that is likely to be still set.
    if store != options.store && !options.names_store {
        return;
    }
    WITH_STORE.get_or_init(|| format!("{PROGRAM} {}", output::flag("--store", &store)));
}

/// What a suggested command starts with.
pub fn program() -> &'static str {
    WITH_STORE.get().map_or(PROGRAM, String::as_str)
}

/// For the library's advice, which knows of no store.
pub fn complete(advice: &str) -> String {
    advice.replace(&format!("{PROGRAM} "), &format!("{} ", program()))
}

fn without_password(store: &str) -> String {
    let Some((scheme, rest)) = store.split_once("://") else { return store.into() };
    let (login, place) = match rest.rsplit_once('@') {
        Some((login, place)) => (format!("{}@", login.split(':').next().unwrap_or_default()), place),
        None => (String::new(), rest),
    };
    let (path, query) = place.split_once('?').unwrap_or((place, ""));
    let kept: Vec<&str> = query.split('&').filter(|pair| !pair.is_empty() && !pair.contains("password=")).collect();
    let separator = if kept.is_empty() { "" } else { "?" };
    format!("{scheme}://{login}{path}{separator}{}", kept.join("&"))
}

#[cfg(test)]
mod tests {
    use super::without_password;

    #[test]
    fn a_hint_has_no_password() {
        for (store, shown) in [
            ("a:b@c.db", "a:b@c.db"),
            ("postgres://db/agents?sslmode=disable", "postgres://db/agents?sslmode=disable"),
            ("postgres://me:p@s:s@db:5432/agents", "postgres://me@db:5432/agents"),
            ("postgres://db/agents?password=x&user=me&sslpassword=y", "postgres://db/agents?user=me"),
        ] {
            assert_eq!(without_password(store), shown);
        }
    }
}
