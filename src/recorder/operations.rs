//! What `top` and `events` keep.

use super::tally::Tally;
use crate::capture::{Event, OperationRow, Operations};
use crate::recording::Record;
use crate::symbolize::OperationNames;

#[derive(Default)]
pub struct OperationLog {
    names: OperationNames,
    /// Until they are taken.
    pub events: Vec<Event>,
    whole: Tally,
    /// The start and the sums of the present lap, once the live view has asked for one.
    lap: Option<(u64, Tally)>,
}

impl OperationLog {
    pub fn add(&mut self, record: Record) {
        match self.names.learn(record) {
            Some(Record::Operation(operation)) => self.events.push(self.names.event(*operation)),
            Some(Record::OperationSums(sums)) => {
                let rows = Vec::from_iter(sums.into_iter().map(|(key, measures)| OperationRow {
                    labels: self.names.labels(key),
                    measures,
                }));
                let others = rows.iter().filter(|row| row.labels.is_other());
                let shortfall = others.map(|row| row.measures.count()).max().unwrap_or(0);
                let lap = self.lap.iter_mut().map(|lap| &mut lap.1);
                for tally in lap.chain([&mut self.whole]) {
                    tally.shortfall += shortfall;
                    rows.iter().for_each(|row| tally.add(row.clone()));
                }
            }
            _ => {}
        }
    }

    /// Starts a new lap at `now_ns`. Returns the one that ended with its start, or else everything.
    pub fn end_lap(&mut self, now_ns: u64, wants_lap: bool) -> (Option<u64>, Operations) {
        let ended = self.lap.replace((now_ns, Tally::default()));
        let lap = ended.filter(|_| wants_lap);
        let tally = lap.as_ref().map_or(&self.whole, |lap| &lap.1);
        let table = Operations {
            rows: tally.rows(),
            shortfall: tally.shortfall,
            ..Operations::default()
        };
        (lap.map(|lap| lap.0), table)
    }
}
