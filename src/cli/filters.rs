//! The filters of `report` and `diff` whose flags a trace uses to choose what it records.

use clap::Args;
use clap::builder::NonEmptyStringValueParser;

use super::output_flags::OutputArgs;
use super::values::{self, BadUsage};
use crate::output::View;

#[derive(Debug, Args)]
#[command(next_help_heading = "Filters")]
pub struct FilterArgs {
    /// Only these hosts; a final * matches any ending
    #[arg(long = "host", value_name = "NAME,…", value_delimiter = ',')]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    hosts: Vec<String>,
    /// Only these processes
    #[arg(short, long = "pid", value_name = "PID,…", value_delimiter = ',')]
    pids: Vec<u32>,
    /// Only these threads
    #[arg(short, long = "tid", value_name = "TID,…", value_delimiter = ',')]
    tids: Vec<u32>,
    /// Only tasks with one of these names; a final * matches any ending
    #[arg(long = "comm", value_name = "NAME,…", value_delimiter = ',')]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    comms: Vec<String>,
    /// Leave out shorter waits; a bare number is microseconds
    #[arg(short, long, value_name = "TIME", value_parser = values::wait_length_ns)]
    min_block_time: Option<u64>,
    /// Leave out longer waits
    #[arg(short = 'M', long, value_name = "TIME", value_parser = values::wait_length_ns)]
    max_block_time: Option<u64>,
}

impl FilterArgs {
    pub fn view(&self, output: &OutputArgs) -> Result<View, BadUsage> {
        let mut view = output.view();
        let selection = &mut view.selection;
        selection.hosts = self.hosts.clone();
        selection.pids = self.pids.clone();
        selection.tids = self.tids.clone();
        selection.names = self.comms.clone();
        selection.min_ns = self.min_block_time;
        selection.max_ns = self.max_block_time;
        values::check_bounds(selection.min_ns, selection.max_ns)?;
        Ok(view)
    }
}
