use std::process::Command;

use serde_json::{Value, json};

use crate::edit::{Scratch, column, json, lab, text};
use crate::{run, stdout};

#[rustfmt::skip]
const SECRETS: &[&str] = &[
    "payroll", "zeus", "192.168", "fd00:", "filer", "acme", "salaries", "ledger", "kworker",
    "style.css", "/mnt", "libc.so",
];

/// The recovery scenario with a name wherever one fits, and its manager's cut to 15 bytes.
fn secretive(scratch: &Scratch) -> String {
    let file = scratch.edited("plain.offwake", "lease-recovery", |capture| {
        let meta = &mut capture["meta"];
        meta["host"] = "zeus.acme.com".into();
        meta["selection"] = "PID 7 command /opt/acme/ledger cgroup /salaries".into();
        meta["notes"] =
            json!(["payroll on zeus.acme.com lost /srv/salaries at 192.168.7.7, fd00::1"]);
        let mount = &mut capture["mounts"][0];
        mount["server"] = "filer.acme.com".into();
        mount["export"] = "/vol/salaries".into();
        mount["options"] = "rw,vers=4.1,fsc=acme,clientaddr=fd00::2,addr=192.168.100.200".into();
        let frames = capture["frames"].as_array_mut().unwrap();
        let first = frames.len();
        for name in ["[ledger+0x1f]", "ledger::main", "payroll_loop"] {
            frames.push(json!({"name": name, "module": "/opt/acme/ledger"}));
        }
        let pairs = capture["pairs"].as_array().unwrap();
        let stack = pairs
            .iter()
            .find_map(|pair| pair["blocked"]["user"].as_u64())
            .unwrap();
        capture["stacks"][stack as usize] = (first..first + 3).collect();
    });
    let renamed = text(&file)
        .replace("victim", "payroll")
        .replace("127.0.0.1-manager", "192.168.100.200")
        .replace("127.0.0.1", "192.168.100.200");
    scratch.file("secret.offwake", renamed)
}

#[track_caller]
fn assert_clean(scratch: &Scratch, args: &[&str], endings: &[&str]) {
    let files = Vec::from_iter(
        endings
            .iter()
            .map(|ending| scratch.path(&format!("out{ending}"))),
    );
    let mut args = [args, &["--redact"]].concat();
    args.extend(files.iter().flat_map(|file| ["-o", file]));
    let output = run(&args, b"");
    assert!(output.status.success(), "{output:?}");
    let printed = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    for text in files.iter().map(|file| text(file)).chain(printed) {
        for secret in SECRETS {
            assert!(!text.contains(secret), "{secret} with {args:?} in {text}");
        }
    }
}

#[test]
fn no_name_is_left_in_any_output() {
    let scratch = Scratch::new();
    let file = secretive(&scratch);
    assert!(SECRETS.iter().all(|secret| text(&file).contains(secret)));
    let folded =
        "payroll;/opt/acme/x.py:run:3;[ledger];payroll::go;nfs4_delay;--;192.168.1.1-manager 9";
    let folded = scratch.file("zeus.folded", folded);
    let all = [
        ".txt", ".json", ".folded", ".svg", ".offwake", ".pb.gz", ".html",
    ];
    for options in [
        &["--format", "stacks", "--chain", "--by", "file"][..],
        &[&folded, "--by", "host"],
        &[
            "--mount",
            "/mnt/nfs",
            "--comm",
            "payroll",
            "--file",
            "style.css",
            "--host",
            "zeus*",
        ],
        &["--mount", "/mnt/salaries"],
    ] {
        assert_clean(&scratch, &[&["report", &file], options].concat(), &all);
    }
    assert_clean(&scratch, &["diff", &file, &folded], &all[..4]);
}

#[test]
fn causes_and_chains_survive() {
    let scratch = Scratch::new();
    // With nobody seen to wake the victim, only the manager's name links the two.
    let unwoken = text(&secretive(&scratch)).replace("\"waker\":{\"task\":", "\"waker\":{\"x\":");
    let unwoken = scratch.file("unwoken.offwake", unwoken);
    for (file, evidence) in [(unwoken, "name"), (lab("dir-convoy"), "owner")] {
        let saved = scratch.path("redacted.offwake");
        let original = json(&["report", &file]);
        let redacted = json(&["report", &file, "--redact", "-o", &saved]);
        assert_eq!(json(&["report", &saved]), redacted);
        for field in ["id", "blocked_ns", "detail"] {
            assert_eq!(
                column(&redacted["causes"], field),
                column(&original["causes"], field)
            );
        }
        let hops = |report: &Value| column(&report["causes"][0]["chain"], "blocked_on");
        assert_eq!(hops(&redacted), hops(&original));
        assert_eq!(redacted["causes"][0]["chain"][0]["evidence"], evidence);
    }
}

#[test]
fn placeholders_are_the_same_across_captures_and_differ_by_key() {
    let [first, second] =
        ["fsync", "lock-wait"].map(|name| json(&["report", &lab(name), "--redact"]));
    for field in ["/host", "/mounts/0/path", "/mounts/0/server"] {
        assert_eq!(
            first.pointer(field).unwrap(),
            second.pointer(field).unwrap()
        );
    }
    let args = ["report", &lab("fsync"), "--redact"];
    let keyed = |key| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_offwake-nfs"));
        command
            .args(args)
            .env("OFFWAKE_NFS_REDACT_KEY", key)
            .output()
            .unwrap()
            .stdout
    };
    assert_eq!(keyed("one"), keyed("one"));
    assert_ne!(keyed("one"), keyed("two"));
    assert_ne!(keyed("one"), stdout(&args, b"").as_bytes());
}
