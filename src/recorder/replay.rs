//! Replays a trace's RPCs against the client's caching rules, to see which ones repeat a question.

use crate::capture::{Circumstances, Mount, Repeat};
use crate::recording::{Answer, SentRpc};
use crate::symbolize::Generations;

const SECOND_NS: u64 = 1_000_000_000;
/// A file or name that has been forgotten counts as new, which can only lower a saving.
const MAX_REMEMBERED: usize = 50_000;
const MAX_THREADS: usize = 10_000;

/// When a file's attributes last came, and until when two other caches would hold them.
#[derive(Clone, Copy, Default)]
struct Attributes {
    came_ns: u64,
    usual_life_ns: u64,
    usual_until_ns: u64,
    long_until_ns: u64,
}

impl Attributes {
    fn refresh(&mut self, now_ns: u64, of_directory: bool) {
        let shortest_s = Mount::USUAL_LIVES_S[usize::from(of_directory)][0];
        self.came_ns = now_ns;
        self.usual_life_ns = self.usual_life_ns.max(shortest_s * SECOND_NS);
        self.usual_until_ns = now_ns + self.usual_life_ns;
        self.long_until_ns = now_ns + Repeat::LONG_LIFE_S * SECOND_NS;
    }

    /// The kernel doubles the lifetime whenever it finds that nothing has changed.
    fn ask(&mut self, now_ns: u64, of_directory: bool, own_life_ns: u64) -> Repeat {
        let before = *self;
        self.came_ns = now_ns;
        if now_ns >= before.usual_until_ns {
            let longest_s = Mount::USUAL_LIVES_S[usize::from(of_directory)][1];
            self.usual_life_ns = (2 * before.usual_life_ns).min(longest_s * SECOND_NS);
            self.refresh(now_ns, of_directory);
            if now_ns < before.long_until_ns {
                self.long_until_ns = before.long_until_ns;
            }
        }
        match now_ns {
            _ if now_ns >= before.long_until_ns => Repeat::First,
            _ if now_ns < before.came_ns.saturating_add(own_life_ns) => Repeat::Early,
            _ if now_ns < before.usual_until_ns => Repeat::Soon,
            _ => Repeat::Late,
        }
    }
}

/// A thread's latest READ or WRITE, and the end of its latest RPC of any kind.
#[derive(Default)]
struct Thread {
    end_ns: u64,
    file: u64,
    flushes: u8,
    unflushed_bytes: u64,
}

/// What the mount's own options say, by whether they are for a directory.
#[derive(Clone, Copy, Default)]
pub struct Rules {
    shortest_lives_ns: [u64; 2],
    write_bytes: u64,
}

impl Rules {
    pub fn of(mount: &Mount) -> Self {
        Self {
            shortest_lives_ns: [false, true]
                .map(|it| mount.lives_s(it)[0].saturating_mul(SECOND_NS)),
            write_bytes: mount.number("wsize").unwrap_or(0),
        }
    }
}

#[derive(Default)]
pub struct Replay {
    attributes: Generations<Attributes>,
    /// The last answer for each name.
    names: Generations<Answer>,
    /// When each directory was last listed, which brings the attributes of what is in it.
    listings: Generations<u64>,
    threads: Generations<Thread>,
    hasher: ahash::RandomState,
}

pub fn parent(path: &str) -> &str {
    memchr::memrchr(b'/', path.as_bytes()).map_or(path, |slash| &path[..slash.max(1)])
}

fn rounded_down(bytes: u32) -> u32 {
    bytes.checked_ilog2().map_or(0, |power| 1 << power)
}

impl Replay {
    fn attributes(&mut self, path: &str) -> &mut Attributes {
        let listed_ns = self
            .listings
            .get(self.hasher.hash_one(parent(path)))
            .copied();
        let attributes = self
            .attributes
            .entry(self.hasher.hash_one(path), MAX_REMEMBERED);
        if let (0, Some(listed_ns)) = (attributes.came_ns, listed_ns) {
            attributes.refresh(listed_ns, false);
        }
        attributes
    }

    /// A cached name spares its lookup, but not the check of its attributes when those expire.
    fn look_up(&mut self, rpc: &SentRpc, path: &str) -> Repeat {
        let name = self.hasher.hash_one(path);
        let is_known = self.names.get(name) == Some(&rpc.answer);
        *self.names.entry(name, MAX_REMEMBERED) = rpc.answer;
        match (is_known, rpc.answer) {
            (true, Answer::Missing) => Repeat::Soon,
            (true, Answer::Good) => self.attributes(path).ask(rpc.end_ns, false, 0),
            (false, Answer::Good) => {
                self.attributes(path).refresh(rpc.end_ns, false);
                Repeat::First
            }
            _ => Repeat::First,
        }
    }

    fn transfer(&mut self, rpc: &SentRpc, is_write: bool, rules: &Rules, seen: &mut Circumstances) {
        let thread = self.thread(rpc);
        let unflushed_bytes = thread.unflushed_bytes + u64::from(rpc.bytes);
        seen.continues = thread.file == rpc.file
            && match is_write {
                true => thread.flushes == rpc.flushes && unflushed_bytes <= rules.write_bytes,
                false => rpc.start_ns < thread.end_ns,
            };
        (thread.file, thread.flushes) = (rpc.file, rpc.flushes);
        thread.unflushed_bytes = if seen.continues {
            unflushed_bytes
        } else {
            rpc.bytes.into()
        };
        seen.is_uncached = rpc.is_uncached;
        seen.size_bytes = rounded_down(rpc.bytes);
        if !is_write {
            seen.asked_bytes = rounded_down(rpc.asked_bytes);
            seen.read_ahead_bytes = rounded_down(rpc.read_ahead_bytes);
        }
    }

    fn thread(&mut self, rpc: &SentRpc) -> &mut Thread {
        self.threads
            .entry(self.hasher.hash_one(rpc.task), MAX_THREADS)
    }

    /// `path` is that of the RPC's file.
    pub fn circumstances(
        &mut self,
        rpc: &SentRpc,
        op: &str,
        path: &str,
        rules: &Rules,
    ) -> Circumstances {
        let mut seen = Circumstances {
            is_missing: rpc.answer == Answer::Missing,
            is_late: rpc.end_ns - rpc.start_ns >= SECOND_NS,
            ..Circumstances::default()
        };
        let (now_ns, of_directory) = (rpc.end_ns, rpc.is_to_directory);
        let handled = if of_directory && rpc.is_for_new_name {
            parent(path)
        } else {
            path
        };
        match op {
            "GETATTR" => {
                seen.of_directory = of_directory;
                seen.at_open = rpc.is_in_walk && rpc.is_for_new_name && !of_directory;
                let own_life_ns = if seen.at_open {
                    0
                } else {
                    rules.shortest_lives_ns[usize::from(of_directory)]
                };
                seen.repeat = self
                    .attributes(handled)
                    .ask(now_ns, of_directory, own_life_ns);
            }
            "LOOKUP" => seen.repeat = self.look_up(rpc, path),
            // NFSv4 opens a name without looking it up first.
            "OPEN" | "OPEN_NOATTR" | "CREATE" | "MKDIR" => {
                let repeat = self.look_up(rpc, path);
                seen.repeat = if seen.is_missing {
                    repeat
                } else {
                    Repeat::First
                };
            }
            "READDIR" | "READDIRPLUS" => {
                *self
                    .listings
                    .entry(self.hasher.hash_one(handled), MAX_REMEMBERED) = now_ns
            }
            "READ" | "READ_PLUS" | "WRITE" => self.transfer(rpc, op == "WRITE", rules, &mut seen),
            "COMMIT" => seen.is_uncached = rpc.is_uncached,
            "ACCESS" | "SETATTR" => self.attributes(handled).refresh(now_ns, of_directory),
            _ => {}
        }
        seen
    }

    /// The part of the RPC's time that no earlier one of its thread has covered. Ask this last.
    pub fn own_time_ns(&mut self, rpc: &SentRpc) -> u64 {
        let thread = self.thread(rpc);
        let since_ns = thread.end_ns.max(rpc.start_ns);
        thread.end_ns = thread.end_ns.max(rpc.end_ns);
        rpc.end_ns.saturating_sub(since_ns)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn repeats(options: &str, rpcs: &[(u64, &str, Answer)]) -> Vec<Repeat> {
        let rules = Rules::of(&Mount {
            options: options.into(),
            ..Mount::default()
        });
        let mut replay = Replay::default();
        let each = rpcs.iter().map(|&(second, op, answer)| {
            let end_ns = second * SECOND_NS;
            let rpc = SentRpc {
                start_ns: end_ns,
                end_ns,
                answer,
                ..SentRpc::default()
            };
            replay.circumstances(&rpc, op, "/mnt/a", &rules).repeat
        });
        each.collect()
    }

    #[test]
    fn attributes_live_for_three_seconds_and_then_twice_as_long() {
        use Repeat::*;
        let asks = [1, 3, 4, 9, 10, 700].map(|second| (second, "GETATTR", Answer::Good));
        assert_eq!(
            repeats("acregmin=0", &asks),
            [First, Soon, Late, Soon, Late, First]
        );
        assert_eq!(repeats("", &asks[..2]), [First, Early]);
    }

    #[test]
    fn a_name_repeats_only_with_the_same_answer() {
        use Repeat::*;
        let answers = [Answer::Missing, Answer::Missing, Answer::Good, Answer::Good];
        assert_eq!(
            repeats("", &answers.map(|answer| (1, "LOOKUP", answer))),
            [First, Soon, First, Soon]
        );
    }
}
