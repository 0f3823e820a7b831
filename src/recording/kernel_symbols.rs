//! The kernel's functions, from one reading of /proc/kallsyms.
//!
//! blazesym reads that file too, but gives neither a function's module nor a module's extent.

use std::io::{self, BufRead};
use std::ops::Range;

pub const OPEN_FUNCTION: &str = "nfs4_atomic_open";
pub const CLIENT_FUNCTION: &str = "nfs_getattr";
/// A server's thread is inside this from reading a request to its reply.
pub const SERVER_FUNCTION: &str = "svc_process";
/// The function that walks an open's path, under its present and its former name.
pub const OPEN_CALLS: [&str; 2] = ["do_file_open", "do_filp_open"];

/// The NFSv4 callback thread sleeps in one of these while it has nothing to do.
pub const IDLE_FUNCTIONS: [&str; 2] = ["nfs4_callback_svc", "nfs41_callback_svc"];

const NFS_MODULES: &[&str] = &["nfs", "nfsv2", "nfsv3", "nfsv4", "blocklayoutdriver"];
const NFS_PREFIXES: &[&str] = &["nfs_", "nfs3_", "nfs4_", "nfs41_", "nfs42_", "pnfs_"];
/// The server's functions that share the client's prefixes, where both are built in.
const SERVER_PREFIXES: &[&str] = &["nfs4_preprocess_", "nfs4_laundromat", "nfs4_state_shutdown"];
const VARIABLES: &[&str] = &[
    "__preempt_count",
    "pcpu_hot",
    "local_interrupt_disable_state",
];

struct Entry {
    address: u64,
    name_start: u32,
    name_length: u16,
    module: u16,
}

#[derive(Default)]
pub struct KernelSymbols {
    /// In order of address.
    entries: Vec<Entry>,
    names: String,
    /// The first is the kernel itself.
    modules: Vec<String>,
    variables: Vec<&'static str>,
    /// For each entry, a hash of its function's name. Searching these is what keeps the start short.
    tags: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct Symbol<'a> {
    pub name: &'a str,
    pub module: Option<&'a str>,
    pub range: Range<u64>,
}

/// Whether a symbol is where calls enter, rather than a part that the compiler split off.
pub fn is_entry(symbol: &str) -> bool {
    !symbol.contains(".cold") && !symbol.contains(".part")
}

impl Symbol<'_> {
    /// Whether this is `function`, or a part or copy of it such as `function.isra.0`.
    pub fn is(&self, function: &str) -> bool {
        let suffix = self.name.strip_prefix(function);
        suffix.is_some_and(|suffix| suffix.is_empty() || suffix.starts_with('.'))
    }

    /// Whether it belongs to the NFS client. sunrpc and lockd do not: the server shares them.
    pub fn is_nfs(&self, nfs_is_built_in: bool) -> bool {
        match self.module {
            Some(module) => NFS_MODULES.contains(&module) || module.starts_with("nfs_layout"),
            None if nfs_is_built_in => {
                let name = self.name.trim_start_matches('_');
                let starts = |prefix: &&str| name.starts_with(prefix);
                NFS_PREFIXES.iter().any(starts) && !SERVER_PREFIXES.iter().any(starts)
            }
            None => false,
        }
    }
}

/// The same for a function's parts and copies, whose names go on after a dot.
fn tag(name: &str) -> u8 {
    let stem = name.bytes().take_while(|&byte| byte != b'.');
    stem.fold(0, |tag, byte| tag.rotate_left(3) ^ byte)
}

/// Eight digits at a time, since `from_str_radix` was the dearest part of parsing a line.
fn hexadecimal(digits: &[u8; 16]) -> u64 {
    let letters = u128::from_be_bytes(*digits);
    let [high, low] = [letters >> 64, letters].map(|letters| {
        const ONES: u64 = 0x0101_0101_0101_0101;
        let letters = letters as u64;
        let nibbles = (letters & (ONES * 0xf)) + (letters >> 6 & ONES) * 9;
        let bytes = (nibbles | nibbles >> 4) & 0x00ff_00ff_00ff_00ff;
        let halves = (bytes | bytes >> 8) & 0x0000_ffff_0000_ffff;
        (halves | halves >> 16) & 0xffff_ffff
    });
    high << 32 | low
}

impl KernelSymbols {
    pub fn parse(mut kallsyms: impl BufRead) -> io::Result<Self> {
        let mut symbols = Self {
            modules: vec![String::new()],
            ..Self::default()
        };
        let mut line = Vec::new();
        while kallsyms.read_until(b'\n', &mut line)? > 0 {
            symbols.add(line.trim_ascii_end());
            line.clear();
        }
        symbols.entries.sort_by_key(|entry| entry.address);
        symbols.tags = Vec::from_iter(symbols.entries.iter().map(|entry| tag(symbols.name(entry))));
        Ok(symbols)
    }

    /// A line reads `ffffffffc06a9ed0 t nfs4_atomic_open\t[nfsv4]`.
    fn add(&mut self, line: &[u8]) -> Option<()> {
        let (&[ref address @ .., _, kind, _], rest) = line.split_first_chunk::<19>()?;
        if !matches!(kind, b't' | b'T' | b'w' | b'W') {
            self.variables
                .extend(VARIABLES.iter().find(|name| name.as_bytes() == rest));
            return None;
        }
        let rest = str::from_utf8(rest).ok()?;
        let (name, module) = match rest.strip_suffix(']') {
            Some(rest) => rest
                .rsplit_once('[')
                .map(|(name, module)| (name.trim_ascii_end(), module))?,
            None => (rest, ""),
        };
        // Padding before a function, and BPF code, which comes and goes.
        if name.starts_with("__pfx_") || module == "bpf" || module.starts_with("__builtin__") {
            return None;
        }
        if self.modules.last()? != module {
            // After all modules, ftrace lists the init functions of those that loaded while it was
            // on. Their memory is freed, and may by now hold a trampoline or another module.
            if !module.is_empty() && self.modules.iter().any(|seen| seen == module) {
                return None;
            }
            self.modules.push(module.into());
        }
        self.entries.push(Entry {
            address: hexadecimal(address),
            name_start: self.names.len().try_into().ok()?,
            name_length: name.len().try_into().ok()?,
            module: (self.modules.len() - 1).try_into().ok()?,
        });
        self.names += name;
        Some(())
    }

    /// kallsyms shows zeros to a reader who may not see addresses.
    pub fn are_hidden(&self) -> bool {
        self.entries.last().is_none_or(|entry| entry.address == 0)
    }

    pub fn has_variable(&self, name: &str) -> bool {
        self.variables.contains(&name)
    }

    fn name(&self, entry: &Entry) -> &str {
        &self.names[entry.name_start as usize..][..entry.name_length.into()]
    }

    fn symbol(&self, index: usize) -> Symbol<'_> {
        let entry = &self.entries[index];
        let next = self.entries[index..]
            .iter()
            .find(|next| next.address > entry.address);
        // kallsyms gives no sizes. What follows a module's last page is someone else's.
        let end = match next {
            Some(next) if next.module == entry.module => next.address,
            _ => (entry.address | 0xfff).saturating_add(1),
        };
        let module = &self.modules[usize::from(entry.module)];
        Symbol {
            name: self.name(entry),
            module: (!module.is_empty()).then_some(module),
            range: entry.address..end,
        }
    }

    /// In order of address.
    pub fn iter(&self) -> impl Iterator<Item = Symbol<'_>> {
        (0..self.entries.len()).map(|index| self.symbol(index))
    }

    /// The function's parts and copies.
    pub fn named<'a>(&'a self, function: &'a str) -> impl Iterator<Item = Symbol<'a>> {
        memchr::memchr_iter(tag(function), &self.tags)
            .map(|index| self.symbol(index))
            .filter(move |symbol| symbol.is(function))
    }

    /// The function itself, which unlike its parts and copies has the arguments of its source.
    pub fn exactly<'a>(&'a self, function: &'a str) -> Option<Symbol<'a>> {
        self.named(function).find(|symbol| symbol.name == function)
    }

    pub fn has(&self, function: &str) -> bool {
        self.named(function).next().is_some()
    }

    pub fn has_nfs_client(&self) -> bool {
        self.has(CLIENT_FUNCTION)
    }

    pub fn nfs_is_built_in(&self) -> bool {
        self.named("nfs_getattr")
            .any(|symbol| symbol.module.is_none())
    }

    pub fn containing(&self, address: u64) -> Option<Symbol<'_>> {
        let after = self
            .entries
            .partition_point(|entry| entry.address <= address);
        let start = self.entries[after.checked_sub(1)?].address;
        // Of aliases, prefer a function to a section's marker.
        let first = self.entries.partition_point(|entry| entry.address < start);
        let mut aliases = (first..after).map(|index| self.symbol(index));
        let symbol = aliases
            .clone()
            .find(|alias| !alias.name.ends_with("text_start"));
        symbol
            .or(aliases.next())
            .filter(|symbol| symbol.range.contains(&address))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_digit_counts_in_every_place() {
        for turn in 0..16 {
            let number = 0x0123_4567_89ab_cdef_u64.rotate_left(4 * turn);
            let digits = format!("{number:016x}").into_bytes();
            assert_eq!(hexadecimal(&digits.try_into().unwrap()), number);
        }
    }

    #[test]
    fn addresses_resolve_only_within_a_function() {
        let kallsyms = "\
000000000001fb40 A __preempt_count
ffffffff81000000 T __softirqentry_text_start
ffffffff81000000 T __do_softirq
ffffffff81000100 t __pfx_last
ffffffff81000110 T last
ffffffffc0002100 t nfs_lock.cold\t[nfs]
ffffffffc0002000 t nfs_lock\t[nfs]
ffffffffc0002080 t nfs_lock_and_join_requests\t[nfs]
ffffffffc0001000 t rpc_execute\t[sunrpc]
ffffffffc0005000 T init_nfs_fs\t[nfs]
";
        let symbols = KernelSymbols::parse(kallsyms.as_bytes()).unwrap();
        let name = |address| symbols.containing(address).map(|symbol| symbol.name);
        assert_eq!(name(0xffffffff81000008), Some("__do_softirq"));
        assert_eq!(name(0xffffffffc000207f), Some("nfs_lock"));
        assert_eq!(name(0xffffffffc0000000), None);
        assert_eq!(name(0xffffffffc0003000), None);
        assert_eq!(name(0xffffffffc0005008), None);
        let parts: Vec<_> = symbols
            .named("nfs_lock")
            .map(|symbol| symbol.name)
            .collect();
        assert_eq!(parts, ["nfs_lock", "nfs_lock.cold"]);
        assert!(symbols.has_variable("__preempt_count") && !symbols.are_hidden());
    }
}
