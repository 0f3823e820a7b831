use serde_json::json;

use crate::edit::{HEADER, Scratch, gzip, lab, text};
use crate::{capped, failure, run, stdout};

/// The one line with which a file is refused, under a memory cap.
fn refusal(path: &str) -> String {
    let output = capped("-v", 256, &[path]).output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(
        (output.status.code(), message.lines().count()),
        (Some(1), 1),
        "{message}"
    );
    assert!(message.contains(path), "{message}");
    message
}

/// A small file that unpacks to `start`, and then to a gibibyte of `filler`.
fn bomb(start: &str, filler: &str) -> Vec<u8> {
    let mebibyte = gzip(filler.repeat((1 << 20) / filler.len()).as_bytes());
    [gzip(start.as_bytes()), mebibyte.repeat(1024)].concat()
}

#[test]
fn each_limit_refuses_under_a_memory_cap() {
    let capture = |body: serde_json::Value| format!("{HEADER}{body}").into_bytes();
    let spelled = json!({
        "frames": [{"name": "x".repeat(100_000)}],
        "stacks": [vec![0; 4000]],
        "pairs": vec![json!({"blocked": {"kernel": 0}}); 3],
    });
    let scratch = Scratch::new();
    for (content, words) in [
        (bomb("", "\0"), "not an offwake-nfs capture"),
        (bomb("a;b 1\n", "a"), "line 2 is longer than 1 MiB"),
        (bomb("", "\n"), "more than 5000000 lines"),
        (bomb(HEADER, &format!("{:999},", "")), "200 times its size"),
        (bomb(HEADER, " "), "longer than 1 MiB"),
        (
            bomb(&format!("{HEADER}{{\"pairs\":["), "{},"),
            "16 times their text",
        ),
        (
            bomb(&format!("{HEADER}{{\"waits\":["), "[],"),
            "16 times their text",
        ),
        (
            ("f;".repeat(4096) + "f 1").into_bytes(),
            "line 1 is more than 4096 frames deep",
        ),
        (
            capture(json!({"frames": [{}], "stacks": [vec![0; 4097]]})),
            "4096 frames deep",
        ),
        (capture(spelled), "1 GiB of text"),
    ] {
        let message = refusal(&scratch.file("input", content));
        assert!(message.contains(words), "{words}: {message}");
    }
    let sparse = std::fs::File::create(scratch.path("sparse")).unwrap();
    sparse.set_len((512 << 20) + 1).unwrap();
    assert!(refusal(&scratch.path("sparse")).contains("holds more than 512 MiB"));
}

#[test]
fn one_bad_file_among_several_is_named() {
    let scratch = Scratch::new();
    let good = lab("fsync");
    let packed = std::fs::read(&good).unwrap();
    for (content, words) in [
        (packed[..packed.len() - 4].to_vec(), "truncated"),
        (gzip(b"a;b 1\n")[..20].to_vec(), "truncated"),
        (
            text(&good)
                .replacen("\"version\":1", "\"version\":2", 1)
                .into_bytes(),
            "newer",
        ),
        (
            b"Dear colleague,\nsee page 7\n".to_vec(),
            "nor folded stacks",
        ),
        (Vec::new(), "empty"),
    ] {
        let bad = scratch.file("bad", content);
        for command in ["report", "diff"] {
            let message = failure(&[command, &good, &bad], b"");
            assert!(
                message.contains(&bad) && message.contains(words),
                "{message}"
            );
        }
    }
}

#[test]
fn unreadable_lines_are_shown_beside_folded_output() {
    let output = run(&["report", "-"], b"a;b 1\na;b\n");
    assert_eq!(output.stdout, b"a;b 1\n");
    assert!(
        String::from_utf8(output.stderr)
            .unwrap()
            .contains("left out: line 2.")
    );
}

#[test]
fn a_dense_graph_stays_small_and_keeps_its_total() {
    let scratch = Scratch::new();
    let stacks = (0..2000).map(|n| format!("task{n}{} 1\n", ";some_function".repeat(30)));
    let picture = scratch.path("dense.svg");
    stdout(
        &["report", "-", "-o", &picture],
        String::from_iter(stacks).as_bytes(),
    );
    let picture = text(&picture);
    assert!(picture.len() < 10_000_000 && picture.contains("all (2,000 µs"));
}
