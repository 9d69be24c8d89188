//! What the crate needs of JSON beyond serde: canonical text, depth and schemas.

use serde_json::Value;

pub(crate) use self::schemas::{check_schema, compile};
use crate::{Error, Result};

/// Deeper values could be written to a journal and then refused by the parser that reads it back.
const MAX_DEPTH: usize = 64;

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Compact text with sorted keys, whether or not another crate turned on serde_json's `preserve_order`.
pub(crate) fn canonical(mut value: Value) -> String {
    value.sort_all_objects();
    value.to_string()
}

pub(crate) fn check_depth(what: &str, value: &Value) -> Result<()> {
    fn fits(value: &Value, room: usize) -> bool {
        match value {
            Value::Array(items) => room > 0 && items.iter().all(|item| fits(item, room - 1)),
            Value::Object(fields) => room > 0 && fields.values().all(|field| fits(field, room - 1)),
            _ => true,
        }
    }
    if fits(value, MAX_DEPTH) {
        return Ok(());
    }
    Err(Error::invalid(format!("{what} is nested more than {MAX_DEPTH} levels deep; flatten it")))
}

#[cfg(feature = "schemas")]
mod schemas {
    use serde_json::Value;

    use crate::{Error, Result, text::head};

    const MAX_FAULTS_SHOWN: usize = 5;
    const MAX_FAULT_BYTES: usize = 300;

    pub fn compile(schema: &Value) -> Result<jsonschema::Validator> {
        super::check_depth("the JSON Schema", schema)?;
        jsonschema::validator_for(schema)
            .map_err(|error| Error::invalid(format!("the JSON Schema is not valid: {error}")))
    }

    pub fn check_schema(schema: &Value, value: &Value) -> Result<()> {
        let mut faults = Vec::new();
        for error in compile(schema)?.iter_errors(value).take(MAX_FAULTS_SHOWN) {
            faults.push(format!("at \"{}\": {}", error.instance_path(), head(&error.to_string(), MAX_FAULT_BYTES)));
        }
        if faults.is_empty() { Ok(()) } else { Err(Error::SchemaMismatch { faults }) }
    }
}

/// Without the feature every schema is refused, so that no value passes unchecked.
#[cfg(not(feature = "schemas"))]
mod schemas {
    use serde_json::Value;

    use crate::{Error, Result};

    pub fn compile(_schema: &Value) -> Result<()> {
        Err(Error::setup("a JSON Schema cannot be checked in this build; turn on the feature `schemas` of `subagents`"))
    }

    pub fn check_schema(schema: &Value, _value: &Value) -> Result<()> {
        compile(schema)
    }
}

/// An output fits as JSON, or else as the text that it is. The error says why it does neither.
pub(crate) fn check_output(schema: &Value, output: &str) -> Result<(), String> {
    let why = match serde_json::from_str(output) {
        Ok(value) => match check_schema(schema, &value) {
            Ok(()) => return Ok(()),
            Err(error) => error.to_string(),
        },
        Err(error) => format!("it is not JSON: {error}"),
    };
    if schema["type"] == "string" {
        match check_schema(schema, &output.into()) {
            Ok(()) => return Ok(()),
            Err(missing_feature @ Error::Setup { .. }) => return Err(missing_feature.to_string()),
            Err(_) => {}
        }
    }
    Err(format!("its output does not fit its `result_schema`: {why}"))
}

/// The schema of `T`, with its parts in line, as models read best.
#[cfg(feature = "schemas")]
pub(crate) fn schema_of<T: schemars::JsonSchema>() -> Value {
    let settings = schemars::generate::SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// For `#[serde(with)]` on a map whose keys are not strings.
pub(crate) mod pairs {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(map: impl IntoIterator<Item: Serialize>, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(map)
    }

    pub fn deserialize<'de, M, D: Deserializer<'de>>(input: D) -> Result<M, D::Error>
    where
        M: IntoIterator<Item: Deserialize<'de>> + FromIterator<M::Item>,
    {
        Vec::<M::Item>::deserialize(input).map(M::from_iter)
    }
}
