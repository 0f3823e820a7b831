//! Calls, errors and savings from the lab's captures. `scripts/refresh-captures calls` records them.

use serde_json::Value;

use crate::edit::{Scratch, json};
use crate::stdout;

fn file(name: &str) -> String {
    format!("tests/captures/calls/{name}.offwake")
}

fn column<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    let rows = list.as_array().unwrap().iter();
    rows.map(|row| row[key].as_str().unwrap_or("-")).collect()
}

fn set_options(capture: &mut Value, options: &str) {
    for mount in capture["mounts"].as_array_mut().unwrap() {
        mount["options"] = options.into();
    }
}

#[test]
fn each_option_is_named_with_its_reason_redacted_or_not() {
    for (name, option, reason) in [
        ("git", "acdirmax=0", "attributes-expired"),
        ("python", "noac", "attributes-expired"),
        ("no-names", "lookupcache=none", "lookup-not-cached"),
        (
            "no-missing-names",
            "lookupcache=pos",
            "negative-lookup-not-cached",
        ),
        ("writes", "sync", "synchronous-write"),
        ("read", "rsize=4096", "small-rsize"),
        ("rm", "-", "unavoidable"),
    ] {
        let [plain, redacted] =
            [&[][..], &["--redact"]].map(|flags| json(&[&["report", &file(name)], flags].concat()));
        for report in [&plain, &redacted] {
            assert_eq!(column(&report["savings"], "option"), [option], "{name}");
            let mut reasons = report["profile"]["reasons"].as_object().unwrap().keys();
            assert_eq!(reasons.next().unwrap(), reason, "{name}");
        }
        assert!(!redacted.to_string().contains("/mnt"), "{name}");
    }
}

#[test]
fn busy_cpus_give_read_ahead_a_lower_figure_that_goes_by_each_host() {
    let scratch = Scratch::new();
    let least_ns = |files: &[&str]| {
        json(&[&["report"], files].concat())["savings"][0]["with_busy_cpus_ns"].as_u64()
    };
    let with_load = |name, load: Value| {
        scratch.edited(name, "calls/read-ahead", |capture| {
            capture["meta"]["host"] = name.into();
            capture["meta"]["kernel_load"] = load.clone();
        })
    };
    let busy = file("read-ahead");
    let idle = with_load(
        "idle.offwake",
        serde_json::json!({"active_ns": 420_000_000}),
    );
    let unknown = with_load("unknown.offwake", Value::Null);
    let full = serde_json::json!({"active_ns": 1, "busy_ns": u64::MAX});
    let full = with_load("full.offwake", full);
    assert_eq!(least_ns(&[&busy]), Some(105_734_366));
    assert_eq!(least_ns(&[&full]), Some(0));
    assert_eq!([least_ns(&[&idle]), least_ns(&[&unknown])], [None; 2]);
    assert!(least_ns(&[&busy, &full]) < least_ns(&[&busy]));
    assert_eq!(least_ns(&[&busy, &unknown]), None);
}

#[test]
fn what_is_already_set_is_not_advised() {
    let scratch = Scratch::new();
    let edited = scratch.edited("x.offwake", "calls/git", |capture| {
        set_options(
            capture,
            "rw,vers=4.1,acregmin=600,acregmax=600,acdirmin=600,acdirmax=600,nocto",
        )
    });
    assert_eq!(
        column(&json(&["report", &edited])["savings"], "id"),
        ["less-latency"]
    );
}

#[test]
fn the_profile_adds_up_by_call_and_by_directory_and_in_a_merge() {
    let rpcs = |list: &Value| -> u64 {
        let rows = list.as_array().unwrap().iter();
        rows.map(|row| row["rpcs"].as_u64().unwrap()).sum()
    };
    let [git, rm] = ["git", "rm"].map(|name| json(&["report", &file(name)]));
    let merged = json(&["report", &file("git"), &file("rm")]);
    for report in [&git, &rm, &merged] {
        assert_eq!(report["profile"]["rpcs"], rpcs(&report["calls"]));
        assert_eq!(
            report["profile"]["rpcs"],
            rpcs(&report["profile"]["directories"])
        );
    }
    assert_eq!(
        rpcs(&merged["calls"]),
        rpcs(&git["calls"]) + rpcs(&rm["calls"])
    );
    assert!(json(&["report", &file("git"), "--comm", "nobody"])["profile"].is_null());
}

#[test]
fn two_runs_of_a_command_are_compared_by_totals() {
    let (slow, mended) = (file("git"), file("git-mended"));
    let diff = json(&["diff", &slow, &mended]);
    assert_eq!(
        (&diff["outcome"], &diff["normalized"]),
        (&"better".into(), &false.into())
    );
    assert_eq!(diff["predictions"][0]["came_true"], true);
    let text = stdout(&["diff", &slow, &mended], b"");
    let all = text.lines().find(|line| line.starts_with("all")).unwrap();
    assert!(
        all.contains("-8") && text.contains("That came true"),
        "{text}"
    );
    assert_eq!(
        json(&["diff", &slow, &slow])["predictions"],
        Value::Array(Vec::new())
    );
}

#[test]
fn a_saving_that_did_not_come_is_said_and_a_command_cut_short_is_no_whole_run() {
    let scratch = Scratch::new();
    let in_vain = scratch.edited("a.offwake", "calls/git", |capture| {
        set_options(capture, "rw")
    });
    assert!(stdout(&["diff", &file("git"), &in_vain], b"").contains("did not come true"));
    let cut = scratch.edited("b.offwake", "calls/git", |capture| {
        capture["meta"]["cut_command_short"] = true.into()
    });
    assert_eq!(
        json(&["diff", &cut, &file("git-mended")])["normalized"],
        true
    );
}

#[test]
fn a_run_that_is_shorter_for_another_reason_is_no_saving() {
    let scratch = Scratch::new();
    let shorter = scratch.edited("a.offwake", "calls/git", |capture| {
        set_options(capture, "rw")
    });
    let longer = scratch.edited("b.offwake", "calls/git", |capture| {
        capture["meta"]["window_ns"] = 60_000_000_000u64.into();
        capture["meta"]["kernel_load"] = Value::Null;
    });
    let diff = json(&["diff", &longer, &shorter]);
    assert_eq!(diff["predictions"][0]["saved_ns"], 0);
}

#[test]
fn a_command_is_timed_to_its_exit_and_not_to_the_end_of_the_window() {
    let scratch = Scratch::new();
    let run = |name, options: &str, rpc_factor: u64, active_ns: u64| {
        scratch.edited(name, "calls/git", |capture| {
            if !options.is_empty() {
                set_options(capture, options);
            }
            (capture["profile"].as_array_mut().unwrap().iter_mut()).for_each(|it| {
                it["time_ns"] = (it["time_ns"].as_u64().unwrap() * rpc_factor).into()
            });
            capture["meta"]["kernel_load"] = serde_json::json!({"active_ns": active_ns});
        })
    };
    let before = run("a.offwake", "", 1, 140_000_000);
    let after = run("b.offwake", "rw", 0, 100_000_000);
    let diff = json(&["diff", &before, &after]);
    assert_eq!(diff["predictions"][0]["saved_ns"], 40_000_000);
}

#[test]
fn an_error_has_its_file_and_its_reason() {
    let report = json(&["report", &file("stale")]);
    assert_eq!(column(&report["errors"], "error"), ["ESTALE"]);
    assert!(column(&report["errors"], "file")[0].ends_with("/held"));
    assert!(column(&report["errors"], "reason")[0].contains("removed or replaced"));
}

#[test]
fn slow_calls_have_the_opens_too_also_in_an_old_capture() {
    let report = json(&["report", &file("stuck-after")]);
    let calls = column(&report["slow_calls"], "call");
    for call in [
        "mkdir",
        "mmap",
        "mount",
        "openat",
        "page-fault",
        "statfs",
        "umount2",
    ] {
        assert!(calls.contains(&call), "{call}");
    }
    assert_eq!(column(&report["slow_opens"], "call"), ["openat"]);
    let old = json(&["report", "tests/captures/versions/1.offwake"]);
    assert_eq!(old["slow_calls"], old["slow_opens"]);
    assert_eq!(column(&old["slow_calls"], "call"), ["open"]);
}

#[test]
fn absurd_figures_save_no_more_than_was_waited() {
    let scratch = Scratch::new();
    for (name, field, figure) in [
        ("read", "rpcs", u64::MAX),
        ("git", "time_ns", u64::MAX),
        ("writes", "rpcs", 0),
        ("read", "quickest_ns", u64::MAX),
    ] {
        let edited = scratch.edited("x.offwake", &format!("calls/{name}"), |capture| {
            (capture["profile"].as_array_mut().unwrap().iter_mut())
                .for_each(|it| it[field] = figure.into())
        });
        let report = json(&["report", &edited]);
        for saving in report["savings"].as_array().unwrap() {
            assert!(
                saving["saves_ns"].as_u64() <= report["blocked_ns"].as_u64(),
                "{name} {field}"
            );
        }
    }
}
