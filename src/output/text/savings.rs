//! Predicted savings in words: what to change, and what that risks.

use super::phrases;
use crate::analysis::savings::{Change, LONG_READ_AHEAD_KIB, Saving};
use crate::capture::{Capture, Mount, Repeat};
use crate::output::names::plain;
use crate::output::units::{count, duration};

const MAX_SHOWN: usize = 3;

/// The options that shorten the lives of attributes and names.
fn caching_options(mount: &Mount) -> String {
    let lives = Mount::LIFE_OPTIONS
        .as_flattened()
        .iter()
        .zip(Mount::USUAL_LIVES_S.as_flattened());
    let short = lives.filter(|(name, usual_s)| mount.number(name).is_some_and(|s| s < **usual_s));
    let mut options = match (mount.has("noac"), Vec::from_iter(short.map(|it| *it.0))) {
        (true, _) => vec!["noac".to_owned()],
        (_, names)
            if names
                .iter()
                .all(|name| mount.value(name) == mount.value("acregmin"))
                && names.len() == 4 =>
        {
            vec![format!(
                "actimeo={}",
                mount.value("acregmin").unwrap_or_default()
            )]
        }
        (_, names) => Vec::from_iter(
            names
                .iter()
                .map(|name| format!("{name}={}", mount.value(name).unwrap_or_default())),
        ),
    };
    if mount.lives_s(true)[1] == 0 {
        options.extend(
            mount
                .value("lookupcache")
                .map(|value| format!("lookupcache={value}")),
        );
    }
    options.join(" and ")
}

pub fn change(capture: &Capture, saving: &Saving) -> String {
    let mount = &capture.mounts[saving.mount];
    let (path, option) = (&mount.path, saving.option.as_deref().unwrap_or_default());
    let text = match saving.change {
        Change::CacheAttributes => {
            format!("Mount {path} again without {}.", caching_options(mount))
        }
        Change::CacheNames | Change::BufferWrites => {
            format!("Mount {path} again without {option}.")
        }
        Change::CacheAttributesLonger => {
            format!("Mount {path} again with actimeo={}.", Repeat::LONG_LIFE_S)
        }
        Change::NoCloseToOpen => format!("Mount {path} again with nocto."),
        Change::LargerReads => format!(
            "Mount {path} again without {option}, or raise the server's limit if that set it."
        ),
        Change::LongerReadAhead => {
            format!(
                "Raise read_ahead_kb of {path} to {LONG_READ_AHEAD_KIB}, under /sys/class/bdi or in nfs.conf."
            )
        }
        Change::LessLatency => format!(
            "No mount option helps on {path}: it took {} of {} each. Only less latency or more parallel work does; this is for half the latency.",
            count(saving.rpcs, "round trip"),
            duration(saving.time_ns / saving.rpcs.max(1)),
        ),
    };
    let limit = saving.with_busy_cpus_ns.map(|ns| {
        let least = duration(ns);
        format!(" This host's CPUs were busy, which may cut the saving to about {least}.")
    });
    plain(&(text + &limit.unwrap_or_default())).into()
}

pub fn risk(change: Change) -> &'static str {
    match change {
        Change::CacheAttributes => "Files that other clients change are seen up to 60 s late.",
        Change::CacheAttributesLonger => {
            "Files that other clients change are seen up to 10 minutes late."
        }
        Change::CacheNames => {
            "Names that other clients create, remove or rename are seen up to 60 s late."
        }
        Change::NoCloseToOpen => {
            "A file that another client has just closed may be opened with its old content."
        }
        Change::BufferWrites => {
            "What is not yet synced or closed is lost if this host crashes, and other clients do not see it."
        }
        Change::LargerReads => "On a link that is already full it gains little.",
        Change::LongerReadAhead => "Reads that skip about fetch more than they need.",
        Change::LessLatency => "None to the data.",
    }
}

pub fn summary(capture: &Capture, savings: &[Saving]) -> Vec<String> {
    let labels = ["Savings"].into_iter().chain(std::iter::repeat(""));
    let lines = labels
        .zip(savings.iter().take(MAX_SHOWN))
        .flat_map(|(label, saving)| {
            let risk = match saving.change {
                Change::LessLatency => String::new(),
                other => format!(" Risk: {}", risk(other)),
            };
            phrases::labelled(
                label,
                &format!(
                    "{}: {}{risk}",
                    duration(saving.saves_ns),
                    change(capture, saving)
                ),
            )
        });
    lines.collect()
}
