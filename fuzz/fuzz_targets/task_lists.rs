//! The input is read as a list of tasks, and then as a folder of task files between form feeds. Nothing panics, and a list that
//! is accepted is accepted again, in the same order.

#![no_main]

use std::fs;

use subagents::backlog::TaskList;

const MOST_FILES: usize = 4;

fn check(list: subagents::Result<TaskList>) {
    if let Ok(list) = list {
        assert_eq!(TaskList::new(list.tasks().to_vec()).unwrap(), list);
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check(TaskList::from_reader(bytes));
    if bytes.contains(&b'\x0c') {
        let folder = tempfile::tempdir().unwrap();
        for (place, file) in bytes.split(|&byte| byte == b'\x0c').take(MOST_FILES).enumerate() {
            fs::write(folder.path().join(format!("task{place}.md")), file).unwrap();
        }
        check(TaskList::read(folder.path()));
    }
});
