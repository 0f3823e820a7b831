/* The types and ids that Rust reads too. No field is a bool or an enum, and none is padded. */
#pragma once

#include "kernel_nfs.h"

#define MAX_FRAMES 127
#define MAX_RANGES 48
#define MAX_INTERRUPT_RANGES 10
#define MAX_COMMS 8
#define MAX_PATH_BYTES 1024
#define MAX_NAME_BYTES 256
#define MAX_TEXT_BYTES 64
#define WORKQUEUE_NAME_BYTES 32
#define MAX_COUNTED 16
#define MEMO_SLOTS 96
#define MEMO_WAYS 4
#define MAX_SYSCALLS 512
/* Many requests that take this fraction of --slow can make one slow wait. */
#define SLOW_REQUEST_DIVISOR 20

enum loss_id {
	LOSS_PAIR_TABLE_FULL,
	LOSS_TASK_TABLE_FULL,
	LOSS_EVENTS_DROPPED,
	LOSS_RPCS_UNCOUNTED,
	LOSS_UNWIND_MISSED,
	LOSS_PROBE_SKIPPED,
	LOSS_OPERATIONS_DROPPED,
	LOSS_REQUESTS_DROPPED,
	LOSS_IDS,
};

struct loss_total {
	u64 count;
	u64 blocked_ns;
};

enum scope { SCOPE_OPEN, SCOPE_NFS, SCOPE_ALL, SCOPE_INSIDE };
enum unwind { UNWIND_FRAME_POINTERS, UNWIND_SLOW, UNWIND_FULL };
enum window_state { WINDOW_PREPARING, WINDOW_OPEN, WINDOW_CLOSED };

/* The passes of the task iterator. */
enum census {
	CENSUS_CHOOSE,
	CENSUS_SLEEPERS,
	CENSUS_HOLDERS,
	CENSUS_SNAPSHOTS,
	CENSUS_RPCS,
	CENSUS_UNFINISHED
};

/* What an address in a stack says about the stack. */
enum frame_class {
	CLASS_NFS = 1 << 0,
	CLASS_SCOPE = 1 << 1, /* nfs4_atomic_open, or the function of --inside */
	CLASS_IDLE = 1 << 2,  /* the callback thread, which sleeps under NFS frames when idle */
	CLASS_MANAGER = 1 << 3,
	CLASS_RPC_WAIT = 1 << 4,
	CLASS_OPEN_CALL = 1 << 5,
	CLASS_AUTOMOUNT = 1 << 6,
	CLASS_SOFTIRQ = 1 << 7,
	CLASS_HARDIRQ = 1 << 8,
	CLASS_IRQ_RETURN = 1 << 9, /* the task's own work, on its way back from an interrupt */
	CLASS_THROTTLE = 1 << 10,
	CLASS_SERVER = 1 << 11,
};

/* A system call's id is its number, counted from CALL_FIRST_SYSCALL. */
enum call_id { CALL_NONE, CALL_PAGE_FAULT, CALL_EXIT, CALL_UNKNOWN, CALL_FIRST_SYSCALL };

/* What a system call does, which says where to find its file. */
enum call_trait {
	TRAIT_DESCRIPTOR = 1 << 0, /* its first argument */
	TRAIT_MAPS = 1 << 1,	   /* its fifth */
	TRAIT_PATH = 1 << 2,	   /* It keeps a path on its stack... */
	TRAIT_NAME = 1 << 3,	   /* ...and a name in that directory. */
	TRAIT_OPENS = 1 << 4,
	TRAIT_OPEN_HOW = 1 << 5, /* Its third argument points to the flags. */
	TRAIT_WRITES = 1 << 6,
	TRAIT_MOUNTS = 1 << 7,
	TRAIT_UNMOUNTS = 1 << 8,
};

enum lock_kind { LOCK_NONE, LOCK_INODE, LOCK_RENAME, LOCK_MEMORY, LOCK_MOUNT_POINT };

struct range {
	u64 start;
	u64 size;
	u64 class;
};

struct comm_pattern {
	u64 text[2];
	u64 mask[2];
};

struct config {
	u64 min_block_ns;
	u64 max_block_ns;
	u64 slow_ns;
	u64 sample_ns;
	u64 answers_in_a_generation;
	u64 cgroup_id;
	u64 page_size;
	u64 kernel_stack_bytes;
	u64 return_flags; /* thread flags that a return to user space clears */
	u64 wake_bit_function;
	u64 wake_page_function;
	struct range tracer_frames[3]; /* sched_switch gained an argument in Linux 5.18 */
	struct range syscall_entry;
	struct range interrupt_ranges[MAX_INTERRUPT_RANGES];
	struct comm_pattern comms[MAX_COMMS];
	u16 call_traits[MAX_SYSCALLS];
	u32 pid_namespace; /* the inode number of the tracer's, or 0 for the initial one */
	u32 comm_count;
	u32 scope;
	u32 state_mask;
	u8 filter_state;
	u8 by_process;
	u8 by_thread;
	u8 follow_children;
	u8 user_threads_only;
	u8 kernel_threads_only;
	u8 cgroup_v1;
	u8 user_stacks;
	u8 nfs_details;
	u8 unwind;
	u8 manager_is_context;
	u8 typed_helpers; /* bpf_get_current_task_btf and bpf_task_pt_regs: Linux 5.15 */
	u8 times_calls;
	u8 reports_rpcs;
	u8 lists_unplaced;
	u8 server_role; /* of the waits of a thread that serves a request; none if not followed */
};

/* The offsets of the fields that we read in sunrpc's types, by type. */
struct rpc_layout {
	struct {
		u32 tk_status, tk_runstate, tk_waitqueue, tk_msg, tk_client, tk_xprt, tk_rqstp;
		u32 tk_start, tk_pid;
	} rpc_task;
	struct {
		u32 rq_xid, rq_ntrans, rq_reply_bytes_recvd, rq_rtt, rq_xtime;
		u32 rq_xmit_bytes_sent;
	} rpc_rqst;
	struct {
		u32 state, servername, address_strings;
	} rpc_xprt;
	struct {
		u32 cl_xprt;
	} rpc_clnt;
	struct {
		u32 rpc_proc, rpc_argp;
	} rpc_message;
	struct {
		u32 p_name;
	} rpc_procinfo;
	struct {
		u32 name;
	} rpc_wait_queue;
};

/* The same for the NFS client's types. */
struct client_layout {
	struct {
		u32 cl_state, cl_hostname, cl_rpcclient;
	} nfs_client;
	struct {
		u32 nfs_client;
	} nfs_server;
};

/* Any other value is a hash, which an event has explained. */
enum stack_id { STACK_NONE, STACK_TABLE_FULL, STACK_MISSED, STACK_FIRST_HASH };

enum waker_kind {
	WAKER_UNKNOWN,
	WAKER_TASK,
	WAKER_SOFTIRQ,
	WAKER_HARDIRQ,
	WAKER_PREEMPTED,
	WAKER_STILL_BLOCKED,
	WAKER_RUNNING, /* no wait, but a sample of a task on its CPU */
};

enum role {
	ROLE_NONE, /* timed only as a part of a call */
	ROLE_IN_SCOPE,
	ROLE_LEFT_OUT,
	ROLE_CONTEXT,
	ROLE_UNSURE,   /* an NFS module has just loaded: user space judges the stack */
	ROLE_UNPLACED, /* on no known filesystem, unless its lock's holder turns out to be on NFS */
};

struct task_ident {
	u32 pid; /* both as the tracer's PID namespace numbers them */
	u32 tid;
	u64 full_name; /* a text id, for kernel threads */
	u8 comm[16];
};

struct side {
	struct task_ident task;
	u64 kernel_stack;
	u64 user_stack;
};

struct pair_key {
	struct side blocked;
	struct side waker;
	u64 file;
	u64 rpc_op; /* text ids */
	u64 rpc_server;
	s16 backoff_status;
	u16 call;
	u8 waker_kind;
	u8 role;
	u8 rpc_stage;
	u8 lock_kind;
};

struct pair_total {
	u64 blocked_ns;
	u64 runqueue_ns;
	u64 waits;
	u64 longest_ns;
	u64 calls; /* that had their first wait here */
};

struct pair_sum {
	struct pair_key key;
	struct pair_total total;
};

enum rpc_stage {
	STAGE_CLIENT,
	STAGE_SLOTS,
	STAGE_CONNECT,
	STAGE_SEND,
	STAGE_SERVER,
	STAGE_DELAY,
	STAGE_RECOVERY,
	STAGE_SEQID,
	STAGE_OTHER_QUEUE,
	STAGES,
};

enum rpc_flag { RPC_HAS_XID = 1, RPC_HAS_REPLY = 2, RPC_HAS_STATUS = 4 };

struct rpc_record {
	u64 stage_ns[STAGES];
	u64 queue; /* a text id */
	u64 started_ns;
	u64 round_trip_ns;
	u32 xid;
	s32 status;
	u32 transmissions;
	u32 flags;
};

enum wait_flag {
	WAIT_BEGAN_EARLIER = 1,
	WAIT_OF_MANAGER = 2,
	WAIT_TOO_SHORT = 4,
	WAIT_REPORTED = 8,
	WAIT_TO_STASH = 16,
	WAIT_STACK_FROM_CACHE = 32,
	WAIT_ON_NFS = 64,
	WAIT_FIRST_OF_CALL = 128,
	WAIT_OF_SERVER = 256,
};

/* Times are on CLOCK_MONOTONIC, and not yet cut to the window. */
struct wait {
	struct pair_key key;
	u64 start_ns;
	u64 woke_ns;
	u64 ran_ns;
	u64 wanted_lock;
	u64 held_lock;
	struct task_ident holder;
	struct rpc_record rpc;
	u64 flags;
};

enum call_flag {
	CALL_ACTIVE = 1,
	CALL_ON_NFS = 2,
	CALL_BEGAN_EARLIER = 4,
	CALL_HAS_RESULT = 8,
	CALL_OPENS = 16,
	CALL_HAS_OPENED = 32,
	CALL_IS_COUNTED = 64,
	CALL_IS_SLOW = 128,
	CALL_HAS_FAILED = 256,
};

/* A system call or a page fault, from the first that NFS sees of it. */
struct call {
	struct task_ident task;
	u64 start_ns;
	u64 last_ran_ns;
	u64 blocked_ns;
	u64 runqueue_ns;
	u64 file;
	u64 snapshot;	  /* promised to an open's slow waits, and taken as it succeeds */
	u32 arguments[2]; /* the second and third, one of which has an open's flags */
	s32 result;
	u32 stashed;
	u32 id;
	u32 flags;
};

/* A place in the tree of files, or a name there that has no dentry yet. */
struct aim {
	u64 mount;
	u64 dentry;
	u64 pending_name;
	u64 pending_hash_len;
};

/* What the kernel's own record of a request does not have, or no longer has at its end. */
struct serving {
	u64 export; /* a path's id */
	u64 refusal_stack;
	u64 refused_inode;
	u32 refused_device;
	u32 step; /* the operation of a compound that took long */
};

enum phase { PHASE_RUNNING, PHASE_ASLEEP, PHASE_RUNNABLE };

/*
 * What the programs keep of a thread that they follow. Who writes what, and when:
 *
 *   wait, phase       its switch-out begins a wait, sched_wakeup and its switch-in end it; the
 *                     census begins one for a thread that is asleep already
 *   call*, *_flags    its first RPC or wait on NFS begins a call, and the first probe that finds it
 *                     elsewhere ends that; each wait that ends adds its time
 *   waker*, state_*   whoever wakes it, in sched_waking
 *   snapshot*         the census, while it sleeps
 *   hint*, flushes    the entry probes, while it runs; they also set `marked`
 *   stays_selected    whichever probe first finds it selected
 *   rpc_*             whoever moves its RPC between queues, while it sleeps
 *   serving           a thread of nfsd clears it as it begins a request; its switch-in, and its
 *                     meeting a lease, add to it
 *   arrived_*         that thread, as it reads from a socket
 */
struct thread {
	struct wait wait;
	struct call call;
	struct serving serving;
	u64 arrived_on; /* a svc_xprt */
	u64 arrived_ns;
	u64 task;
	u64 call_signature;
	u64 call_site;
	u64 call_user_stack;
	u64 return_flags; /* those that were set when it last got a CPU in this call */
	/* Apart from `wait`: the waker may come before the sleeper has left its CPU. */
	struct side waker;
	u32 waker_kind;
	u32 state_when_woken;
	u64 snapshot; /* taken from outside, during the wait that began at snapshot_of_ns */
	u64 snapshot_of_ns;
	struct aim hint;
	u64 hint_signature;
	u64 rpc_task;
	u64 rpc_queue_name;
	u64 rpc_stage_since_ns;
	u64 rpc_longest_queue_name;
	u64 rpc_longest_queue_ns;
	u32 rpc_stage;
	s32 last_rpc_status;
	u32 phase;
	u8 gated;
	u8 marked;
	u8 is_manager;
	u8 awaits_rpc;
	u8 is_kept; /* It has been in scope or in NFS code, so its record stays until it exits. */
	u8 flushes; /* It has closed or synced a file this often, modulo 256. */
	u8 owns_rpc_slot;
	u8 stays_selected;
	u32 owner; /* the complement of its id, or 0 while the record is free */
};

struct stash_key {
	u32 tid;
	u32 index;
};

struct open_latency {
	u64 log2_us[32];
	u64 total_ns;
};

/* Each event starts with its kind. One that ends in an array is cut after the last entry. */
enum event_kind {
	EVENT_TEXT,
	EVENT_KERNEL_STACK,
	EVENT_USER_STACK,
	EVENT_FILE,
	EVENT_BINARY,
	EVENT_WAIT,
	EVENT_CALL,
	EVENT_RPC_STATUS,
	EVENT_MANAGER,
	EVENT_CHANGE,
	EVENT_MAPPING,
	EVENT_SNAPSHOT,
	EVENT_UNFINISHED_WAIT,
	EVENT_UNFINISHED_CALL,
	EVENT_OPERATION,
	EVENT_PATH, /* within its filesystem; user space finds where that is mounted */
	/* User space makes these four from the tables and globals, so that there is one stream. */
	EVENT_START,
	EVENT_PAIR_SUMS,
	EVENT_OPERATION_SUMS,
	EVENT_TICK,
	EVENT_CONNECTION_ERROR,
	EVENT_MOUNT_ARGUMENTS,
	EVENT_RPC,
	EVENT_REQUEST,
	EVENT_EXPORT,
};

struct start_event {
	u64 kind;
	u64 monotonic_ns;
	s64 unix_ns;
};

/* All since the programs were loaded. */
struct counters {
	struct loss_total losses[LOSS_IDS];
	struct open_latency open_latency;
	u64 calls[MAX_COUNTED]; /* in the order of --count */
};

struct tick_event {
	u64 kind;
	u64 end_ns;
	struct counters counters;
};

struct text_event {
	u64 kind;
	u64 id;
	u8 text[MAX_TEXT_BYTES];
	u8 workqueue[WORKQUEUE_NAME_BYTES];
};

struct kernel_stack_event {
	u64 kind;
	u64 id;
	u32 count;
	u32 truncated;
	u64 frames[MAX_FRAMES + 1]; /* innermost first */
};

struct user_frame {
	u64 binary; /* 0 where the frame pointers led astray */
	u64 offset;
};

struct user_stack_event {
	u64 kind;
	u64 id;
	u32 count;
	u32 truncated;
	struct user_frame frames[MAX_FRAMES + 1];
};

enum code_source { CODE_IN_FILE, CODE_GENERATED, CODE_IN_VDSO };
enum path_end { PATH_CUT, PATH_AT_ROOT, PATH_DISCONNECTED };

struct path_event {
	u64 kind;
	u64 id;
	u64 inode; /* 0 where stat() would give another number */
	u64 size;
	u64 mapping_start;
	u64 mapping_end;
	u32 pid;
	u32 parent_pid;
	u32 device;
	u32 fs_magic;
	u32 names_in_mount;
	u16 end;
	u16 code_source;
	u8 source[MAX_NAME_BYTES];		   /* what was mounted */
	u8 names[MAX_PATH_BYTES + MAX_NAME_BYTES]; /* innermost first, each ending in NUL */
};

struct wait_event {
	u64 kind;
	struct wait wait;
};

struct call_event {
	u64 kind;
	struct call call;
};

enum submission_flag {
	SUBMITTED_BY_SELECTED = 1,
	SUBMITTED_BY_KERNEL = 2,
	SUBMITTED_IN_WALK = 4,
	SUBMITTED_FOR_NEW_NAME = 8, /* The file is a name that the walk has yet to enter... */
	SUBMITTED_TO_DIRECTORY =
		16, /* ...and with this, the RPC has the handle of its directory. */
};

/* Who sent an RPC, and for what. */
struct submission {
	u64 call_start_ns;
	u64 call_site;
	u64 file;
	struct task_ident task;
	u32 tid; /* in the initial namespace */
	u32 open_flags;
	u32 asked_bytes;
	u32 read_ahead_bytes;
	u16 call;
	u8 flags;
	u8 flushes;
	u32 rpc_serial;
};

struct rpc_event {
	u64 kind;
	struct submission submission;
	u64 op; /* a text id */
	u64 user_stack;
	u64 start_ns;
	u64 end_ns;
	u32 sent_bytes;
	u32 received_bytes;
	s32 status;
	u32 is_slow; /* Only such a one has the rest. */
	u64 server;  /* a text id */
	u64 sent_ns;
	u64 round_trip_ns;
	u32 xid;
	u32 transmissions;
};

enum request_ending { REQUEST_ANSWERED, REQUEST_DEFERRED, REQUEST_UNFINISHED };

/* That of a quick request is cut before `is_single`. */
struct request_event {
	u64 kind;
	u64 taken_ns;
	u64 ended_ns;
	u8 peer[24]; /* a sockaddr_in, or the start of a sockaddr_in6 */
	u32 xid;
	u8 is_single;
	u8 ending;
	u16 op;
	struct serving serving;
	u64 arrived_ns;
	u32 tid;
	u32 padding;
};

/* Another task's memory is left to user space, which then gets only the addresses. */
struct mount_arguments_event {
	u64 kind;
	u64 id;
	u64 source_address;
	u64 target_address;
	u64 switches;
	u32 tid;
	u32 is_read;
	u8 source[MAX_NAME_BYTES];
	u8 target[MAX_PATH_BYTES];
};

/* A synchronous RPC learns its status only after the wait for it has been reported. */
struct rpc_status_event {
	u64 kind;
	u64 wait_start_ns;
	u32 tid;
	s32 status;
};

struct manager_event {
	u64 kind;
	u64 at_ns;
	u64 reasons; /* bits in the order of manager_reason_masks */
	struct task_ident task;
};

enum change {
	CHANGE_DELEGATION_GRANTED,
	CHANGE_DELEGATION_RECALLED,
	CHANGE_DELEGATION_RETURNED,
	CHANGE_LEASE_RENEWAL,
	CHANGE_RECOVERY,
};

struct change_event {
	u64 kind;
	u64 at_ns;
	u64 server; /* a text id */
	u32 change;
	s32 value;
	u8 name[64];
};

struct connection_error_event {
	u64 kind;
	u64 at_ns;
	s32 status;
	u8 port[12]; /* both as text */
	u8 address[64];
};

/* A space is one process's executable mappings, for as long as they stay the same. */
struct mapping_event {
	u64 kind;
	u64 space;
	u64 start;
	u64 end;
	u64 offset;
	u64 binary;
};

struct user_registers {
	u64 ip;
	u64 sp;
	u64 lr; /* on arm64 */
	u64 fp;
};

enum snapshot_form {
	SNAPSHOT_PROMISED,
	SNAPSHOT_OF_SLEEPER, /* user space reads the memory */
	SNAPSHOT_OF_CALL,    /* the memory follows the event */
	SNAPSHOT_OF_SAMPLE,  /* the same, and `ip` is no return address */
};

/* What user space needs to unwind a user stack. Its id stands for the result. */
struct snapshot_event {
	u64 kind;
	u64 id;
	u64 fallback; /* the stack by frame pointers */
	u64 space;
	struct user_registers registers;
	u64 base; /* the address of the memory */
	u64 switches;
	u32 tid;
	u32 form;
};

struct stack_memo_key {
	u64 space;
	u64 ip;
	u64 sp;
	u64 lr;
	u64 way;
};

/* Where an unwound stack had its return addresses. */
struct stack_memo {
	u64 id;
	u64 count;
	u64 addresses[MEMO_SLOTS];
	u64 values[MEMO_SLOTS];
};
