//! A tool's name, description and schema.

use serde::Serialize;
use serde_json::Value;

use super::lenient;
use crate::{
    Error, Result, json,
    text::{listing, quote},
};

/// A tool as a model is told of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Tool {
    /// The name by which the model calls the tool.
    pub name: String,
    /// What the tool does, and when to use it.
    pub description: String,
    /// The JSON Schema of the tool's arguments.
    pub parameters: Value,
}

impl Tool {
    /// One of your own tools, whose arguments have this JSON Schema.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self { name: name.into(), description: description.into(), parameters }
    }

    /// The tool that a model means: the one of this name, or the only one that differs in case and separators alone.
    ///
    /// # Errors
    /// [`Error::Invalid`], which lists the names for the model.
    pub fn find<'a>(tools: &'a [Self], name: &str) -> Result<&'a Self> {
        lenient::pick(name, tools, |tool| &tool.name).ok_or_else(|| no_such_tool(name, tools))
    }

    /// A model's arguments, an object or the text of one, mended where they have only one meaning.
    ///
    /// # Errors
    /// The arguments do not fit the tool's schema.
    pub fn read_arguments(&self, arguments: Value) -> Result<Value> {
        let arguments = lenient::conform(arguments, &self.parameters)?;
        json::check_schema(&self.parameters, &arguments)?;
        Ok(arguments)
    }
}

pub(super) fn no_such_tool(name: &str, tools: &[Tool]) -> Error {
    let known: Vec<&str> = tools.iter().map(|tool| &*tool.name).collect();
    Error::invalid(format!("you have no tool named {}; your tools are: {}", quote(name), listing(&known)))
}
