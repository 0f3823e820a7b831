//! Tells the programs about the modules that are loaded by now.

use super::family::{MARKS, NFSD_FUNCTION, REQUESTS, RPCS};
use super::load::Families;
use super::plan::Plan;
use super::ranges;
use super::sys::{raise, store, types};
use crate::capture::Scope;

const TASK_INTERRUPTIBLE: u64 = 0x1;
const UNINTERRUPTIBLE_OR_DEAD: u64 = 0x2 | 0x80;

pub fn describe(globals: &mut types::bss, plan: &Plan, families: &Families) {
    let (symbols, types, scope) = (&plan.host.symbols, &plan.host.types, &plan.request.scope);
    if let Some(masks) = types.reason_masks {
        store(&mut globals.manager_reason_masks, masks);
    }
    if plan.request.query().is_some() {
        return;
    }
    let mut ranges = ranges::classes(symbols, scope).into_iter();
    for slot in &mut globals.ranges {
        store(slot, ranges.next().unwrap_or_default());
    }
    raise(&mut globals.ranges_generation);
    // A module's constants may lie where another's did.
    raise(&mut globals.generation);
    let manager = ranges::function(symbols, "nfs4_run_state_manager");
    store(&mut globals.state_manager_function, manager.start);
    if let Some(layout) = types.client_layout {
        store(&mut globals.client_layout, layout);
        store(&mut globals.knows_client_layout, 1);
    }
    // With one of its probes missing, an RPC's time would be booked to the wrong stage.
    if let Some(layout) = types
        .rpc_layout
        .filter(|_| !plan.traces() || families.is_attached(RPCS))
    {
        store(&mut globals.rpc_layout, layout);
        store(&mut globals.knows_rpc_layout, 1);
    }
    // Without all marks, every interruptible sleep must be unwound.
    let has_marks = families.is_attached(MARKS) || *scope == Scope::All && plan.host.kprobes;
    let is_server = plan.traces_server() && symbols.has(NFSD_FUNCTION);
    let has_marks = has_marks && (!is_server || families.is_attached(REQUESTS));
    let unmarked = if has_marks { 0 } else { TASK_INTERRUPTIBLE };
    store(
        &mut globals.suspect_states,
        UNINTERRUPTIBLE_OR_DEAD | unmarked,
    );
}
