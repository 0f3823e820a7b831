/* The RPC that a sleeper awaits, and the queues that it passes through meanwhile. */
#pragma once

#include "submissions.h"

/*
 * From an rpc_task to the thread that is asleep on it. The first RPC to fall in a slot has that to
 * itself, and only those that meet it there need the hash map, which is far dearer.
 */
#define RPC_SLOT_BITS 10
static struct rpc_slot {
	u32 users;
	u32 tid;
} rpc_slots[1 << RPC_SLOT_BITS];
MAP(awaited_rpcs, HASH, 1, u64, u32);

static __always_inline struct rpc_slot *slot_of_rpc(u64 rpc)
{
	return &rpc_slots[index_of(rpc, RPC_SLOT_BITS)];
}

/* A task in rpc_wait_bit_killable waits for a bit in its rpc_task. */
static __always_inline u64 awaited_rpc(struct scratch *scratch)
{
	u64 word = scratch->awaited.bit_word;

	return word && scratch->class & CLASS_RPC_WAIT && rpcs_are_readable() ?
		       word - rpc_layout.rpc_task.tk_runstate :
		       0;
}

#define STARTS_WITH(name, text) (*(u64 *)(name) == *(const u64 *)(text))

__noinline int stage_of_queue(u64 rpc, u64 queue_name)
{
	char name[8] __attribute__((aligned(8))) = {};

	if (!queue_name || !rpcs_are_readable())
		return STAGE_CLIENT;
	bpf_probe_read_kernel(name, sizeof(name), (void *)queue_name);
	if (name[6] == 0)
		name[7] = 0;
	if (STARTS_WITH(name, "ForeChannel") || STARTS_WITH(name, "NFSv4.0 transport") ||
	    STARTS_WITH(name, "xprt_backlog"))
		return STAGE_SLOTS;
	if (STARTS_WITH(name, "NFS client"))
		return STAGE_RECOVERY;
	if (STARTS_WITH(name, "Seqid_waitqueue"))
		return STAGE_SEQID;

	struct rpc_xprt *transport = transport_of(rpc);
	bool connected = RPC_READ(rpc_xprt, transport, state) & XPRT_CONNECTED;

	/* A transport that is connecting uses these queues too. */
	if (STARTS_WITH(name, "xprt_pending"))
		return connected ? STAGE_SERVER : STAGE_CONNECT;
	if (STARTS_WITH(name, "xprt_sending"))
		return connected ? STAGE_SEND : STAGE_CONNECT;
	if (STARTS_WITH(name, "delayq\0"))
		return connected ? STAGE_DELAY : STAGE_CONNECT;
	return STARTS_WITH(name, "xprt_binding") ? STAGE_CONNECT : STAGE_OTHER_QUEUE;
}

/* Books the time since the last change to the stage that the RPC was in. */
static __always_inline void book_stage(struct thread *thread, u64 now_ns)
{
	u64 stage = at_most(thread->rpc_stage, STAGES - 1);
	u64 spent_ns = ns_in_window(thread->rpc_stage_since_ns, now_ns);

	thread->wait.rpc.stage_ns[stage] += spent_ns;
	thread->rpc_stage_since_ns = now_ns;
	if (stage != STAGE_CLIENT && stage != STAGE_SERVER &&
	    spent_ns >= thread->rpc_longest_queue_ns) {
		thread->rpc_longest_queue_ns = spent_ns;
		thread->rpc_longest_queue_name = thread->rpc_queue_name;
	}
}

static __always_inline void enter_queue(struct thread *thread, struct rpc_wait_queue *queue)
{
	thread->rpc_queue_name = queue ? (u64)RPC_READ(rpc_wait_queue, queue, name) : 0;
	thread->rpc_stage =
		queue ? stage_of_queue(thread->rpc_task, thread->rpc_queue_name) : STAGE_CLIENT;
}

/* The request is freed before an asynchronous RPC wakes its waiter, so it is read on the way. */
static __always_inline void read_request(struct thread *thread)
{
	struct rpc_task *rpc = (void *)thread->rpc_task;
	struct rpc_rqst *request = RPC_READ(rpc_task, rpc, tk_rqstp);
	struct rpc_record *record = &thread->wait.rpc;

	if (!request)
		return;
	record->xid = __builtin_bswap32(RPC_READ(rpc_rqst, request, rq_xid));
	record->transmissions = RPC_READ(rpc_rqst, request, rq_ntrans);
	record->flags |= record->xid ? RPC_HAS_XID : 0;
	if (record->flags & RPC_HAS_REPLY || !RPC_READ(rpc_rqst, request, rq_reply_bytes_recvd))
		return;
	record->round_trip_ns = RPC_READ(rpc_rqst, request, rq_rtt);
	record->flags |= RPC_HAS_REPLY;
	if (thread->rpc_stage != STAGE_CLIENT)
		return;
	/* The reply came before the RPC got to the queue for replies, or before we followed it. */
	u64 sent_ns = RPC_READ(rpc_rqst, request, rq_xtime), since_ns = thread->rpc_stage_since_ns;
	u64 at_server_ns = ns_in_window(sent_ns > since_ns ? sent_ns : since_ns,
					sent_ns + record->round_trip_ns);

	record->stage_ns[STAGE_SERVER] += at_server_ns;
	thread->rpc_stage_since_ns += at_server_ns;
}

/* Follows the RPC for the length of the thread's new wait. */
__noinline int await_rpc(u32 tid, u64 address)
{
	struct thread *thread = find_thread(tid);
	struct rpc_task *rpc = (void *)address;

	if (!thread || !rpcs_are_readable())
		return 0;
	struct rpc_slot *slot = slot_of_rpc(address);

	thread->wait.key.rpc_op = op_id(address);
	thread->wait.key.rpc_server = server_id(address);
	thread->wait.rpc.started_ns = RPC_READ(rpc_task, rpc, tk_start);
	thread->rpc_task = address;
	thread->rpc_stage_since_ns = thread->wait.start_ns;
	thread->rpc_longest_queue_ns = thread->rpc_longest_queue_name = thread->last_rpc_status = 0;
	thread->rpc_stage = STAGE_CLIENT;
	thread->awaits_rpc = true;
	/* First, so that a move on another CPU is either read below or reported. */
	thread->owns_rpc_slot = enter_alone(&slot->users);
	if (thread->owns_rpc_slot)
		slot->tid = tid;
	else
		bpf_map_update_elem(&awaited_rpcs, &address, &tid, BPF_ANY);
	if (RPC_READ(rpc_task, rpc, tk_runstate) & RPC_TASK_QUEUED)
		enter_queue(thread, RPC_READ(rpc_task, rpc, tk_waitqueue));
	read_request(thread);
	return 0;
}

static __always_inline bool asks_to_back_off(s32 status)
{
	return status == -NFS4ERR_DELAY || status == -NFS4ERR_GRACE || status == -EJUKEBOX;
}

/* Brings the wait's account of its RPC up to its wakeup, and notes the stage that took longest. */
static __always_inline void settle_rpc(struct thread *thread)
{
	/* Kept in the map, where the verifier does not track it through each comparison. */
	volatile u8 *longest = &thread->wait.key.rpc_stage;
	const u64 *stage_ns = thread->wait.rpc.stage_ns;

	book_stage(thread, thread->wait.woke_ns);
	*longest = at_most(thread->rpc_stage, STAGES - 1);
	for (u32 stage = 0; stage < STAGES; stage++)
		if (stage_ns[stage] > stage_ns[at_most(*longest, STAGES - 1)])
			*longest = stage;
	thread->wait.rpc.queue = text_id(thread->rpc_longest_queue_name);
}

static __always_inline void stop_awaiting_rpc(struct thread *thread)
{
	u64 address = thread->rpc_task;

	if (!thread->awaits_rpc)
		return;
	thread->awaits_rpc = false;
	if (!thread->owns_rpc_slot)
		bpf_map_delete_elem(&awaited_rpcs, &address);
	leave(&slot_of_rpc(address)->users);
}

static __always_inline struct thread *thread_if_awaiting(u32 tid, u64 rpc)
{
	struct thread *thread = find_thread(tid);

	return thread && thread->rpc_task == rpc && thread->awaits_rpc ? thread : NULL;
}

static __always_inline struct thread *waiter_of(u64 rpc)
{
	struct rpc_slot *slot = slot_of_rpc(rpc);

	if (!slot->users || !rpcs_are_readable() || window_state != WINDOW_OPEN)
		return NULL;
	struct thread *thread = thread_if_awaiting(slot->tid, rpc);

	/* Its memory may be in use again, while its first waiter has yet to get a CPU. */
	if (!thread || (thread->phase != PHASE_ASLEEP && slot->users > 1)) {
		u32 *tid = bpf_map_lookup_elem(&awaited_rpcs, &rpc);

		thread = tid ? thread_if_awaiting(*tid, rpc) : NULL;
	}
	return thread && thread->phase == PHASE_ASLEEP ? thread : NULL;
}

static __always_inline int move_rpc(u64 rpc, struct rpc_wait_queue *queue)
{
	struct thread *thread = waiter_of(rpc);

	if (!thread)
		return 0;
	read_request(thread);
	book_stage(thread, bpf_ktime_get_ns());
	enter_queue(thread, queue);
	return 0;
}

SEC("raw_tp")
int on_rpc_sleep(u64 *ctx)
{
	return move_rpc(ctx[0], (void *)ctx[1]);
}

SEC("raw_tp")
int on_rpc_wakeup(u64 *ctx)
{
	return move_rpc(ctx[0], NULL);
}

static __always_inline void set_status(struct wait *wait, s32 status)
{
	wait->rpc.status = status;
	wait->rpc.flags |= RPC_HAS_STATUS;
}

/* A synchronous RPC ends in its caller, whose wait for the reply is over and filed. */
static __always_inline void amend_last_wait(struct thread *thread, s32 status)
{
	struct rpc_status_event event = {
		.kind = EVENT_RPC_STATUS,
		.wait_start_ns = thread->wait.start_ns,
		.tid = thread->wait.key.blocked.task.tid,
		.status = status,
	};

	set_status(&thread->wait, status);
	if (thread->wait.flags & WAIT_REPORTED)
		emit(&event, sizeof(event));
}

SEC("raw_tp")
int on_rpc_end(u64 *ctx)
{
	if (!rpcs_are_readable())
		return 0;
	u64 rpc = ctx[0];
	u32 tid = bpf_get_current_pid_tgid();
	struct thread *waiter = waiter_of(rpc);
	struct thread *thread = waiter ?: find_thread(tid);
	s32 status = RPC_READ(rpc_task, rpc, tk_status);
	bool was_submitted = end_submission(rpc, status);

	if (!thread || thread->rpc_task != rpc)
		return 0;
	thread->last_rpc_status = status;
	if (!was_submitted && thread->call.flags & CALL_BEGAN_EARLIER)
		note_result(&thread->call, status, walk_of(thread->task));
	if (waiter) {
		read_request(thread);
		set_status(&thread->wait, status);
		if (asks_to_back_off(status))
			thread->wait.key.backoff_status = status;
	} else if (thread->wait.rpc.started_ns == RPC_READ(rpc_task, rpc, tk_start)) {
		amend_last_wait(thread, status);
	}
	return 0;
}
