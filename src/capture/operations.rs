//! NFS operations, summed by what they have in common.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::SourceId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Dimension {
    Op,
    Process,
    Mount,
    Server,
    Client,
    User,
    Export,
    Tag,
    Sequence,
    File,
}

impl Dimension {
    pub const ON_CLIENT: &[Self] = &[
        Self::Op,
        Self::Process,
        Self::Mount,
        Self::Server,
        Self::File,
    ];
    pub const ON_SERVER: &[Self] = &[
        Self::Op,
        Self::Client,
        Self::User,
        Self::Export,
        Self::Tag,
        Self::Sequence,
        Self::File,
    ];

    pub fn of_side(on_server: bool) -> &'static [Self] {
        match on_server {
            true => Self::ON_SERVER,
            false => Self::ON_CLIENT,
        }
    }

    pub fn id(self) -> &'static str {
        self.into()
    }

    /// Whether a table grouped so counts whole compounds, rather than the operations in them.
    pub fn count_compounds(by: &[Self]) -> bool {
        by.contains(&Self::Sequence) || by.contains(&Self::Tag) && !by.contains(&Self::Op)
    }
}

/// A label is absent if it is unknown, does not apply, or was not asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Labels {
    pub op: Option<String>,
    pub process: Option<String>,
    pub pid: Option<u32>,
    pub mount: Option<String>,
    pub server: Option<String>,
    pub client: Option<String>,
    pub user: Option<u32>,
    pub export: Option<String>,
    pub tag: Option<String>,
    /// The operations that a compound ran, joined by commas.
    pub sequence: Option<String>,
    pub file: Option<String>,
}

impl Labels {
    pub const COMPOUND: &str = "COMPOUND";
    /// Stands for all that were too light to keep apart.
    pub const OTHER: &str = "[other]";
    /// How the label of a file starts whose name the kernel does not have.
    pub const NAMELESS: &str = "[no name:";

    pub fn is_compound(&self) -> bool {
        self.op.as_deref() == Some(Self::COMPOUND)
    }

    /// Whether it stands for rows that were too light to keep apart.
    pub fn is_other(&self) -> bool {
        let mut texts = self.clone();
        (texts.texts().iter()).any(|text| text.as_deref() == Some(Self::OTHER))
    }

    pub fn get(&self, dimension: Dimension) -> Option<String> {
        match dimension {
            Dimension::Op => self.op.clone(),
            Dimension::Process => match (&self.process, self.pid) {
                (Some(name), Some(pid)) => Some(format!("{name} ({pid})")),
                (name, _) => name.clone(),
            },
            Dimension::Mount => self.mount.clone(),
            Dimension::Server => self.server.clone(),
            Dimension::Client => self.client.clone(),
            Dimension::User => self.user.map(|user| user.to_string()),
            Dimension::Export => self.export.clone(),
            Dimension::Tag => self.tag.clone(),
            Dimension::Sequence => self.sequence.clone(),
            Dimension::File => self.file.clone(),
        }
    }

    /// All that are text, but the operation.
    pub fn texts(&mut self) -> [&mut Option<String>; 8] {
        [
            &mut self.process,
            &mut self.mount,
            &mut self.server,
            &mut self.client,
            &mut self.export,
            &mut self.tag,
            &mut self.sequence,
            &mut self.file,
        ]
    }

    /// Drops the labels that `other` does not share.
    pub fn keep_shared(&mut self, mut other: Self) {
        self.op.take_if(|op| Some(op) != other.op.as_mut());
        self.pid.take_if(|pid| Some(*pid) != other.pid);
        self.user.take_if(|user| Some(*user) != other.user);
        for (ours, theirs) in self.texts().into_iter().zip(other.texts()) {
            ours.take_if(|text| Some(text) != theirs.as_mut());
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Latency {
    /// The count and the total nanoseconds in each. A bucket spans an eighth of a doubling.
    pub buckets: BTreeMap<u8, (u64, u64)>,
    pub longest_ns: u64,
}

impl Latency {
    /// Saturates, since the numbers may come from a file.
    pub fn add_bucket(&mut self, bucket: u8, count: u64, total_ns: u64, longest_ns: u64) {
        let sum = self.buckets.entry(bucket).or_default();
        *sum = (sum.0.saturating_add(count), sum.1.saturating_add(total_ns));
        self.longest_ns = self.longest_ns.max(longest_ns);
    }

    pub fn add(&mut self, other: &Self) {
        for (&bucket, &(count, total_ns)) in &other.buckets {
            self.add_bucket(bucket, count, total_ns, other.longest_ns);
        }
    }

    pub fn count(&self) -> u64 {
        (self.buckets.values()).fold(0, |count, bucket| count.saturating_add(bucket.0))
    }

    pub fn total_ns(&self) -> u64 {
        (self.buckets.values()).fold(0, |ns, bucket| ns.saturating_add(bucket.1))
    }

    /// The mean of the bucket that holds it.
    pub fn percentile_ns(&self, percent: u8) -> Option<u64> {
        let rank = (u128::from(self.count()) * u128::from(percent)).div_ceil(100);
        let mut below = 0;
        let (count, total_ns) = self.buckets.values().find(|bucket| {
            below += u128::from(bucket.0);
            below >= rank
        })?;
        total_ns.checked_div(*count)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Measures {
    pub errors: u64,
    /// On a client, of calls and replies; on a server, of data read and written.
    pub bytes: u64,
    pub latency: Latency,
    /// These two are known only on a client.
    pub queue: Latency,
    pub round_trip: Latency,
}

impl Measures {
    pub fn count(&self) -> u64 {
        self.latency.count()
    }

    pub fn add(&mut self, other: &Self) {
        self.errors = self.errors.saturating_add(other.errors);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.latency.add(&other.latency);
        self.queue.add(&other.queue);
        self.round_trip.add(&other.round_trip);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OperationRow {
    pub labels: Labels,
    pub measures: Measures,
}

/// What one run of `top` counted, in the window of its source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Operations {
    pub source: SourceId,
    pub on_server: bool,
    /// The grouping that was asked for. The rows may be finer.
    pub by: Vec<Dimension>,
    pub rows: Vec<OperationRow>,
    /// How many of any one row's operations may have been totalled as "other".
    pub shortfall: u64,
}
