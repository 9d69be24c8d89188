//! Reading a list of tasks, from a folder, a checklist or JSON.

mod checklist;
mod folder;
mod json;
mod names;
mod ordering;
mod source;
mod task;

use std::{io::Read, path::Path};

use self::source::Allowance;
pub use self::task::Task;
pub(super) use self::{
    names::{Namer, is_made_from, normal as normal_name},
    task::title_of,
};
use crate::{Error, Result};

/// Tasks whose names differ and whose order has no cycle. Each comes after those of the list that its `after` names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TaskList {
    tasks: Vec<Task>,
}

impl TaskList {
    /// Checks up to 10,000 tasks, and puts them in order.
    ///
    /// # Errors
    /// [`Error::Invalid`] for a bad or repeated name, an empty task, or a cycle.
    pub fn new(tasks: impl IntoIterator<Item = Task>) -> Result<Self> {
        Self::checked(tasks.into_iter().collect()).map_err(Error::invalid)
    }

    /// A task for each text, named by its first words.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn of_texts(texts: impl IntoIterator<Item: Into<String>>) -> Result<Self> {
        let mut namer = Namer::default();
        Self::new(texts.into_iter().map(Into::into).map(|text: String| Task::new(namer.name(&text), text)))
    }

    /// Reads a folder or a file, of up to 64 MiB.
    ///
    /// | The path | One task is | Its name |
    /// |---|---|---|
    /// | a folder | each Markdown or text file, whose front matter may give `after` and `agent` | the file's stem |
    /// | a Markdown file | each unchecked `- [ ]` item, with the lines indented under it | from its first words |
    /// | JSON or JSON Lines | each object's `title` and `body`; it may have `after` and `agent` | `name`, else `number` |
    ///
    /// # Errors
    /// [`Error::Invalid`], with the place of the fault, or as for [`new`](Self::new).
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let tasks = if path.is_dir() {
            folder::read(path)
        } else {
            let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
            let text = Allowance::new().read_file(path);
            if extension == "md" || extension == "markdown" {
                text.and_then(|text| checklist::read(&text))
            } else {
                text.and_then(|text| read_text(&text))
            }
        };
        tasks.and_then(Self::checked).map_err(|why| Error::invalid(format!("the tasks of {}: {why}", path.display())))
    }

    /// Reads JSON, JSON Lines or a checklist, such as from stdin.
    ///
    /// # Errors
    /// As for [`read`](Self::read).
    pub fn from_reader(reader: impl Read) -> Result<Self> {
        let tasks = Allowance::new().read(reader).and_then(|text| read_text(&text));
        tasks.and_then(Self::checked).map_err(|why| Error::invalid(format!("the tasks: {why}")))
    }

    /// The tasks, each after those that it names in `after`, and otherwise as they were given.
    pub fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    fn checked(tasks: Vec<Task>) -> Result<Self, String> {
        source::check_count(tasks.len())?;
        for task in &tasks {
            task.validate()?;
        }
        Ok(Self { tasks: ordering::in_order(tasks)? })
    }
}

fn read_text(text: &str) -> Result<Vec<Task>, String> {
    if text.trim_start().starts_with(['[', '{']) { json::read(text) } else { checklist::read(text) }
}
