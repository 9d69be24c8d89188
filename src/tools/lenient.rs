//! Reading arguments as models really write them. What has one meaning is accepted, and nothing is guessed.

use serde_json::{Map, Value};

use crate::{
    Error, Result, json,
    text::{listing, quote},
};

/// The item of this name: the exact one, or else the only one that differs in case and separators alone.
pub(crate) fn pick<'a, T>(name: &str, items: &'a [T], name_of: impl Fn(&T) -> &str) -> Option<&'a T> {
    items.iter().find(|item| name_of(item) == name).or_else(|| {
        let fold = |name: &str| name.trim().to_lowercase().replace(['_', '-', ' '], "");
        let wanted = fold(name);
        let mut alike = items.iter().filter(|item| fold(name_of(item)) == wanted);
        alike.next().filter(|_| alike.next().is_none())
    })
}

/// The arguments as an object whose fields have the names and types that `schema` gives them.
pub(crate) fn conform(arguments: Value, schema: &Value) -> Result<Value> {
    let given = object(arguments)?;
    let Some(properties) = schema["properties"].as_object() else { return Ok(given.into()) };
    let names: Vec<&String> = properties.keys().collect();
    let is_required = |name: &str| schema["required"].as_array().is_some_and(|all| all.iter().any(|one| one == name));
    let mut fields = Map::new();
    for (written, value) in given {
        let Some(&name) = pick(&written, &names, |name| name) else {
            if schema.get("additionalProperties").is_some_and(|more| *more != false) {
                fields.insert(written, value);
            } else if !value.is_null() {
                let known = listing(&names);
                return Err(Error::invalid(format!("there is no argument {}; there are: {known}", quote(&written))));
            }
            continue;
        };
        if !is_required(name) && (value.is_null() || value == "") {
            continue;
        }
        let value = convert(value, &properties[name]).map_err(|(expected, got)| {
            Error::invalid(format!("`{name}` must be {expected}, not {}", crate::text::head(&got.to_string(), 120)))
        })?;
        if fields.insert(name.clone(), value).is_some() {
            return Err(Error::invalid(format!("`{name}` is given twice")));
        }
    }
    match names.iter().find(|name| is_required(name) && !fields.contains_key(**name)) {
        Some(name) => Err(Error::invalid(format!("`{name}` is missing"))),
        None => Ok(fields.into()),
    }
}

fn object(mut arguments: Value) -> Result<Map<String, Value>> {
    // Some models encode the arguments twice.
    for _ in 0..2 {
        if let Value::String(text) = &arguments {
            arguments = serde_json::from_str(if text.trim().is_empty() { "null" } else { text })
                .map_err(|error| Error::invalid(format!("the arguments are not valid JSON: {error}")))?;
        }
    }
    json::check_depth("the arguments", &arguments)?;
    match arguments {
        Value::Object(fields) => Ok(fields),
        Value::Null => Ok(Map::new()),
        _ => Err(Error::invalid("the arguments must be a JSON object")),
    }
}

/// The error is what was expected, and what was given.
fn convert(value: Value, schema: &Value) -> Result<Value, (&'static str, Value)> {
    let kind = schema["type"].as_str().unwrap_or_default();
    let unquoted = value.as_str().filter(|_| kind != "string").and_then(|text| serde_json::from_str(text).ok());
    let meant: &Value = unquoted.as_ref().unwrap_or(&value);
    let (converted, expected) = match kind {
        "string" => match value {
            Value::Null => (None, "a string"),
            Value::String(_) => return Ok(value),
            _ => return Ok(value.to_string().into()),
        },
        "integer" => {
            let is_unsigned = schema["minimum"] == 0;
            let whole = meant.as_f64().filter(|number| number.fract() == 0.0 && (*number >= 0.0 || !is_unsigned));
            let exact = |number: f64| if meant.is_f64() { (number as i64).into() } else { meant.clone() };
            (whole.map(exact), if is_unsigned { "a whole number of 0 or more" } else { "a whole number" })
        }
        "number" => (meant.is_number().then(|| meant.clone()), "a number"),
        "boolean" => (meant.is_boolean().then(|| meant.clone()), "true or false"),
        "object" => (meant.is_object().then(|| meant.clone()), "an object"),
        "array" => {
            let items = match (meant, &value) {
                (Value::Array(items), _) => Some(items.clone()),
                (_, Value::String(one)) if !one.trim_start().starts_with('[') => Some(vec![value.clone()]),
                _ => None,
            };
            let each = |items: Vec<Value>| items.into_iter().map(|item| convert(item, &schema["items"]).ok()).collect();
            (items.and_then(each), "a list")
        }
        _ => return Ok(value),
    };
    converted.ok_or((expected, value))
}
