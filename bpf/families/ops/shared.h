/* The operations' types and ids that Rust reads too. */
#pragma once

#include "core/shared.h"

#define MAX_PEERS 8
#define MAX_SEQUENCE 16
#define NO_OWNER 0xffffffff

/* An operation is its family * FAMILY_SIZE + its number there. */
#define FAMILY_SIZE 128
enum family {
	FAMILY_V2,
	FAMILY_V3,
	FAMILY_V4,	  /* the protocol's operations, with NULL and COMPOUND as 0 and 1 */
	FAMILY_V4_CLIENT, /* the client's procedures, each a whole compound, by our numbers */
	FAMILY_ACL,
	FAMILY_NLM,
	FAMILY_CALLBACK,
	FAMILY_UNLISTED, /* client procedures that are new to us, by the kernel's numbers */
	FAMILY_NOTICE,	 /* no operation, but a change of state */
	FAMILIES,
};

/* Our numbers for the client's procedures that keep their file in a place of their own. */
enum client_op {
	CLNT_OPEN = 4,
	CLNT_OPEN_CONFIRM,
	CLNT_OPEN_NOATTR,
	CLNT_SYMLINK = 24,
	CLNT_CREATE,
	CLNT_DELEGRETURN = 31
};

/* The kernel's name for an operation. */
struct op_name {
	u8 text[32];
};

enum notice {
	NOTICE_DELEGATION_GRANTED,
	NOTICE_DELEGATION_RECALLED,
	NOTICE_MANAGER_RAN,
	NOTICE_MANAGER_FAILED,
	NOTICE_CLIENT_EXPIRED,
	NOTICE_GRACE_BEGAN,
	NOTICE_GRACE_ENDED,
};

enum op_rule { OP_WANTED = 1, OP_CHANGES_STATE = 2 };

/* Any other value is a hash, which an event has explained. */
enum file_id { FILE_NONE, FILE_OTHER, FILE_FIRST_HASH };

enum measure { MEASURE_LATENCY, MEASURE_QUEUE, MEASURE_ROUND_TRIP };

/* What operations are summed by. */
struct labels {
	u64 peer[2]; /* IPv6, or IPv4 mapped into it */
	u64 file;
	u64 place;  /* the client's device, or the file id of the server's export */
	u64 who[2]; /* the client's process name, or a compound's operations, a byte each */
	u64 tag;    /* a text id */
	u32 owner;  /* the client's process, or the server's user */
	u16 op;
	/* With these in the key, an entry is small, and a rare file takes no whole histogram. */
	u8 measure;
	u8 bucket;
};

struct sum {
	u64 count;
	u64 total_ns;
	u64 longest_ns;
	u64 bytes;
	u64 errors;
};

struct prefix {
	u64 address[2];
	u64 mask[2];
};

struct op_config {
	struct labels kept; /* a mask */
	struct prefix peers[MAX_PEERS];
	u64 min_latency_ns;
	u32 peer_count;
	u32 room_for_files;
	u8 op_rules[FAMILIES * FAMILY_SIZE];
	u8 on_server;
	u8 streams;
	u8 errors_only;
	u8 changes_only;
	u8 operations;
	u8 compounds;
	u8 pad[2];
};

enum flag {
	HAS_XID = 1,
	HAS_STATUS = 2,
	HAS_LATENCY = 4,
	HAS_REPLY = 8, /* on the client */
	WAS_DROPPED = 16,
	GRANTED_DELEGATION = 32,
	RENEWED_LEASE = 64,
};

struct operation {
	u64 kind;
	struct labels labels;
	u64 end_ns;
	u64 latency_ns;
	u64 queue_ns;
	u64 round_trip_ns;
	u64 bytes;
	u64 detail; /* a text id, or the state manager's reasons */
	u32 xid;
	s32 status; /* the protocol's, or a negated errno */
	u32 index;  /* within a compound, from 1 */
	u32 flags;
};
