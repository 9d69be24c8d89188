//! The protocol's JSON Schema, made from its types.

use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use super::{
    VERSION,
    calls::{Control, OperatorCall, Report, SessionCall, TurnCall},
    errors::Fault,
    jobs::{JobError, JobResult, ToClient},
    replies::Reply,
};

/// Each method is under `client_calls` or `engine_calls`, with the schemas of its `params` and its `result`.
pub fn generate() -> Value {
    let mut generator = SchemaSettings::draft2020_12().into_generator();
    let mut results = Map::new();
    for mut result in variants_of::<Reply>(&mut generator, "anyOf") {
        let title = result.as_object_mut().and_then(|fields| fields.remove("title")).unwrap_or_default();
        results.insert(title.as_str().unwrap_or_default().into(), result);
    }
    results.insert("JobResult".into(), generator.subschema_for::<JobResult>().into());

    let mut client_calls = Map::new();
    add_methods::<Control>(&mut client_calls, "", &mut generator);
    add_methods::<SessionCall>(&mut client_calls, "session.", &mut generator);
    add_methods::<TurnCall>(&mut client_calls, "turn.", &mut generator);
    add_methods::<Report>(&mut client_calls, "report.", &mut generator);
    add_methods::<OperatorCall>(&mut client_calls, "operator.", &mut generator);
    for method in client_calls.values_mut() {
        let properties = &mut method["params"]["properties"];
        properties["on"] = json!({"$ref": "#/on"});
        properties["trace"] = json!({"$ref": "#/trace"});
    }
    let mut engine_calls = Map::new();
    add_methods::<ToClient<'_>>(&mut engine_calls, "", &mut generator);

    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "The protocol of subagents serve",
        "protocol": VERSION,
        "on": {"description": "The session or the job that the call is made on.", "type": ["integer", "null"]},
        "trace": {"description": "A W3C traceparent, then a space and any tracestate.", "type": ["string", "null"]},
        "client_calls": client_calls,
        "engine_calls": engine_calls,
        "results": results,
        "engine_error": generator.subschema_for::<Fault>(),
        "client_error": generator.subschema_for::<JobError>(),
        "$defs": generator.take_definitions(true),
    })
}

fn variants_of<T: JsonSchema>(generator: &mut SchemaGenerator, keyword: &str) -> Vec<Value> {
    match T::json_schema(generator).remove(keyword) {
        Some(Value::Array(variants)) => variants,
        _ => Vec::new(),
    }
}

/// Each variant of `T` is an object whose one property has the method's name and its parameters.
fn add_methods<T: JsonSchema>(methods: &mut Map<String, Value>, prefix: &str, generator: &mut SchemaGenerator) {
    for variant in variants_of::<T>(generator, "oneOf") {
        for (name, params) in variant["properties"].as_object().into_iter().flatten() {
            let own_type = params["$ref"].as_str().and_then(|path| path.rsplit('/').next());
            let params = own_type.and_then(|name| generator.definitions_mut().remove(name)).unwrap_or(params.clone());
            let mut method = json!({"description": variant["description"], "params": params});
            if let Some(result) = variant["gives"].as_str() {
                method["result"] = json!({"$ref": format!("#/results/{result}")});
            }
            methods.insert(format!("{prefix}{name}"), method);
        }
    }
}
