"""Makes the guest's kernel look like another, by covering its BTF and kallsyms with edited copies.

The verifier keeps the real types, so an edit shows what the loader and the relocations make of it.
"""

import os
import re
import struct
import tempfile
from array import array
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from .harness import LabError, sh

BTF = Path("/sys/kernel/btf")
HEADER = struct.Struct("=6I")
POINTER, STRUCT, UNION = 2, 4, 5
# By kind: the words that follow a type's first three, and those of each member.
TAIL_WORDS = {1: 1, 3: 3, 14: 1, 17: 1}
MEMBER_WORDS = {STRUCT: 3, UNION: 3, 6: 2, 13: 2, 15: 3, 19: 3}
# Names that nothing looks up, whose room a new name can take.
SPARE_NAME = b"\0trace_event_data_offsets_"


def cover(undo: ExitStack, path: Path, content: bytes) -> None:
    # The copy keeps its name, as nothing can be mounted over a file that has lost it.
    descriptor, copy = tempfile.mkstemp(dir="/dev/shm")
    undo.callback(os.unlink, copy)
    with open(descriptor, "wb") as file:
        file.write(content)
    sh("mount", "--bind", copy, path)
    undo.callback(sh, "umount", path)


def hide_symbols(undo: ExitStack, *names: str) -> None:
    path = Path("/proc/kallsyms")
    text = path.read_bytes()
    for name in names:
        text = text.replace(f" {name}\n".encode(), f" {name}_hidden\n".encode())
    cover(undo, path, text)


def hide_module_btf(undo: ExitStack) -> None:
    kernels_own = (BTF / "vmlinux").read_bytes()
    sh("mount", "-t", "tmpfs", "btf", BTF)
    undo.callback(sh, "umount", BTF)
    (BTF / "vmlinux").write_bytes(kernels_own)


@cache
def type_starts(types: bytes) -> list[int]:
    """By id, the word at which each type starts."""
    words, starts, at = array("I", types), [-1], 0
    while at < len(words):
        starts.append(at)
        kind, members = words[at + 1] >> 24 & 31, words[at + 1] & 0xFFFF
        at += 3 + TAIL_WORDS.get(kind, 0) + members * MEMBER_WORDS.get(kind, 0)
    return starts


class Btf:
    """Modules number their types and strings on from the kernel's, so edits move nothing."""

    def __init__(self, data: bytes) -> None:
        self.magic, start, types_at, types_size, strings_at, _ = HEADER.unpack_from(data)
        types = data[start + types_at :][:types_size]
        self.words, self.starts = array("I", types), list(type_starts(types))
        self.strings = bytearray(data[start + strings_at :])

    def to_bytes(self) -> bytes:
        types = self.words.tobytes()
        header = HEADER.pack(self.magic, HEADER.size, 0, len(types), len(types), len(self.strings))
        return header + types + self.strings

    def find_name(self, name: str) -> int:
        return self.strings.find(f"\0{name}\0".encode()) + 1

    def type_named(self, name: int) -> int:
        return next(at for at in self.starts if self.words[at] == name)

    def name(self, name: str) -> int:
        if not self.find_name(name):
            at = self.strings.index(SPARE_NAME) + 1
            self.words[self.type_named(at)] = 0
            self.strings[at : at + len(name) + 1] = name.encode() + b"\0"
        return self.find_name(name)

    def hide(self, *names: str) -> None:
        """Misspells each name, in every type, member and function that has it."""
        for name in names:
            if not (at := self.find_name(name)):
                raise LabError(f"the BTF has no name {name}")
            self.strings[at + len(name) - 1] = ord("X")

    def rename_type(self, old: str, new: str) -> None:
        self.words[self.type_named(self.find_name(old))] = self.name(new)

    def members(self, start: int) -> Iterator[int]:
        for at in range(start + 3, start + 3 + 3 * (self.words[start + 1] & 0xFFFF), 3):
            yield at
            inner = self.starts[self.words[at + 1]]
            if not self.words[at] and self.words[inner + 1] >> 24 & 31 in (STRUCT, UNION):
                yield from self.members(inner)

    def member(self, path: str) -> int:
        """The word at which `struct.member` starts. Its name, type and offset follow."""
        structure, field = map(self.find_name, path.split("."))
        record = re.escape(struct.pack("=I", structure)) + b"...[\x04\x84]"
        for found in re.finditer(record, self.words.tobytes(), re.DOTALL):
            if found.start() % 4 == 0:
                for at in self.members(found.start() // 4):
                    if self.words[at] == field:
                        return at
        raise LabError(f"the BTF has no member {path}")

    def type_of(self, path: str) -> int:
        return self.words[self.member(path) + 1]

    def offset_of(self, path: str) -> int:
        return self.words[self.member(path) + 2]

    def change(self, path: str, name: str, type_id: int = 0, offset: int | None = None) -> None:
        at = self.member(path)
        self.words[at] = self.name(name) if name else 0
        self.words[at + 1] = type_id or self.words[at + 1]
        if offset is not None:
            self.words[at + 2] = offset

    def add(self, *words: int) -> int:
        """Only for a kernel without module BTF. Returns the new type's id."""
        self.starts.append(len(self.words))
        self.words.extend(words)
        return len(self.starts) - 1

    def wrap_in_union(self, path: str, name: str, type_id: int = 0) -> None:
        member = self.name(name), type_id or self.type_of(path), 0
        self.change(path, "", self.add(0, UNION << 24 | 1, 8, *member))


@contextmanager
def edited_btf(undo: ExitStack) -> Iterator[Btf]:
    """The block's edits take hold when it ends, and last until `undo`."""
    btf = Btf((BTF / "vmlinux").read_bytes())
    yield btf
    cover(undo, BTF / "vmlinux", btf.to_bytes())
