//! Putting each task after those that it names, and refusing a cycle or a repeated name.

use std::collections::HashMap;

use super::{names::normal, task::Task};
use crate::text::{listing, quote};

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    NotYet,
    UnderWay,
    Done,
}

/// A task on the way from the one that the search began with.
struct OnPath {
    place: usize,
    /// How many names of its `after` have been followed.
    followed: usize,
}

/// A name in `after` that the list lacks is passed over, since it may be that of an earlier list's task.
pub(super) fn in_order(tasks: Vec<Task>) -> Result<Vec<Task>, String> {
    let mut places = HashMap::new();
    for (place, task) in tasks.iter().enumerate() {
        if places.insert(normal(&task.name), place).is_some() {
            return Err(format!("two tasks have the name {}; rename one", quote(&task.name)));
        }
    }

    let mut visits = vec![Visit::NotYet; tasks.len()];
    let mut ordered = Vec::new();
    for first in 0..tasks.len() {
        if visits[first] == Visit::Done {
            continue;
        }
        let mut path = vec![OnPath { place: first, followed: 0 }];
        while let Some(last) = path.last_mut() {
            visits[last.place] = Visit::UnderWay;
            let Some(name) = tasks[last.place].after.get(last.followed) else {
                visits[last.place] = Visit::Done;
                ordered.push(tasks[last.place].clone());
                path.pop();
                continue;
            };
            last.followed += 1;
            let Some(&place) = places.get(&normal(name)) else { continue };
            match visits[place] {
                Visit::NotYet => path.push(OnPath { place, followed: 0 }),
                Visit::UnderWay => return Err(describe_cycle(&tasks, &path, place)),
                Visit::Done => {}
            }
        }
    }
    Ok(ordered)
}

fn describe_cycle(tasks: &[Task], path: &[OnPath], start: usize) -> String {
    let cycle = path.iter().skip_while(|task| task.place != start);
    let names: Vec<String> = cycle.map(|task| quote(&tasks[task.place].name)).collect();
    format!("`after` has a cycle through {}, so none of those could start; take one `after` out", listing(&names))
}
