use serde_json::{Value, json};

use crate::edit::{Scratch, column, json, lab, text};
use crate::stdout;

#[test]
fn the_verdict_tells_one_host_from_the_server() {
    let scratch = Scratch::new();
    let [a, b] = ["a", "b"].map(|host| scratch.on_host(host, "slow-server"));
    let (well, busy) = (
        scratch.on_host("c", "healthy"),
        scratch.on_host("d", "getattr-storm"),
    );
    let elsewhere = text(&well).replace("127.0.0.1", "10.9.9.9");
    let elsewhere = scratch.file("elsewhere.offwake", elsewhere);
    for (files, spread, words) in [
        (
            vec![&*a, &b, &elsewhere],
            json!("all-clients"),
            "shared by all 2 clients of 127.0.0.1",
        ),
        (
            vec![&a, &well, &busy],
            json!("one-host"),
            "one host's: only a of the 3 clients",
        ),
        (
            vec![&a, &b, &well],
            json!("some-clients"),
            "on 2 of the 3 clients of 127.0.0.1: a, b",
        ),
        (
            vec![&a, &elsewhere],
            json!("only-client"),
            "a, the only captured client",
        ),
        (
            vec![&well, &busy],
            Value::Null,
            "none of the 2 hosts stalled",
        ),
    ] {
        let report = json(&[&["report"], &files[..]].concat());
        assert_eq!(report["fleet"]["stalls"][0]["spread"], spread);
        assert!(
            report["headline"].as_str().unwrap().contains(words),
            "{}",
            report["headline"]
        );
    }
    assert_eq!(json(&["report", &a])["fleet"], Value::Null);
}

/// Twins share every thread id, lock id and instant.
#[test]
fn twin_hosts_keep_their_own_timelines_and_chains() {
    for scenario in ["dir-convoy", "lease-recovery"] {
        let scratch = Scratch::new();
        let [a, b] = ["a", "b"].map(|host| scratch.on_host(host, scenario));
        let merged = json(&["report", &a, &b]);
        for (host, file) in [("a", &a), ("b", &b)] {
            let alone = json(&["report", file]);
            for list in ["/slow_opens", "/processes", "/causes/0/chain"] {
                let all = merged.pointer(list).unwrap().as_array().unwrap().iter();
                let own = Value::from_iter(all.filter(|row| row["host"] == host).cloned());
                assert_ne!(own, json!([]));
                assert_eq!(&own, alone.pointer(list).unwrap(), "{scenario} {list}");
            }
        }
    }
}

#[test]
fn a_merged_capture_is_saved_whole_in_any_order_and_merges_again() {
    let scratch = Scratch::new();
    let [a, b, c] = [("a", "fsync"), ("b", "lock-wait"), ("c", "dead-server")]
        .map(|(host, scenario)| scratch.on_host(host, scenario));
    let [ab, ba] = ["ab.offwake", "ba.offwake"].map(|name| scratch.path(name));
    stdout(&["report", &a, &b, "-o", &ab], b"");
    stdout(&["report", &b, &a, "-o", &ba], b"");
    assert_eq!(std::fs::read(&ab).unwrap(), std::fs::read(&ba).unwrap());
    assert_eq!(json(&["report", &ab]), json(&["report", &a, &b]));

    let by_host = |files: &[&str]| stdout(&[&["report", "--by", "host"], files].concat(), b"");
    let together = by_host(&[&c, &ab]);
    let apart = [&a, &b, &c].map(|file| by_host(&[file])).concat();
    let sorted = |text: &str| std::collections::BTreeSet::from_iter(text.lines().map(String::from));
    assert_eq!(sorted(&together), sorted(&apart));
    assert!(together.lines().any(|line| line.starts_with("c;")));
    assert_eq!(by_host(&[&ab, "--host", "b"]), by_host(&[&b]));
}

#[test]
fn folded_files_have_causes_and_stand_for_hosts() {
    let scratch = Scratch::new();
    let capture = lab("lease-recovery");
    let folded = stdout(&["report", &capture, "-d"], b"");
    assert_eq!(stdout(&["report", "-", "-d"], folded.as_bytes()), folded);
    let [x, y] = ["x.folded", "y.folded"].map(|name| scratch.file(name, &folded));
    let report = json(&["report", &x, &y]);
    assert_eq!(
        column(&report["causes"], "id"),
        ["state-recovery", "rpc-wait"]
    );
    assert_eq!(column(&report["fleet"]["hosts"], "host"), ["x", "y"]);
}
