use serde_json::{Value, json};

use crate::edit::{HEADER, Scratch, column, json};
use crate::{failure, run};

const MS: u64 = 1_000_000;

/// `web` has RPC waits of 500, 200, 1 and 1 ms on /mnt/www/a; `cron` a back-off of 50 ms on /mnt/b.
fn capture() -> String {
    let pair = |id: usize, ms: u64, waits: u64, longest_ms: u64| {
        let totals = json!({"blocked_ns": ms * MS, "waits": waits, "longest_ns": longest_ms * MS});
        json!({"blocked": {"task": id, "kernel": id}, "file": id, "totals": totals})
    };
    let capture = json!({
        "meta": {"window_ns": 1000 * MS, "slow_ns": 100 * MS},
        "frames": [{"name": "rpc_execute"}, {"name": "nfs4_delay"}],
        "stacks": [[0], [1]],
        "tasks": [{"name": "web", "pid": 1, "tid": 11}, {"name": "cron", "pid": 2, "tid": 2}],
        "files": [{"path": "/mnt/www/a"}, {"path": "/mnt/b"}],
        "pairs": [pair(0, 702, 4, 500), pair(1, 50, 1, 50)],
        "waits": [{"blocked_ns": 500 * MS}, {"start_at_ns": 600 * MS, "blocked_ns": 200 * MS}],
        "slow_opens": [
            {"file": 0, "duration_ns": 501 * MS},
            {"file": 0, "start_at_ns": 600 * MS, "duration_ns": 201 * MS},
        ],
    });
    format!("{HEADER}{capture}")
}

fn report(filter: &str) -> Value {
    let scratch = Scratch::new();
    let file = scratch.file("x.offwake", capture());
    json(&[vec!["report", &file], filter.split(' ').collect()].concat())
}

#[test]
fn each_filter_keeps_its_waits_and_their_opens() {
    for (filter, ms, waits, opens) in [
        ("-p 1", 702, 4, 2),
        ("-t 2,12", 50, 1, 0),
        ("--comm cr*", 50, 1, 0),
        ("--cause rpc-wait", 702, 4, 2),
        ("--cause server-delay", 50, 1, 0),
        ("--file /mnt/www", 702, 4, 2),
        ("--file b", 50, 1, 0),
        ("--file /mnt/w", 0, 0, 0),
        ("-m 300ms", 500, 1, 1),
        ("-M 200000", 252, 4, 1),
        ("-m 10ms -M 200ms --comm web", 200, 1, 1),
    ] {
        let report = report(filter);
        let opens_shown = column(&report["slow_opens"], "pid").len();
        let found = json!([report["blocked_ns"], report["waits"], opens_shown]);
        assert_eq!(found, json!([ms * MS, waits, opens]), "{filter}");
        let flag = filter.split(' ').next().unwrap();
        assert!(
            report["notes"][0].as_str().unwrap().contains(flag),
            "{filter}"
        );
    }
}

#[test]
fn an_estimate_is_said_to_be_one() {
    let is_estimate = |filter| report(filter)["notes"].to_string().contains("mean length");
    assert!(is_estimate("-m 1ms") && !is_estimate("-m 100ms"));
}

#[test]
fn a_filter_that_cannot_work_is_refused() {
    assert!(failure(&["report", "-", "-m", "1s"], b"a;b 1\n").contains("no ids or lengths"));
    for flags in [&["--cause", "gremlins"][..], &["-m", "2s", "-M", "1s"]] {
        assert_eq!(
            run(&[&["report", "-"], flags].concat(), b"").status.code(),
            Some(2)
        );
    }
}
