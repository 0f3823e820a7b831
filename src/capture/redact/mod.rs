//! Replaces the paths, host names, addresses and task names in a capture by placeholders.

mod placeholders;
mod scrub;

use std::collections::BTreeMap;

use super::{Capture, File, Frame, Labels, Meta, Mount, Task, host_list};
pub use placeholders::Redactor;
use scrub::Scrubber;

const NOTE: &str = "Paths, addresses and the names of hosts and tasks are placeholders.";
const MARKERS: [&str; 4] = [
    Frame::UNKNOWN,
    Frame::TRUNCATED,
    Frame::MISSED_KERNEL_STACK,
    Frame::MISSED_USER_STACK,
];

fn servers(capture: &Capture) -> impl Iterator<Item = &str> {
    let mounted = (capture.mounts.iter()).flat_map(|mount| [Some(&*mount.server), mount.address()]);
    let called = capture.pairs.iter().filter_map(|pair| pair.rpc.as_ref());
    mounted.flatten().chain(called.map(|rpc| &*rpc.server))
}

impl Redactor {
    pub fn redact(&self, original: &Capture) -> Capture {
        let known = self.known_names(original);
        let mut capture = original.clone();
        for Task { name, .. } in &mut capture.tasks {
            *name = known.tasks[name.as_str()].clone();
        }
        for File { path, .. } in &mut capture.files {
            *path = self.path(path);
        }
        for mount in &mut capture.mounts {
            *mount = self.mount(mount);
        }
        for rpc in capture.pairs.iter_mut().flat_map(|pair| &mut pair.rpc) {
            rpc.server = self.host(&rpc.server);
        }
        for calls in capture.calls.iter_mut().filter(|calls| !calls.in_kernel) {
            calls.function = (known.scrubber).scrub(&calls.function, char::is_alphanumeric);
        }
        for event in &mut capture.state_events {
            event.server = self.host(&event.server);
            event.name = event.name.as_deref().map(|name| self.name(name));
        }
        for row in capture
            .operations
            .iter_mut()
            .flat_map(|table| &mut table.rows)
        {
            self.labels(&mut row.labels);
        }
        self.frames(&mut capture, &known.scrubber);
        for source in &mut capture.sources {
            self.meta(&mut source.meta, &known.scrubber);
        }
        self.meta(&mut capture.meta, &known.scrubber);
        capture.meta.host = host_list(capture.source_metas().map(|meta| &*meta.host));
        if !capture.meta.notes.iter().any(|note| note == NOTE) {
            capture.meta.notes.push(NOTE.into());
        }
        capture
    }

    fn known_names<'a>(&self, capture: &'a Capture) -> Known<'a> {
        let mut all = BTreeMap::new();
        let mut cut_managers = BTreeMap::new();
        for server in servers(capture) {
            all.entry(server).or_insert_with(|| {
                let [whole, cut] = Task::manager_names(server);
                cut_managers.entry(cut).or_insert_with(|| self.task(&whole));
                self.host(server)
            });
        }
        let task = |name: &str| {
            cut_managers
                .get(name)
                .map_or_else(|| self.task(name), Clone::clone)
        };
        let names = capture.tasks.iter().map(|task| &*task.name);
        let tasks = BTreeMap::from_iter(names.map(|name| (name, task(name))));

        let binaries = capture
            .frames
            .iter()
            .filter_map(|frame| frame.module.as_deref());
        let binaries = binaries.filter_map(|path| Some(path.rsplit_once('/')?.1));
        all.extend(binaries.map(|name| (name, self.name(name))));
        all.extend(tasks.clone());
        all.extend((capture.source_metas()).map(|meta| (&*meta.host, self.host(&meta.host))));
        // The scrubber finds other paths by their shape.
        let files = capture.files.iter().map(|file| &*file.path);
        let mounts = (capture.mounts.iter()).flat_map(|mount| [&*mount.path, &*mount.export]);
        let spaced = files.chain(mounts).filter(|path| path.contains(' '));
        all.extend(spaced.map(|path| (path, self.path(path))));
        Known {
            tasks,
            scrubber: Scrubber::new(*self, all),
        }
    }

    fn labels(&self, labels: &mut Labels) {
        let replace = |label: &mut Option<String>, by: fn(&Self, &str) -> String| {
            if let Some(text) = label.as_mut().filter(|text| *text != Labels::OTHER) {
                *text = by(self, text);
            }
        };
        replace(&mut labels.process, Self::task);
        replace(&mut labels.server, Self::host);
        replace(&mut labels.client, Self::host);
        replace(&mut labels.tag, Self::name);
        for path in [&mut labels.mount, &mut labels.export, &mut labels.file] {
            if !path
                .as_ref()
                .is_some_and(|path| path.starts_with(Labels::NAMELESS))
            {
                replace(path, Self::path);
            }
        }
    }

    fn mount(&self, mount: &Mount) -> Mount {
        Mount {
            path: self.path(&mount.path),
            server: self.host(&mount.server),
            export: self.path(&mount.export),
            version: mount.version.clone(),
            options: self.mount_options(&mount.options),
        }
    }

    fn meta(&self, meta: &mut Meta, scrubber: &Scrubber) {
        meta.host = self.host(&meta.host);
        meta.selection = self.selection(&meta.selection);
        for note in meta.notes.iter_mut().filter(|note| *note != NOTE) {
            *note = scrubber.scrub(note, char::is_alphanumeric);
        }
    }

    fn frames(&self, capture: &mut Capture, scrubber: &Scrubber) {
        let mut in_kernel = vec![false; capture.stacks.len()];
        let sides = (capture.pairs.iter()).flat_map(|pair| [pair.blocked, pair.waker]);
        (sides.filter_map(|side| side.kernel)).for_each(|stack| in_kernel[stack] = true);
        let mut is_kernel = vec![false; capture.frames.len()];
        let stacks = capture.stacks.iter().zip(in_kernel);
        for &frame in stacks.filter(|stack| stack.1).flat_map(|stack| stack.0) {
            is_kernel[frame] = true;
        }
        // Folded stacks may not show where the kernel begins.
        let kernel_is_sure = capture.source_metas().all(|meta| meta.folded.is_none());

        for (frame, is_kernel) in capture.frames.iter_mut().zip(is_kernel) {
            let has_path = (frame.module.as_ref()).is_some_and(|module| module.contains('/'));
            if has_path || !is_kernel {
                frame.module = frame.module.as_deref().map(|path| self.path(path));
            }
            // A symbol server turns a build id back into a name.
            frame.build_id = None;
            frame.file = frame.file.as_deref().map(|path| self.path(path));
            frame.name = match frame
                .name
                .strip_prefix('[')
                .and_then(|name| name.strip_suffix(']'))
            {
                _ if MARKERS.iter().any(|marker| frame.name.starts_with(marker)) => continue,
                Some(inside) => self.unnamed_frame(inside),
                None if has_path || !is_kernel => {
                    scrubber.scrub(&frame.name, char::is_alphanumeric)
                }
                None if kernel_is_sure => continue,
                // A task called nfsd must not cost `nfsd_commit` its cause.
                None => scrubber.scrub(&frame.name, |c| c.is_alphanumeric() || c == '_'),
            };
        }
    }

    /// `[binary+0x1f]`, or perf's `[binary]`.
    fn unnamed_frame(&self, inside: &str) -> String {
        match inside.rsplit_once("+0x") {
            Some((binary, offset)) if u64::from_str_radix(offset, 16).is_ok() => {
                format!("[{}+0x{offset}]", self.path(binary))
            }
            _ => format!("[{}]", self.path(inside)),
        }
    }
}

struct Known<'a> {
    /// Each task's placeholder, by its name.
    tasks: BTreeMap<&'a str, String>,
    scrubber: Scrubber,
}
