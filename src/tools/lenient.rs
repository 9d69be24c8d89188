//! Reading arguments as models really write them. What has one meaning is accepted, and nothing is guessed.

use serde_json::{Map, Value};

use crate::{
    Error, Result, json,
    text::{head, listing, quote},
};

/// Finds the item of this name: the exact one, or else the only one that differs in case and separators alone.
pub(super) fn pick<'a, T>(name: &str, items: &'a [T], name_of: impl Fn(&T) -> &str) -> Option<&'a T> {
    if let Some(exact) = items.iter().find(|item| name_of(item) == name) {
        return Some(exact);
    }
    let fold = |name: &str| name.trim().to_lowercase().replace(['_', '-', ' '], "");
    let wanted = fold(name);
    let mut alike = items.iter().filter(|item| fold(name_of(item)) == wanted);
    let first = alike.next()?;
    let is_ambiguous = alike.next().is_some();
    if is_ambiguous { None } else { Some(first) }
}

/// The arguments as an object whose fields have the names and types that `schema` gives them.
pub(super) fn conform(arguments: Value, schema: &Value) -> Result<Value> {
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
        let value = convert(value, &properties[name]).map_err(|WrongType { expected, given }| {
            Error::invalid(format!("`{name}` must be {expected}, not {}", head(&given.to_string(), 120)))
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
            let json = if text.trim().is_empty() { "null" } else { text };
            arguments = serde_json::from_str(json)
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

/// A value that cannot be read as the type that its schema names.
struct WrongType {
    expected: &'static str,
    given: Value,
}

/// Gives the value the type that its schema names.
fn convert(given: Value, schema: &Value) -> Result<Value, WrongType> {
    let kind = schema["type"].as_str().unwrap_or_default();
    if kind == "string" {
        return match given {
            Value::Null => Err(WrongType { expected: "a string", given }),
            Value::String(_) => Ok(given),
            _ => Ok(given.to_string().into()),
        };
    }
    // Models put quotes around numbers, lists and objects.
    let unquoted: Option<Value> = given.as_str().and_then(|text| serde_json::from_str(text).ok());
    let meant = unquoted.as_ref().unwrap_or(&given);
    let expected = match kind {
        "integer" => {
            let is_unsigned = schema["minimum"] == 0;
            match meant.as_f64() {
                Some(number) if number.fract() == 0.0 && (number >= 0.0 || !is_unsigned) => {
                    return Ok(if meant.is_f64() { (number as i64).into() } else { meant.clone() });
                }
                _ if is_unsigned => "a whole number of 0 or more",
                _ => "a whole number",
            }
        }
        "number" if meant.is_number() => return Ok(meant.clone()),
        "number" => "a number",
        "boolean" if meant.is_boolean() => return Ok(meant.clone()),
        "boolean" => "true or false",
        "object" if meant.is_object() => return Ok(meant.clone()),
        "object" => "an object",
        "array" => match as_list(meant, &given, &schema["items"]) {
            Some(list) => return Ok(list),
            None => "a list",
        },
        _ => return Ok(given),
    };
    Err(WrongType { expected, given })
}

/// Converts each item of a list. A lone string counts as a list of one, unless it looks like a malformed list.
fn as_list(meant: &Value, given: &Value, item_schema: &Value) -> Option<Value> {
    let items = match (meant, given) {
        (Value::Array(items), _) => items.clone(),
        (_, Value::String(text)) if !text.trim_start().starts_with('[') => vec![given.clone()],
        _ => return None,
    };
    items.into_iter().map(|item| convert(item, item_schema).ok()).collect()
}
