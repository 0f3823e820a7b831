//! Names the frames of a saved capture from debug files.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::time::Duration;

use ahash::AHashMap;

use super::reader::{JOB, Place, Question};
use super::user::frames_at;
use crate::capture::{Capture, Frame, FrameId, Table};
use crate::host::helper::Worker;

const PATIENCE: Duration = Duration::from_secs(60);

fn key(frame: &Frame) -> Option<(&str, u64)> {
    let origin = frame.origin();
    Some((origin.build_id.as_deref()?, origin.address?.checked_sub(1)?))
}

/// Returns how many binaries had a file in the directories, and how many there are.
pub fn rename(capture: &mut Capture, directories: &[OsString]) -> (usize, usize) {
    let mut binaries = BTreeMap::<&str, BTreeSet<u64>>::new();
    for (build_id, address) in capture.frames.iter().filter_map(key) {
        binaries.entry(build_id).or_default().insert(address);
    }
    let (mut reader, mut places, mut found) = (Worker::default(), AHashMap::new(), 0);
    for (&build_id, addresses) in &binaries {
        let question = Question::DebugNames {
            directories: directories.into(),
            build_id: build_id.into(),
            addresses: addresses.iter().copied().collect(),
        };
        if let Ok(Some(answers)) = reader.ask::<Option<Vec<Place>>>(JOB, &question, &[], PATIENCE) {
            found += 1;
            places.extend(
                addresses
                    .iter()
                    .map(|&address| (build_id, address))
                    .zip(answers),
            );
        }
    }

    let mut frames = Table::default();
    let replacements = capture.frames.iter().map(|frame| {
        let better = key(frame).and_then(|key| places.get(&key)).filter(|place| {
            let outermost = place.functions.first();
            outermost
                .is_some_and(|function| function.line.is_some() || frame.origin().line.is_none())
        });
        let named = match better {
            Some(_) if frame.origin().inlined => Vec::new(),
            Some(place) => frames_at(&frame.name, frame.origin().clone(), place),
            None => vec![frame.clone()],
        };
        named
            .into_iter()
            .map(|frame| frames.insert_full(frame).0)
            .collect()
    });
    let replacements: Vec<Vec<FrameId>> = replacements.collect();
    let counts = (found, binaries.len());
    for stack in &mut capture.stacks {
        *stack = stack
            .iter()
            .flat_map(|&frame| replacements[frame].clone())
            .collect();
    }
    capture.frames = frames.into_iter().collect();
    counts
}
