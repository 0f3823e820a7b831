/*
 * Reads the types of modules. libbpf fixes offsets when the programs load, which may be before
 * the modules do, so user space looks these up in BTF as each module arrives.
 */
#pragma once

#include "state.h"

struct rpc_layout rpc_layout;
struct client_layout client_layout;
/* Each is set after its layout has been filled, and the first only once RPCs can be followed. */
volatile u32 knows_rpc_layout, knows_client_layout;

#define READ_BY(layout, type, pointer, field)                                                      \
	({                                                                                         \
		typeof(((struct type *)0)->field) value;                                           \
		bpf_probe_read_kernel(&value, sizeof(value),                                       \
				      (void *)(pointer) + layout.type.field);                      \
		value;                                                                             \
	})
#define RPC_READ(type, pointer, field) READ_BY(rpc_layout, type, pointer, field)
#define CLIENT_READ(type, pointer, field) READ_BY(client_layout, type, pointer, field)

static __always_inline bool rpcs_are_readable(void)
{
	return config.nfs_details && knows_rpc_layout;
}
