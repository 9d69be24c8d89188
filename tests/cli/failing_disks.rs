//! A read-only folder and a full disk: real mounts, in a namespace of the test's own.

use crate::project::*;

/// The fixture's path, quoted for a shell.
const FORMAT_1: &str = concat!("'", env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1.sqlite'");

fn on_a_small_disk(script: &str) -> Option<Ran> {
    with_a_small_disk(&Project::new(), script)
}

/// Runs `script` with a 1 MB disk at `disk`, or gives `None` where the system allows no such namespace.
pub fn with_a_small_disk(project: &Project, script: &str) -> Option<Ran> {
    let run = |script: &str| {
        let script = format!("mkdir -p disk && mount -t tmpfs -o size=1m tmpfs disk || exit 9\n{script}");
        let mut command = project.program("sh");
        command.args(["-c", r#"unshare --map-root-user --mount sh -c "$0""#, &script]);
        Process::of(command.env("SUBAGENTS_STORE", "disk/a.db").env("BIN", BINARY)).finish()
    };
    if run("true").code != Some(0) {
        eprintln!("skipped: this system lets no test mount a disk");
        return None;
    }
    Some(run(script))
}

#[test]
fn a_full_disk_is_named_and_the_store_is_left_as_it_was() {
    let script = r#"$BIN run work a --root r >/dev/null; before=$($BIN events r)
        head -c 2000000 /dev/zero | tr '\0' x > huge
        $BIN run work --each huge --root r; echo "exit $?"
        [ "$($BIN events r | grep -v configured)" = "$(echo "$before" | grep -v configured)" ] && $BIN run work a b --root r"#;
    if let Some(ran) = on_a_small_disk(script) {
        ran.exits(0, &["disk is full", "exit 2", "2 completed"]);
    }
}

#[test]
fn a_read_only_folder_is_named() {
    let script = r#"$BIN run work a --root r >/dev/null; mount -o remount,ro disk
        $BIN run work b --store disk/new.db; echo "new: $?"; $BIN run work b --root r; echo "old: $?""#;
    if let Some(ran) = on_a_small_disk(script) {
        ran.exits(0, &["new: 2", "old: 2"]);
        assert_eq!(ran.err.matches("the store is read-only").count(), 2, "{ran:?}");
    }
}

#[test]
fn commands_that_end_while_the_disk_is_full_all_complete() {
    let script = r#"$BIN run work block1 block2 block3 block4 block5 a b --max-running 5 & run=$!
        until [ "$(cat log 2>/dev/null | wc -l)" = 5 ]; do sleep 0.02; done
        cat /dev/zero > disk/filler 2>/dev/null; touch go; sleep 1.5; rm disk/filler; wait $run"#;
    if let Some(ran) = on_a_small_disk(script) {
        ran.exits(0, &["disk is full", "7 completed"]);
    }
}

#[test]
fn prune_works_on_a_disk_that_the_store_has_filled() {
    let script = r#"cat > agents/big.toml <<END
description = "Prints a fair amount of text"
command = ["sh", "-c", "seq 5000"]
END
        n=0; while timeout -s KILL 3 $BIN run big a b --root r$n >/dev/null 2>&1; do n=$((n + 1)); done
        $BIN prune --older-than 0s | grep -c removed | grep -qx "\($n\|$((n + 1))\)" && [ $n -gt 5 ] && $BIN run big a b c"#;
    if let Some(ran) = on_a_small_disk(script) {
        ran.exits(0, &["3 completed"]);
    }
}

#[test]
fn an_upgrade_on_a_full_disk_leaves_the_older_format_whole() {
    let script = r#"cp FIXTURE disk/a.db; before=$($BIN events fan-out --tree --json) || exit 1
        for room in 16 32 36 48; do
            rm -f disk/*; cp FIXTURE disk/a.db
            cat /dev/zero > disk/filler 2>/dev/null; truncate -s -${room}K disk/filler
            $BIN send talk more; cmp -s FIXTURE disk/a.db && echo "as it was with $room"
            rm disk/filler; $BIN run work a && [ "$($BIN events fan-out --tree --json)" = "$before" ] || exit 1
        done"#;
    if let Some(ran) = on_a_small_disk(&script.replace("FIXTURE", FORMAT_1)) {
        ran.exits(0, &["disk is full", "as it was with 36", "1 completed"]);
    }
}

#[test]
fn a_look_at_format_1_that_cannot_be_written_asks_for_an_upgrade() {
    // Without its log's files, a store in WAL mode cannot be opened in a read-only folder at all.
    let script = r#"cp FIXTURE disk/a.db; touch disk/a.db-wal disk/a.db-shm; mount -o remount,ro disk; $BIN tree"#;
    if let Some(ran) = on_a_small_disk(&script.replace("FIXTURE", FORMAT_1)) {
        ran.exits(2, &["has format 1 and must be upgraded", "as a user who may write to it"]);
    }
}

#[test]
fn a_store_that_fills_its_disk_in_mid_run_can_be_emptied() {
    let script = r#"$BIN run work $(seq -f wordy%g 100) --root r >/dev/null 2>warnings & run=$!
        until grep -q 'disk is full' warnings; do sleep 0.05; done
        $BIN delete r; echo "with an owner: $?"
        kill -9 $run; wait $run
        $BIN prune --older-than 0s && $BIN delete r && $BIN run work wordy1 wordy2"#;
    if let Some(ran) = on_a_small_disk(script) {
        ran.exits(0, &["stop the process", "with an owner: 2", "kept r", "removed r", "2 completed"]);
    }
}
