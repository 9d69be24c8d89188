//! Reading and building JSON that a server sent, and that so may have any shape.

use serde_json::{Value, json};

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A field to write to. A value that is no object becomes one first, since indexing it would panic.
pub(super) fn field<'a>(value: &'a mut Value, name: &str) -> &'a mut Value {
    if !value.is_object() {
        *value = json!({});
    }
    &mut value[name]
}

/// Changes the value as a list. A value that is no list becomes an empty one first.
pub(super) fn edit_list(value: &mut Value, edit: impl FnOnce(&mut Vec<Value>)) {
    let mut items = if let Value::Array(items) = value.take() { items } else { Vec::new() };
    edit(&mut items);
    *value = items.into();
}

/// Adds a stream's delta to what came before it. Texts and lists grow. A name does not, since some servers repeat the
/// name in every delta.
pub(super) fn add_delta(whole: &mut Value, delta: &Value) {
    match (whole, delta) {
        (_, Value::Null) => {}
        (Value::String(whole), Value::String(more)) => whole.push_str(more),
        (Value::Array(whole), Value::Array(more)) => whole.extend(more.iter().cloned()),
        (whole, Value::Object(fields)) => {
            for (name, value) in fields {
                let part = field(whole, name);
                let is_name = matches!(&**name, "role" | "type" | "id" | "name" | "format" | "channel");
                if !is_name || text(part).is_empty() {
                    add_delta(part, value);
                }
            }
        }
        (whole, other) => *whole = other.clone(),
    }
}
