//! Asks the helper processes that read binaries, and gives each only so long to answer.

use std::io;
use std::time::Duration;

use ahash::AHashSet;
use indexmap::IndexMap;
use serde::de::DeserializeOwned;

use super::reader::{JOB, OTHER_USERS_JOB, OtherUsersFile, Question};
use crate::host::helper::Helper;
use crate::recording::{Binary, Id};

const LOCAL_PATIENCE: Duration = Duration::from_secs(10);
const REMOTE_PATIENCE: Duration = Duration::from_secs(3);
/// After this many readers have hung, no more are started.
const MAX_HANGS: u32 = 3;
const MAX_UNPRIVILEGED_READERS: usize = 32;

pub struct Reader {
    job: &'static str,
    child: Option<Helper>,
    hangs: u32,
}

impl Default for Reader {
    fn default() -> Self {
        Self::new(JOB)
    }
}

impl Reader {
    pub fn new(job: &'static str) -> Self {
        Self {
            job,
            child: None,
            hangs: 0,
        }
    }

    /// Fails if the child hung or died.
    pub fn ask<A: DeserializeOwned>(
        &mut self,
        question: &Question,
        payload: &[u8],
        patience: Duration,
    ) -> io::Result<A> {
        if self.hangs >= MAX_HANGS {
            return Err(io::ErrorKind::TimedOut.into());
        }
        let child = self
            .child
            .take()
            .map_or_else(|| Helper::spawn(self.job), Ok)?;
        let answer = child.ask(question, payload, patience);
        match &answer {
            Ok(_) => self.child = Some(child),
            Err(error) => {
                self.hangs += u32::from(error.kind() == io::ErrorKind::TimedOut);
                child.kill();
            }
        }
        answer
    }
}

#[derive(Default)]
pub struct Readers {
    /// Apart, so that a dead mount does not cost the local reader its open files.
    local: Reader,
    remote: Reader,
    /// One for each binary of another user's, since it can open no more once it has given up root.
    unprivileged: IndexMap<Id, Reader>,
    dead_devices: AHashSet<u32>,
}

impl Readers {
    pub fn ask<A: DeserializeOwned>(
        &mut self,
        id: Id,
        binary: &Binary,
        question: &Question,
        payload: &[u8],
    ) -> io::Result<Option<A>> {
        if self.dead_devices.contains(&binary.device) {
            return Ok(None);
        }
        let (shared, patience) = match binary.is_remote {
            true => (&mut self.remote, REMOTE_PATIENCE),
            false => (&mut self.local, LOCAL_PATIENCE),
        };
        let has_own = self.unprivileged.contains_key(&id);
        match self
            .unprivileged
            .get_mut(&id)
            .unwrap_or(shared)
            .ask(question, payload, patience)
        {
            Ok(Err(OtherUsersFile)) if !has_own => {
                if self.unprivileged.len() >= MAX_UNPRIVILEGED_READERS {
                    self.unprivileged.shift_remove_index(0);
                }
                self.unprivileged.insert(id, Reader::new(OTHER_USERS_JOB));
                self.ask(id, binary, question, payload)
            }
            Ok(answer) => Ok(answer.unwrap_or(None)),
            Err(error) => {
                let hung = binary.is_remote && error.kind() == io::ErrorKind::TimedOut;
                self.dead_devices.extend(hung.then_some(binary.device));
                Err(error)
            }
        }
    }
}
