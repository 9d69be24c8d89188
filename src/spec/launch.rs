//! The variables with which an agent's program is started.

use std::collections::BTreeMap;

use crate::{Error, Result, text::quote};

/// Changes to the variables that a program inherits. The value `None` takes a variable away.
pub(crate) type Env = BTreeMap<String, Option<String>>;

pub(crate) fn validate_env(env: &Env) -> Result<()> {
    for (name, value) in env {
        let has_bad_name = name.is_empty() || name.contains(['=', '\0']);
        let has_bad_value = value.as_ref().is_some_and(|value| value.contains('\0'));
        if has_bad_name || has_bad_value {
            return Err(Error::invalid(format!(
                "the variable {} needs a name with no `=`, and no NUL byte",
                quote(name)
            )));
        }
    }
    Ok(())
}
