//! Checks every index in a capture, so that later code may use them freely.

use super::{Capture, Side};

fn within<T>(
    section: &'static str,
    table: &[T],
    ids: impl IntoIterator<Item = usize>,
) -> Result<(), String> {
    match ids.into_iter().find(|&id| id >= table.len()) {
        Some(id) => Err(format!(
            "it refers to entry {id} of its {section}, which is missing"
        )),
        None => Ok(()),
    }
}

impl Capture {
    pub(super) fn validate(&self) -> Result<(), String> {
        within(
            "frames",
            &self.frames,
            self.stacks.iter().flatten().copied(),
        )?;
        within(
            "mounts",
            &self.mounts,
            self.files.iter().filter_map(|file| file.mount),
        )?;
        for pair in &self.pairs {
            self.validate_side(&pair.blocked)?;
            self.validate_side(&pair.waker)?;
            within("files", &self.files, pair.file)?;
        }
        for slice in &self.slices {
            within("pairs", &self.pairs, slice.sums.iter().map(|sum| sum.0))?;
        }
        for wait in &self.waits {
            within("pairs", &self.pairs, [wait.pair])?;
            within(
                "tasks",
                &self.tasks,
                wait.wants.and_then(|lock| lock.holder),
            )?;
        }
        for open in &self.slow_opens {
            within("tasks", &self.tasks, [open.task])?;
            within("files", &self.files, open.file)?;
        }
        within(
            "tasks",
            &self.tasks,
            self.manager_runs.iter().map(|run| run.task),
        )
    }

    fn validate_side(&self, side: &Side) -> Result<(), String> {
        within("tasks", &self.tasks, side.task)?;
        within(
            "stacks",
            &self.stacks,
            side.kernel.into_iter().chain(side.user),
        )
    }
}
