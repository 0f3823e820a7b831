//! Asks the helper processes that read binaries, and gives each only so long to answer.

use std::io;
use std::time::Duration;

use ahash::AHashSet;
use indexmap::IndexMap;
use serde::de::DeserializeOwned;

use super::reader::{JOB, OtherUsersFile, Question, Topic};
use crate::host::helper::Worker;
use crate::recording::{Binary, Id};

const LOCAL_PATIENCE: Duration = Duration::from_secs(10);
const REMOTE_PATIENCE: Duration = Duration::from_secs(3);
const MAX_UNPRIVILEGED_READERS: usize = 32;

#[derive(Default)]
pub struct Readers {
    /// Apart, so that a dead mount does not cost the local reader its open files.
    local: Worker,
    remote: Worker,
    /// One for each binary of another user's, since it can open no more once it has given up root.
    unprivileged: IndexMap<Id, Worker>,
    dead_devices: AHashSet<u32>,
}

impl Readers {
    pub fn ask<A: DeserializeOwned>(
        &mut self,
        binary: &Binary,
        topic: Topic,
        payload: &[u8],
    ) -> io::Result<Option<A>> {
        if self.dead_devices.contains(&binary.device) {
            return Ok(None);
        }
        let (shared, patience) = match binary.is_remote {
            true => (&mut self.remote, REMOTE_PATIENCE),
            false => (&mut self.local, LOCAL_PATIENCE),
        };
        let has_own = self.unprivileged.contains_key(&binary.id);
        let reader = self.unprivileged.get_mut(&binary.id).unwrap_or(shared);
        let question = Question::About(binary.clone(), topic.clone(), has_own);
        let answer = reader.ask(JOB, &question, payload, patience);
        if matches!(answer, Ok(Err(OtherUsersFile))) && !has_own {
            if self.unprivileged.len() >= MAX_UNPRIVILEGED_READERS {
                self.unprivileged.shift_remove_index(0);
            }
            self.unprivileged.insert(binary.id, Worker::default());
            return self.ask(binary, topic, payload);
        }
        let hung = (answer.as_ref()).is_err_and(|error| error.kind() == io::ErrorKind::TimedOut);
        (self.dead_devices).extend((hung && binary.is_remote).then_some(binary.device));
        Ok(answer?.unwrap_or(None))
    }
}
