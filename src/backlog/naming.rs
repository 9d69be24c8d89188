//! Telling which task of an earlier list a task is, when its name is only made from its first words.
//!
//! Such a name depends on the rest of its list. So the task is known by its whole title, and takes the name that it had before.

use std::collections::{HashMap, HashSet, VecDeque};

use super::{
    ledger::Ledger,
    list::{Namer, Task, TaskList, is_made_from, normal_name, title_of},
};

/// The list's tasks, under the names that they have in the ledger or are to get there.
pub(super) fn with_lasting_names(list: &TaskList, ledger: &Ledger) -> Vec<Task> {
    let mut earlier_names = HashSet::new();
    let mut earlier = Vec::new();
    for attempt in ledger.attempts().filter(|attempt| attempt.entry.task.is_some()) {
        let name = attempt.task_key();
        if earlier_names.insert(name.clone()) && is_made_from(&name, &attempt.entry.text) {
            earlier.push(Task::new(name, &attempt.entry.text));
        }
    }
    let (mut unnamed, named): (Vec<&Task>, Vec<&Task>) =
        list.tasks().iter().partition(|task| is_made_from(&task.name, &task.text));
    let own_names: HashSet<String> = named.iter().map(|task| normal_name(&task.name)).collect();
    earlier.retain(|task| !own_names.contains(&task.name));

    let mut lasting_names = HashMap::new();
    pair_off(&mut unnamed, &earlier, &mut lasting_names, str::to_owned);
    pair_off(&mut unnamed, &earlier, &mut lasting_names, title_of);
    let in_list = list.tasks().iter().map(|task| normal_name(&task.name));
    let mut namer = Namer::avoiding(in_list.chain(earlier_names.iter().cloned()).collect());
    for task in unnamed.into_iter().filter(|task| earlier_names.contains(&task.name)) {
        lasting_names.insert(task.name.clone(), namer.name(&task.text));
    }

    let mut tasks = list.tasks().to_vec();
    for task in &mut tasks {
        for name in task.after.iter_mut().chain([&mut task.name]) {
            if let Some(lasting) = lasting_names.get(&normal_name(name)) {
                name.clone_from(lasting);
            }
        }
    }
    tasks
}

/// Takes each task out of `unnamed` whose text has the same `likeness` as that of an earlier task that is still free.
fn pair_off(
    unnamed: &mut Vec<&Task>,
    earlier: &[Task],
    lasting_names: &mut HashMap<String, String>,
    likeness: fn(&str) -> String,
) {
    let taken: HashSet<&String> = lasting_names.values().collect();
    let mut free: HashMap<String, VecDeque<&Task>> = HashMap::new();
    for task in earlier.iter().filter(|task| !taken.contains(&task.name)) {
        free.entry(likeness(&task.text)).or_default().push_back(task);
    }
    unnamed.retain(|task| {
        let Some(same) = free.get_mut(&likeness(&task.text)).and_then(VecDeque::pop_front) else { return true };
        lasting_names.insert(task.name.clone(), same.name.clone());
        false
    });
}
