use serde_json::{Value, json};

use crate::edit::Scratch;
use crate::{failure, stdout};

const HUNG_TASKS: &[u8] = include_bytes!("hung-tasks.txt");

#[test]
fn the_summary_is_the_default_even_in_a_pipe() {
    let summary = stdout(&["explain"], HUNG_TASKS);
    for phrase in [
        "state-recovery",
        "php-fpm (2210) in nfs4_wait_clnt_recover",
        "unconfirmed",
    ] {
        assert!(summary.contains(phrase), "{summary}");
    }
    assert_eq!(
        stdout(&["explain", "tests/replay/hung-tasks.txt"], b""),
        summary
    );
}

#[test]
fn json_has_a_cause_for_each_task() {
    let report = stdout(&["explain", "--format", "json"], HUNG_TASKS);
    let report: Value = serde_json::from_str(&report).unwrap();
    let tasks = report["tasks"].as_array().unwrap().iter();
    let tasks = tasks.map(|task| json!([task["task"], task["cause"], task["confirmed"]]));
    let expected = json!([
        ["php-fpm", "state-recovery", true],
        ["rsync", "vfs-lock", false]
    ]);
    assert_eq!(Value::from_iter(tasks), expected);
}

#[test]
fn a_task_name_cannot_steer_the_terminal() {
    let paste = b"task a\x1bc\x07:7 blocked for more than 9 seconds\n nfs_wb_all+0x1/0x2\n";
    assert!(stdout(&["explain"], paste).contains("a\\x1bc\\x07 (7)"));
}

#[test]
fn bad_input_is_named() {
    for text in [
        &b""[..],
        b"nfs: server filer not responding\n",
        b"\xff\x00\x9f",
    ] {
        let message = failure(&["explain", "--format", "json"], text);
        assert!(message.contains("no kernel stack found in standard input"));
    }
    assert!(failure(&["explain", "missing.txt"], b"").contains("cannot read missing.txt"));
    assert!(failure(&["explain", "tests"], b"").contains("cannot read tests"));
}

#[test]
fn input_past_the_limit_is_refused() {
    let scratch = Scratch::new();
    let huge = scratch.file("huge.log", HUNG_TASKS);
    let file = std::fs::File::options().write(true).open(&huge).unwrap();
    file.set_len((512 << 20) + 1).unwrap();
    assert!(failure(&["explain", &huge], b"").contains("more than 512 MiB"));
}

#[test]
fn redaction_hides_the_tasks_and_keeps_their_causes() {
    for format in ["summary", "json"] {
        let text = stdout(&["explain", "--redact", "--format", format], HUNG_TASKS);
        assert!(text.contains("state-recovery") && text.contains("task-"));
        assert!(
            !text.contains("php-fpm") && !text.contains("rsync"),
            "{text}"
        );
    }
}
