//! The losses and the forgetting that no workload can bring about at will.

use super::history::History;
use crate::capture::{Capture, LossKind, Meta, Role, RpcStage, Totals, WakerKind};
use crate::probe::{Purpose, Request};
use crate::recording::{Counters, File, Id, Pair, Record, Side, StackRef, Task};

fn sum(waker_kind: WakerKind, file: Id) -> (Pair, Totals) {
    let nobody = Side {
        task: None,
        kernel: StackRef::None,
        user: StackRef::None,
    };
    let task = Task {
        pid: 7,
        tid: 7,
        full_name: 0,
        comm: [b'a'; 16],
    };
    let pair = Pair {
        role: Some(Role::InScope),
        blocked: Side {
            task: Some(task),
            ..nobody
        },
        waker_kind,
        waker: nobody,
        file,
        rpc_op: 0,
        rpc_server: 0,
        rpc_stage: RpcStage::Client,
        backoff: None,
        call: None,
        lock: None,
    };
    (
        pair,
        Totals {
            blocked_ns: 30,
            waits: 2,
            longest_ns: 20,
            ..Totals::default()
        },
    )
}

fn file(id: Id) -> Record {
    let file = File {
        path: format!("/m/{id}"),
        mount_point: "/m".into(),
        source: "s:/".into(),
        device: 0,
        pid: 0,
    };
    Record::File(id, file)
}

fn tick(end_ns: u64, sums: Vec<(Pair, Totals)>) -> [Record; 2] {
    let counters = Counters::default();
    [Record::PairSums(sums), Record::Tick { end_ns, counters }]
}

fn history(purpose: Purpose, records: impl IntoIterator<Item = Record>) -> History {
    let (request, slow_ns) = (
        Request {
            purpose,
            ..Request::default()
        },
        1000,
    );
    let mut history = History::new(
        &request,
        Meta {
            slow_ns,
            ..Meta::default()
        },
    );
    records.into_iter().for_each(|record| history.add(record));
    history
}

fn losses_and_total(records: impl IntoIterator<Item = Record>) -> (Vec<(LossKind, u64, u64)>, u64) {
    let capture = history(Purpose::Trace, records).capture(None);
    let losses = capture
        .losses
        .iter()
        .map(|loss| (loss.kind, loss.count, loss.blocked_ns));
    (
        losses.collect(),
        capture
            .pairs
            .iter()
            .map(|pair| pair.totals.blocked_ns)
            .sum(),
    )
}

#[test]
fn a_wait_without_a_waker_is_kept_and_counted() {
    let sums = vec![sum(WakerKind::Unknown, 0), sum(WakerKind::Softirq, 0)];
    let outcome = losses_and_total(tick(1, sums));
    assert_eq!(outcome, (vec![(LossKind::WakerMissed, 2, 30)], 60));
}

#[test]
fn past_the_limit_on_files_waits_lose_their_file_but_not_their_time() {
    let files = (1..=6000).map(file);
    let sums = (1..=6000).map(|id| sum(WakerKind::Softirq, id)).collect();
    let outcome = losses_and_total(files.chain(tick(1, sums)));
    assert_eq!(
        outcome,
        (vec![(LossKind::DetailTrimmed, 2000, 30_000)], 180_000)
    );
}

#[test]
fn the_history_forgets_only_files_that_are_neither_in_it_nor_announced_again() {
    let tick = |end_ns, files: &[Id]| {
        tick(
            end_ns,
            Vec::from_iter(files.iter().map(|id| sum(WakerKind::Softirq, *id))),
        )
    };
    let (in_history, announced_again, unused) = (1, 2, 3);
    let records = ([in_history, announced_again, unused].map(file).into_iter())
        .chain(tick(100, &[in_history]))
        .chain([Record::NamesForgotten, file(announced_again)])
        .chain([tick(200, &[]), tick(300, &[])].into_iter().flatten())
        .chain(tick(400, &[in_history, announced_again, unused]));
    let files = history(Purpose::Watch, records).capture(Some(300)).files;
    let paths = Vec::from_iter(files.iter().map(|file| &*file.path));
    assert_eq!(paths, ["/m/1", "/m/2"]);
}

#[test]
fn a_seconds_outline_keeps_each_mounts_time_and_an_incident_every_file() {
    let elsewhere = File {
        path: "/n/4".into(),
        mount_point: "/n".into(),
        source: "s:/n".into(),
        ..File::default()
    };
    let mut sums = Vec::from_iter((1..=4).map(|id| sum(WakerKind::Softirq, id)));
    (sums[2].1.blocked_ns, sums[2].1.longest_ns) = (1000, 1000);
    let files = (1..=3).map(file).chain([Record::File(4, elsewhere)]);
    let mut history = history(Purpose::Watch, files.chain(tick(2000, sums)));
    let by_file = |capture: Capture| {
        let path = |file: Option<usize>| capture.files[file.unwrap()].path.clone();
        let pairs = capture.pairs.iter();
        Vec::from_iter(pairs.map(|it| format!("{} {}", path(it.file), it.totals.blocked_ns)))
    };
    let outline = by_file(history.take_second(0).ended);
    assert_eq!(outline, ["/m/1 60", "/m/3 1000", "/n/4 30"]);
    let incident = by_file(history.capture(Some(0)));
    assert_eq!(incident, ["/m/1 30", "/m/2 30", "/m/3 1000", "/n/4 30"]);
}
