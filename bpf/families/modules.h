/* Notices modules that load while the programs run. */
#pragma once

#include "waits/wait.h"

/* User space answers by reading the new symbols. */
u32 modules_loaded;

SEC("raw_tp/module_load")
int on_module_load(u64 *ctx)
{
	struct module *module = (void *)ctx[0];
	char name[4] = {};

	bpf_core_read(name, sizeof(name), &module->name);
	if (name[0] == 'n' && name[1] == 'f' && name[2] == 's' && name[3] != 'd' &&
	    config.scope != SCOPE_ALL) {
		__sync_fetch_and_add(&nfs_modules_loaded, 1);
		suspect_states = -1;
	}
	__sync_fetch_and_add(&modules_loaded, 1);
	return 0;
}
