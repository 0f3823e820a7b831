//! Captures of `top` and `--on-cpu`.

use serde_json::json;

use crate::edit::{Scratch, column, json, lab, text};
use crate::{failure, stdout};

#[test]
fn a_saved_table_has_the_storm_on_both_sides() {
    for side in ["views/client", "views/server"] {
        let report = json(&["report", &lab(side)]);
        let rows = report["operations"][0]["rows"].as_array().unwrap().iter();
        let getattrs = json!(Vec::from_iter(rows.filter(|row| row["op"] == "GETATTR")));
        assert_eq!(column(&getattrs, "count"), [300, 100, 20]);
        assert!(getattrs[0]["file"].as_str().unwrap().ends_with("/hot"));
        let latency =
            ["median_ns", "p99_ns", "longest_ns"].map(|of| getattrs[0]["latency"][of].as_u64());
        assert!(latency.is_sorted() && latency[0] > Some(0));
    }
}

#[test]
fn tables_stay_with_their_hosts_when_merged_with_a_trace() {
    let scratch = Scratch::new();
    let hosts = [
        ("filer", "views/server"),
        ("web1", "views/on-cpu"),
        ("web2", "views/client"),
    ];
    let [filer, web1, web2] = hosts.map(|(host, capture)| scratch.on_host(host, capture));
    let merged = json(&["report", &web2, &web1, &filer]);
    assert_eq!(column(&merged["operations"], "host"), ["filer", "web2"]);
    let alone = json(&["report", &web1]);
    assert_eq!(merged["on_cpu"], alone["on_cpu"]);
    assert_eq!(alone["on_cpu"]["calls"][0]["calls"], 1);
    let events = &alone["slow_opens"][0]["events"];
    assert!(column(events, "change").contains(&json!("recovery")));
    assert_eq!(&merged["slow_opens"][0]["events"], events);
}

#[test]
fn their_names_are_redacted_or_made_harmless() {
    let scratch = Scratch::new();
    let hostile = "/secret<b>\u{1b}[2J";
    let client = scratch.edited("client.offwake", "views/client", |capture| {
        let labels = &mut capture["operations"][0]["rows"][0]["labels"];
        for label in [
            "process", "mount", "server", "client", "export", "tag", "file",
        ] {
            labels[label] = hostile.into();
        }
    });
    let on_cpu = scratch.edited("on-cpu.offwake", "views/on-cpu", |capture| {
        for frame in capture["frames"].as_array_mut().unwrap() {
            (frame["file"], frame["line"]) = (hostile.into(), 7.into());
        }
        for event in capture["state_events"].as_array_mut().unwrap() {
            event["name"] = hostile.into();
        }
    });
    for ending in ["txt", "html", "json", "offwake"] {
        let out = scratch.path(&format!("out.{ending}"));
        for capture in [&client, &on_cpu] {
            stdout(&["report", capture, "--lines", "-o", &out], b"");
            assert!(text(&out).contains("secret") && !text(&out).contains('\u{1b}'));
            assert!(ending != "html" || !text(&out).contains("secret<b>"));
            stdout(&["report", capture, "--lines", "--redact", "-o", &out], b"");
            assert!(!text(&out).contains("secret") && !text(&out).contains("127.0.0.1"));
        }
    }
}

#[test]
fn wall_clock_stacks_read_back_with_their_split() {
    let capture = lab("views/on-cpu");
    let folded = stdout(&["report", &capture, "-f"], b"");
    let read_back = stdout(&["report", "-", "--format", "summary"], folded.as_bytes());
    let original = stdout(&["report", &capture, "--format", "summary"], b"");
    assert!(original.starts_with("Running "));
    assert_eq!(
        read_back.split(", blocked").next(),
        original.split(", blocked").next()
    );
}

#[test]
fn a_table_of_a_missing_host_is_refused() {
    let scratch = Scratch::new();
    let file = scratch.edited("bad.offwake", "views/client", |capture| {
        capture["operations"][0]["source"] = 1.into();
    });
    assert!(failure(&["report", &file], b"").contains("damaged"));
}
