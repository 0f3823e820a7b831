//! The losses and the forgetting that no workload can bring about at will.

use super::*;
use crate::capture::{LossKind, Role, RpcStage, Totals, WakerKind};
use crate::recording::{Ending, File, Id, Pair, Side, StackRef, Task, Tick};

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

fn losses_and_total(records: impl IntoIterator<Item = Record>) -> (Vec<(LossKind, u64, u64)>, u64) {
    let (sender, receiver) = crossbeam_channel::unbounded();
    records
        .into_iter()
        .for_each(move |record| sender.send(record).unwrap());
    let capture = collect(
        &receiver,
        Meta {
            slow_ns: 1000,
            ..Meta::default()
        },
        &[],
        None,
    );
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
    let outcome = losses_and_total([Record::Sums { end_ns: 1, sums }]);
    assert_eq!(outcome, (vec![(LossKind::WakerMissed, 2, 30)], 60));
}

#[test]
fn past_the_limit_on_files_waits_lose_their_file_but_not_their_time() {
    let files = (1..=6000).map(file);
    let sums = (1..=6000).map(|id| sum(WakerKind::Softirq, id)).collect();
    let outcome = losses_and_total(files.chain([Record::Sums { end_ns: 1, sums }]));
    assert_eq!(
        outcome,
        (vec![(LossKind::DetailTrimmed, 2000, 30_000)], 180_000)
    );
}

#[test]
fn the_history_forgets_only_files_that_are_neither_in_it_nor_announced_again() {
    let tick = |monotonic_ns, files: &[Id]| {
        Record::Tick(Tick {
            sums: Vec::from_iter(files.iter().map(|id| sum(WakerKind::Softirq, *id))),
            ending: Ending {
                monotonic_ns,
                ..Ending::default()
            },
            ..Tick::default()
        })
    };
    let (in_history, announced_again, unused) = (1, 2, 3);
    let mut history = History::new(Meta::default(), &[]);
    let records = [
        file(in_history),
        file(announced_again),
        file(unused),
        tick(100, &[in_history]),
        Record::NamesForgotten,
        file(announced_again),
        tick(200, &[]),
        tick(300, &[]),
        tick(400, &[in_history, announced_again, unused]),
    ];
    let seconds = records.into_iter().filter_map(|record| history.add(record));
    let files = seconds.last().unwrap().ended.files;
    let paths = Vec::from_iter(files.iter().map(|file| &*file.path));
    assert_eq!(paths, ["/m/1", "/m/2"]);
}
