//! Makes names from the traced host harmless. Any process may call itself anything.

use std::borrow::Cow;

/// Characters that steer a terminal, break a line, reorder text or are illegal in XML.
fn is_harmful(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        || matches!(c, '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn escaped(c: char) -> String {
    match u32::from(c) {
        code @ ..0x80 => format!("\\x{code:02x}"),
        code => format!("\\u{code:04x}"),
    }
}

/// Text that is safe on one line of a terminal or a ticket.
pub fn plain(name: &str) -> Cow<'_, str> {
    if !name.contains(is_harmful) {
        return name.into();
    }
    let mut text = String::new();
    for c in name.chars() {
        if is_harmful(c) {
            text += &escaped(c);
        } else {
            text.push(c);
        }
    }
    text.into()
}

/// Text that flame graph renderers read as exactly one ordinary frame.
pub fn frame(name: &str) -> String {
    let mut text = plain(name).trim().replace(';', ":");
    // They take "Thread 7" at the end of a line for a frame and a count.
    let head = text.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    if head.len() < text.len() && head.ends_with(char::is_whitespace) {
        text = format!("{}_{}", head.trim_end(), &text[head.len()..]);
    }
    // They take "_[k]" for an annotation, "-" and "--" for separators and "#" for a comment.
    if matches!(text.as_bytes(), [.., b'_', b'[', _, b']']) {
        text.pop();
        text += &escaped(']');
    }
    match text.as_str() {
        "" => "[unnamed]".into(),
        "-" | "--" => escape_first(&text),
        _ if text.starts_with('#') => escape_first(&text),
        _ => text,
    }
}

/// As `frame`; and a task must not pass for a marker such as `[timeout]`.
pub fn task(name: &str) -> String {
    let text = frame(name);
    if name.trim().starts_with('[') {
        escape_first(&text)
    } else {
        text
    }
}

fn escape_first(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().map(escaped).unwrap_or_default() + chars.as_str()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn awkward_task_names() {
        for (name, shown) in [
            ("php-fpm", "php-fpm"),
            ("Web Content", "Web Content"),
            ("a;b", "a:b"),
            ("Thread 7", "Thread_7"),
            ("v  1.5 ", "v_1.5"),
            ("\x1b[2J\n", "\\x1b[2J\\x0a"),
            ("a\u{202e}b", "a\\u202eb"),
            ("--", "\\x2d-"),
            ("# x", "\\x23 x"),
            ("x_[w]", "x_[w\\x5d"),
            ("[timeout]", "\\x5btimeout]"),
            (" ", "[unnamed]"),
        ] {
            assert_eq!(task(name), shown);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn inferno_reads_any_name_as_one_frame(name in "[-;#_ .0-9a\\[\\]w\n\u{a0}<]{0,6}|.*") {
            let shown = task(&name);
            let line = format!("{shown};{shown} 1234");
            let mut svg = Vec::new();
            inferno::flamegraph::from_lines(&mut Default::default(), [&*line], &mut svg).unwrap();
            let svg = String::from_utf8(svg).unwrap();
            let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
            let svg = roxmltree::Document::parse_with_options(&svg, options).unwrap();
            let titles = svg.descendants().filter(|node| node.has_tag_name("title"));
            let wanted = format!("{shown} (1,234 samples, 100.00%)");
            prop_assert_eq!(titles.filter(|node| node.text() == Some(&wanted)).count(), 2);
        }
    }
}
