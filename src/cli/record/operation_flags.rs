//! The flags that `top` and `events` share.

use std::net::IpAddr;
use std::time::Duration;

use clap::Args;
use ipnet::IpNet;

use crate::cli::values::{self, BadUsage, SECOND, nanoseconds, usage};
use crate::console::note;
use crate::output::units;
use crate::probe::{Query, Request, parse_operation};
use crate::recorder::{self, Recorder};

#[derive(Debug, Args)]
pub struct WatchedArgs {
    /// How long to watch, such as 10 or 1500ms [default: until a signal]
    #[arg(value_name = "SECONDS", value_parser = |text: &str| values::positive_length(text, SECOND))]
    pub duration: Option<Duration>,
    /// Watch this host's server, rather than its client
    #[arg(long)]
    pub nfsd: bool,
    /// Only these operations, such as getattr,lookup
    #[arg(long = "op", value_name = "NAME,…", value_delimiter = ',', value_parser = parse_operation)]
    #[arg(help_heading = "Filters")]
    ops: Vec<String>,
    /// Only these clients or servers: addresses, or networks such as 10.0.3.0/24
    #[arg(long = "peer", value_name = "ADDRESS,…", value_delimiter = ',', value_parser = peer)]
    #[arg(help_heading = "Filters")]
    peers: Vec<IpNet>,
    /// Only operations that failed
    #[arg(long, help_heading = "Filters")]
    errors: bool,
    /// Leave out quicker operations; a bare number is microseconds
    #[arg(short, long, value_name = "TIME", value_parser = values::wait_length_ns)]
    #[arg(help_heading = "Filters")]
    min_latency: Option<u64>,
}

/// No names: looking one up may hang on a sick host.
fn peer(text: &str) -> Result<IpNet, &'static str> {
    let address = text.trim_matches(['[', ']']).parse::<IpAddr>();
    (address.map(IpNet::from).or_else(|_| text.parse()))
        .map_err(|_| "give an IP address or a network, such as 10.0.3.7 or fd00::/64")
}

impl WatchedArgs {
    pub fn query(&self) -> Result<Query, BadUsage> {
        let most = Query::MOST_PEERS;
        usage(
            self.peers.len() <= most,
            format!("--peer takes at most {most} addresses; give a network"),
        )?;
        Ok(Query {
            on_server: self.nfsd,
            ops: self.ops.clone(),
            peers: self.peers.clone(),
            errors_only: self.errors,
            min_latency_ns: self.min_latency.unwrap_or(0),
            ..Query::default()
        })
    }

    /// The filters in words. The addresses stay out, so that there is nothing to redact.
    fn describe(&self) -> String {
        let mut text = match self.ops.is_empty() {
            true => "all operations".into(),
            false => format!("operations {}", self.ops.join(",")),
        };
        text.extend(self.errors.then_some(" that failed"));
        text.extend((self.min_latency).map(|ns| format!(" of at least {}", units::duration(ns))));
        text.extend((!self.peers.is_empty()).then_some(" with selected peers"));
        text
    }

    pub fn start(&self, query: Query) -> anyhow::Result<Recorder> {
        let request = Request::of_operations(query);
        let meta = recorder::describe(&request, self.describe());
        let recorder = Recorder::start(&request, meta, self.duration, None)?;
        let side = if self.nfsd { "nfsd" } else { "the NFS client" };
        let end = self.duration.map_or("until Ctrl-C".into(), |duration| {
            format!("for {}", units::duration(nanoseconds(duration)))
        });
        note(format_args!("Tracing {side}, {}, {end}", self.describe()));
        Ok(recorder)
    }
}
