use super::*;

fn btf(words: &[u32], strings: &str) -> Btf {
    let (types, length) = (4 * words.len() as u32, strings.len() as u32);
    let header = [0x0001_eb9f, HEADER_BYTES, 0, types, types, length];
    let bytes = [
        bytemuck::cast_slice(&header),
        bytemuck::cast_slice(words),
        strings.as_bytes(),
    ];
    Btf::parse(&bytes.concat()).unwrap()
}

#[test]
fn a_modules_struct_keeps_what_it_contains_and_not_what_it_points_to() {
    let (int, pointer, two_members) =
        (kind::INT << 24, kind::POINTER << 24, kind::STRUCT << 24 | 2);
    let kernel = btf(
        &[5, kind::STRUCT << 24, 0, 1, int, 4, 32, 0, pointer, 1],
        "\0int\0big\0",
    );
    let module = btf(&[9, two_members, 16, 5, 3, 0, 14, 2, 64], "task\0n\0");
    let types = Types::new(vec![kernel, module], &[&b"task"[..]].into()).unwrap();
    let slim = slim(&types).unwrap();
    let slim = Btf::parse(&slim).unwrap();
    assert_eq!(slim.strings, b"\0task\0big\0n\0int\0");
    assert_eq!(
        slim.words,
        [
            1,
            two_members,
            16,
            6,
            2,
            0,
            10,
            3,
            64,
            0,
            pointer,
            0,
            12,
            int,
            4,
            32
        ]
    );
}

#[test]
fn a_field_is_found_inside_a_nameless_union_but_not_inside_a_named_struct() {
    let one_member = |kind: u32| kind << 24 | 1;
    #[rustfmt::skip]
    let words = [
        0, kind::INT << 24, 4, 32,
        0, one_member(kind::UNION), 4, 6, 1, 0,
        1, kind::STRUCT << 24 | 2, 16, 8, 4, 0, 0, 2, 64,
        12, one_member(kind::STRUCT), 4, 10, 1, 0,
    ];
    let files = vec![btf(&words, "\0task\0a\0b\0c\0lock\0")];
    let types = Types::new(files, &[&b"task"[..]].into()).unwrap();
    let offsets = ["a", "b", "c"].map(|field| types.offset("task", field));
    assert_eq!(offsets, [Some(8), Some(0), None]);
    assert_eq!(types.field_struct("task", "b").unwrap(), "lock");
}
