//! Names for user stacks, asked of child processes that get only so long to answer.

use std::time::Duration;

use ahash::{AHashMap, AHashSet};

use super::elf::{Answer, JOB, Question};
use crate::capture::{Frame, Loss, LossKind};
use crate::child::Child;
use crate::recording::{Binary, Id, UserFrame, text};

const LOCAL_PATIENCE: Duration = Duration::from_secs(10);
const REMOTE_PATIENCE: Duration = Duration::from_secs(3);
/// After this many readers have hung or died, no more are started.
const MAX_FAILURES: u32 = 3;

#[derive(Default)]
struct Reader {
    child: Option<Child>,
    failures: u32,
}

impl Reader {
    /// `Err` if the child hung or died.
    fn ask(&mut self, question: &Question, patience: Duration) -> Result<Option<Answer>, ()> {
        if self.failures >= MAX_FAILURES {
            return Err(());
        }
        let child = self
            .child
            .take()
            .or_else(|| Child::spawn(JOB).ok())
            .ok_or(())?;
        let answer = child.ask(question, &[], patience);
        match answer {
            Ok(_) => self.child = Some(child),
            Err(_) => {
                self.failures += 1;
                child.kill();
            }
        }
        answer.map_err(drop)
    }
}

struct Module {
    binary: Binary,
    build_id: Option<String>,
    unreadable: bool,
}

#[derive(Default)]
pub struct UserSymbols {
    modules: AHashMap<Id, Module>,
    names: AHashMap<UserFrame, Option<String>>,
    /// Apart, so that a dead mount does not cost the local reader its open files.
    local: Reader,
    remote: Reader,
    dead_devices: AHashSet<u32>,
}

impl UserSymbols {
    pub fn add_binary(&mut self, id: Id, binary: Binary) {
        self.modules.entry(id).or_insert(Module {
            binary,
            build_id: None,
            unreadable: false,
        });
    }

    pub fn look_up(&mut self, frames: &[UserFrame]) {
        for run in frames.chunk_by(|a, b| a.binary == b.binary) {
            let new: Vec<_> = run
                .iter()
                .filter(|frame| !self.names.contains_key(frame))
                .copied()
                .collect();
            if let Some(first) = new.first() {
                let names = self.ask(first.binary, &new).unwrap_or_default();
                self.names.extend(new.into_iter().zip(names));
            }
        }
    }

    fn ask(&mut self, id: Id, frames: &[UserFrame]) -> Option<Vec<Option<String>>> {
        let module = self
            .modules
            .get_mut(&id)
            .filter(|module| !module.unreadable)?;
        let binary = &module.binary;
        // A return address may lie just past a function whose last act is a call.
        let offsets = frames
            .iter()
            .map(|frame| frame.offset.saturating_sub(1))
            .collect();
        let question = Question {
            id,
            binary: binary.clone(),
            offsets,
        };
        let answer = if !binary.is_remote {
            self.local.ask(&question, LOCAL_PATIENCE)
        } else if self.dead_devices.contains(&binary.device) {
            Err(())
        } else {
            let answer = self.remote.ask(&question, REMOTE_PATIENCE);
            self.dead_devices
                .extend(answer.is_err().then_some(binary.device));
            answer
        };
        let Ok(Some(answer)) = answer else {
            module.unreadable = true;
            return None;
        };
        module.build_id = answer.build_id;
        Some(answer.names)
    }

    pub fn frame(&self, frame: &UserFrame) -> Frame {
        let Some(module) = self.modules.get(&frame.binary) else {
            return Frame::named(Frame::UNKNOWN);
        };
        let path = text(module.binary.path.as_encoded_bytes());
        let name = self.names.get(frame).cloned().flatten().unwrap_or_else(|| {
            format!(
                "[{}+{:#x}]",
                path.rsplit('/').next().unwrap_or(&path),
                frame.offset
            )
        });
        Frame {
            name,
            module: Some(path),
            build_id: module.build_id.clone(),
            offset: Some(frame.offset),
        }
    }

    pub fn loss(&self) -> Loss {
        let count = self
            .modules
            .values()
            .filter(|module| module.unreadable)
            .count() as u64;
        Loss {
            kind: LossKind::SymbolsUnread,
            count,
            blocked_ns: 0,
        }
    }
}
