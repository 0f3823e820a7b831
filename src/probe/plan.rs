//! Chooses the programs to load. Pure, so that each kernel's quirks are one row in a test.

use anyhow::{Result, bail};

use super::{HostFacts, Request};
use crate::capture::Scope;
use crate::recording::{KernelSymbols, OPEN_CALLS};

const MIN_TASK_CAPACITY: u32 = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    pub preempt_count: bool,
    pub kprobes: bool,
    /// Whether to look for the files, locks and RPCs behind waits.
    pub nfs_details: bool,
    pub typed_helpers: bool,
    pub trampolines: bool,
    /// The function to time opens by.
    pub open_call: Option<&'static str>,
    pub task_capacity: u32,
}

fn nearest_names<'a>(symbols: &'a KernelSymbols, wanted: &str) -> Vec<&'a str> {
    let names = symbols
        .iter()
        .map(|symbol| symbol.name)
        .filter(|name| !name.contains('.'));
    let mut scored: Vec<_> = names
        .map(|name| (strsim::levenshtein(wanted, name), name))
        .collect();
    scored.sort_unstable();
    scored.dedup();
    scored.into_iter().take(3).map(|(_, name)| name).collect()
}

pub fn plan(host: &HostFacts, request: &Request) -> Result<Plan> {
    if let Some(&lack) = host.lacks.first() {
        bail!(lack);
    }
    let symbols = &host.symbols;
    if let Scope::Inside(function) = &request.scope
        && !symbols.has(function)
    {
        bail!(
            "this kernel has no function {function}; it may be inlined, or its module not loaded. \
             The nearest names are {}",
            nearest_names(symbols, function).join(", ")
        );
    }
    for counted in request
        .counted
        .iter()
        .filter(|counted| counted.entries.is_empty())
    {
        let function = &counted.function;
        if !symbols.has(function) {
            bail!(
                "neither the traced programs nor the kernel have a function {function}; it may be \
                 inlined or stripped. Name its binary as PATH:{function}. The kernel's nearest are {}",
                nearest_names(symbols, function).join(", ")
            );
        }
        if !host.kprobes {
            bail!("this kernel has no kprobes, so {function} can't be counted; drop it");
        }
    }
    let nfs_details = request.scope.is_nfs() || request.awaits_nfs || symbols.has_nfs_client();
    let kprobes = host.kprobes && !request.snapshot;
    let wants_opens = request.scope.is_nfs() || request.sample_ns.is_some() && nfs_details;
    let time_opens = wants_opens && kprobes;
    Ok(Plan {
        preempt_count: host.has_preempt_count(),
        kprobes,
        nfs_details,
        typed_helpers: host.has_typed_helpers(),
        trampolines: host.has_safe_trampolines(),
        open_call: OPEN_CALLS
            .into_iter()
            .find(|call| time_opens && symbols.has(call)),
        task_capacity: (request.task_capacity).unwrap_or(MIN_TASK_CAPACITY.max(2 * host.threads)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::probe::Lack;

    fn host(kallsyms: &[&str], kprobes: bool) -> HostFacts {
        let lines: String = kallsyms
            .iter()
            .map(|line| format!("ffffffff81000000 {line}\n"))
            .collect();
        let symbols = KernelSymbols::parse(lines.as_bytes()).unwrap().into();
        HostFacts {
            lacks: vec![],
            symbols,
            kprobes,
            module_btf: true,
            types: Default::default(),
            threads: 3000,
            modules: 0,
        }
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn each_kernel_gets_what_it_can_load() {
        let per_cpu = "T bpf_this_cpu_ptr";
        let typed = ["T bpf_task_pt_regs", "T bpf_get_current_task_btf"];
        let counted_irqs = [
            "D __preempt_count",
            "D local_interrupt_disable_state",
            per_cpu,
            typed[0],
            typed[1],
            "T do_file_open",
        ];
        let rhel_8_4 = ["D __preempt_count", "T do_filp_open"];
        for (host, wanted) in [
            (
                host(&["A pcpu_hot", per_cpu, typed[1], "T do_filp_open"], true),
                (true, false, Some("do_filp_open")),
            ),
            (host(&rhel_8_4, true), (false, false, Some("do_filp_open"))),
            (host(&["T do_filp_open"], false), (false, false, None)),
            (
                host(&counted_irqs, true),
                (false, true, Some("do_file_open")),
            ),
        ] {
            let plan = plan(&host, &Request::default()).unwrap();
            assert_eq!(
                (plan.preempt_count, plan.typed_helpers, plan.open_call),
                wanted
            );
            assert_eq!(plan.task_capacity, 6000);
        }
    }

    #[test]
    fn a_preemptible_kernel_that_reenters_programs_gets_no_trampolines() {
        for (kallsyms, reenters, wanted) in [
            ("T preempt_schedule", true, false),
            ("T preempt_schedule", false, true),
            ("T schedule", true, true),
        ] {
            let mut host = host(&[kallsyms], true);
            host.types.reenters_programs = reenters;
            assert_eq!(
                plan(&host, &Request::default()).unwrap().trampolines,
                wanted
            );
        }
    }

    #[test]
    fn the_first_lack_is_the_error() {
        let host = HostFacts {
            lacks: vec![Lack::Btf, Lack::Kallsyms],
            ..host(&[], true)
        };
        let error = plan(&host, &Request::default()).unwrap_err();
        assert_eq!(error.downcast_ref(), Some(&Lack::Btf));
    }
}
