use std::io::Write;

use flate2::write::GzEncoder;

use crate::capture::{Capture, Halves, LossKind, ReadError, Side, WakerKind};
use crate::input::read;

const PLAIN: &str = "app;main;-;path_openat;schedule;--;wake_up_bit;kthread;kworker/0:1 30\n\
                     app;nfs4_delay;--;[timeout] 12\n";

fn capture(text: &str) -> Capture {
    read(text.as_bytes()).unwrap()
}

/// `task|user frames|kernel frames`, outermost first.
fn spelled(capture: &Capture, side: Side) -> String {
    let task = side.task.map_or("", |task| &capture.tasks[task].name);
    let [user, kernel] =
        [side.user, side.kernel].map(|stack| Vec::from_iter(capture.frame_names(stack)).join(" "));
    format!("{task}|{user}|{kernel}")
}

#[test]
fn each_form_gives_its_halves() {
    use Halves::{Blocked, Both, Waker};
    #[rustfmt::skip]
    let forms = [
        ("t;u;-;k;--;k2;k1;-;u2;u1;w", Both, "t|u|k", "w|u1 u2|k1 k2"),
        ("t;u;entry_SYSCALL_64;k;--;k1;w", Both, "t|u|entry_SYSCALL_64 k", "w||k1"),
        ("t;k;--;", Both, "t||k", "||"),
        ("t;k;--;k1;w;--;w;hop;--;x", Both, "t||k", "w||k1"),
        ("t;k;schedule;-;k2;k1;;w", Both, "t||k schedule", "w||k1 k2"),
        ("t;k;-;", Both, "t||k", "||"),
        ("t;u;-;k;schedule", Blocked, "t|u|k schedule", "||"),
        ("t;schedule;-;entry_SYSCALL_64", Blocked, "t|schedule|entry_SYSCALL_64", "||"),
        ("t;f(int, bool)_[j];k_[k]", Blocked, "t|f(int, bool)|k", "||"),
        ("w;k1;try_to_wake_up;t", Waker, "t||", "w||k1 try_to_wake_up"),
    ];
    for (stack, halves, blocked, waker) in forms {
        let read = capture(&format!("{stack} 7"));
        let pair = &read.pairs[0];
        assert_eq!(read.meta.folded, Some(halves), "{stack}");
        assert_eq!(
            [pair.blocked, pair.waker].map(|side| spelled(&read, side)),
            [blocked, waker]
        );
        assert_eq!(pair.totals.blocked_ns, 7000);
    }
    assert_eq!(capture(PLAIN).pairs[1].waker_kind, WakerKind::Timeout);
    assert_eq!(capture("a;b 1.5\na;b 2").pairs[0].totals.blocked_ns, 3500);
}

#[test]
fn the_way_a_file_was_saved_makes_no_difference() {
    let mut gzipped = GzEncoder::new(Vec::new(), Default::default());
    gzipped.write_all(PLAIN.as_bytes()).unwrap();
    let utf16 = Vec::from_iter(
        format!("\u{feff}{PLAIN}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes),
    );
    let texts = [
        PLAIN.replace('\n', "\r\n"),
        PLAIN.replace('\n', "\r"),
        PLAIN.replace(' ', "\t"),
        PLAIN.trim_end().into(),
        format!("\u{feff}{PLAIN}"),
        format!("# a;comment 3\n#x\n\n{PLAIN}"),
        format!(
            "Tracing blocked time (us) by kernel off-CPU and waker stack for 5 secs.\n^C{PLAIN}"
        ),
    ];
    for file in texts
        .map(String::into_bytes)
        .into_iter()
        .chain([gzipped.finish().unwrap(), utf16])
    {
        assert_eq!(
            read(&file[..]).unwrap(),
            capture(PLAIN),
            "{}",
            file.escape_ascii()
        );
    }
}

#[test]
fn what_could_not_be_read_is_counted() {
    let warning = "WARNING: 9 stack traces lost and could not be displayed.";
    let read = capture(&format!(
        "a;b\n{PLAIN}a;b -1\n{warning}\na;b 18446744073709552\n"
    ));
    assert!(
        read.meta.notes[0].contains("lines 1, 4, 6."),
        "{:?}",
        read.meta.notes
    );
    let losses = Vec::from_iter(read.losses.iter().map(|loss| (loss.kind, loss.count)));
    assert_eq!(
        losses,
        [(LossKind::StackMissed, 9), (LossKind::LinesUnread, 3)]
    );
    assert_eq!(read.pairs, capture(PLAIN).pairs);
}

#[test]
fn other_text_is_foreign() {
    let source = "int x;\n".repeat(30) + "x = 1; y = 2";
    for text in [
        "hello\n",
        "chapter number 1\n",
        "{\"a\": 1\n}",
        "\0a;b 1\n",
        "# x\n",
        &source,
    ] {
        assert!(
            matches!(read(text.as_bytes()), Err(ReadError::Foreign)),
            "{text}"
        );
    }
}
