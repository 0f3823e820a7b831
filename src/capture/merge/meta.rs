//! The window and the description that merged captures share.

use std::collections::{BTreeMap, BTreeSet};

use crate::capture::{Halves, Meta, Scope, Source};

const MAX_NAMED_HOSTS: usize = 3;
const DAY_NS: i64 = 86_400_000_000_000;

/// Windows on the wall clock, without the stretches in which none was open.
#[derive(Default)]
pub struct Layout {
    pub offsets_ns: Vec<u64>,
    start_unix_ns: i64,
    window_ns: u64,
}

/// `metas` are in order of their start.
pub fn lay_out<'a>(metas: impl Iterator<Item = &'a Meta>) -> Layout {
    let mut layout = Layout::default();
    let mut end_unix_ns = None;
    for meta in metas {
        if meta.window_ns == 0 {
            layout.offsets_ns.push(0);
            continue;
        }
        let start = i128::from(meta.start_unix_ns);
        let end = end_unix_ns.get_or_insert_with(|| {
            layout.start_unix_ns = meta.start_unix_ns;
            start
        });
        let overlap_ns = u64::try_from(*end - start).unwrap_or(0);
        let offset_ns = layout.window_ns.saturating_sub(overlap_ns);
        layout.offsets_ns.push(offset_ns);
        layout.window_ns = (layout.window_ns).max(offset_ns.saturating_add(meta.window_ns));
        *end = (start + i128::from(meta.window_ns)).max(*end);
    }
    layout
}

/// `a, b, c and 7 more`.
pub fn host_list<'a>(hosts: impl IntoIterator<Item = &'a str>) -> String {
    let hosts = BTreeSet::from_iter(hosts);
    let named = Vec::from_iter(hosts.iter().copied().take(MAX_NAMED_HOSTS)).join(", ");
    match hosts.len().saturating_sub(MAX_NAMED_HOSTS) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

/// `web1`, or `web1 at 10:15:27` among several of that host; with the date if theirs differ.
pub fn name(sources: &[Source], meta: &Meta) -> String {
    let start = |meta: &Meta, format| {
        let time = jiff::Timestamp::from_nanosecond(meta.start_unix_ns.into());
        time.unwrap_or_default().strftime(format).to_string()
    };
    let metas = sources.iter().map(|source| &source.meta);
    let mut others = metas
        .filter(|it| it.host == meta.host && it.start_unix_ns != meta.start_unix_ns)
        .peekable();
    if others.peek().is_none() || meta.window_ns == 0 {
        return meta.host.clone();
    }
    let day = |meta: &Meta| meta.start_unix_ns.div_euclid(DAY_NS);
    let format = match others.all(|other| day(other) == day(meta)) {
        true => "%T",
        false => "%F %T",
    };
    format!("{} at {}", meta.host, start(meta, format))
}

/// The value on which all sources agree.
fn shared<'a, T: PartialEq>(sources: &'a [Source], field: impl Fn(&'a Meta) -> T) -> Option<T> {
    let mut values = sources.iter().map(|source| field(&source.meta));
    let first = values.next()?;
    values.all(|value| value == first).then_some(first)
}

/// Each note once, with the captures that made it.
fn notes(sources: &[Source]) -> Vec<String> {
    let mut makers = BTreeMap::<&str, Vec<&Meta>>::new();
    for Source { meta, .. } in sources {
        for note in &meta.notes {
            makers.entry(note).or_default().push(meta);
        }
    }
    let notes = makers.into_iter().map(|(note, makers)| {
        if makers.len() == sources.len() {
            return note.to_owned();
        }
        let names = Vec::from_iter(makers.iter().map(|meta| name(sources, meta)));
        format!("{}: {note}", host_list(names.iter().map(String::as_str)))
    });
    notes.collect()
}

fn caveats(sources: &[Source]) -> impl Iterator<Item = String> + use<> {
    let metas = sources.iter().map(|source| &source.meta);
    let traced = metas.filter(|meta| meta.window_ns > 0);
    let end = |meta: &Meta| meta.start_unix_ns.saturating_add_unsigned(meta.window_ns);
    let last_start = traced.clone().map(|meta| meta.start_unix_ns).max();
    let mut seen = BTreeSet::new();
    let repeated = !(traced.clone()).all(|meta| seen.insert((&meta.host, meta.start_unix_ns)));
    let terms = |meta: &Meta| (meta.scope.clone(), meta.min_block_ns, meta.max_block_ns);
    let caveats = [
        (
            last_start > traced.map(end).min(),
            "The captures were not all taken at once; time that none covers is not in the window.",
        ),
        (
            repeated,
            "A capture was given more than once, and counts each time.",
        ),
        (
            shared(sources, terms).is_none(),
            "The captures differ in --scope, -m or -M, so their hosts may not compare.",
        ),
        (
            shared(sources, |meta| meta.sample_ns.is_some()).is_none(),
            "Only some of the captures were taken with --on-cpu, so running time is missing.",
        ),
    ];
    let applying = caveats.into_iter().filter(|(applies, _)| *applies);
    applying.map(|(_, text)| text.to_owned())
}

pub fn combine(sources: &[Source], layout: &Layout) -> Meta {
    let metas = || sources.iter().map(|source| &source.meta);
    let text = |field: fn(&Meta) -> &String, otherwise: &str| {
        shared(sources, field).map_or(otherwise.into(), Clone::clone)
    };
    let widest_scope = match metas().all(|meta| meta.scope.is_nfs()) {
        true => Scope::Nfs,
        false => Scope::All,
    };
    let all_folded = metas().all(|meta| meta.folded.is_some());
    Meta {
        tool_version: text(|meta| &meta.tool_version, "various"),
        host: host_list(metas().map(|meta| meta.host.as_str())),
        kernel: text(|meta| &meta.kernel, "(various)"),
        machine: text(|meta| &meta.machine, "various"),
        start_unix_ns: layout.start_unix_ns,
        start_monotonic_ns: 0,
        clock_ahead_ns: None,
        window_ns: layout.window_ns,
        scope: shared(sources, |meta| &meta.scope).map_or(widest_scope, Clone::clone),
        selection: text(|meta| &meta.selection, "selected tasks"),
        cut_command_short: metas().any(|meta| meta.cut_command_short),
        stacks: shared(sources, |meta| meta.stacks).unwrap_or_default(),
        min_block_ns: shared(sources, |meta| meta.min_block_ns).flatten(),
        max_block_ns: shared(sources, |meta| meta.max_block_ns).flatten(),
        state_mask: shared(sources, |meta| meta.state_mask).flatten(),
        slow_ns: metas().map(|meta| meta.slow_ns).max().unwrap_or(0),
        sample_ns: metas().filter_map(|meta| meta.sample_ns).max(),
        kernel_load: None,
        nfs_loaded: metas().any(|meta| meta.nfs_loaded),
        notes: notes(sources).into_iter().chain(caveats(sources)).collect(),
        folded: shared(sources, |meta| meta.folded).unwrap_or(all_folded.then_some(Halves::Both)),
    }
}

/// Has the description say what was traced in `shown` alone, of all the sources.
pub fn narrow(meta: &mut Meta, sources: &[Source], shown: &[Source]) {
    let (narrow, outdated) = (
        combine(shown, &Layout::default()),
        Vec::from_iter(caveats(sources)),
    );
    (meta.scope, meta.selection) = (narrow.scope, narrow.selection);
    meta.notes.retain(|note| !outdated.contains(note));
    meta.notes.extend(caveats(shown));
}
