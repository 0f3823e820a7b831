/* Ties each RPC to the call that sent it, for that call's result and for the profile. */
#pragma once

#include "calls.h"

/* NFS keeps a file's handle less than this far before its inode. */
#define HANDLE_TO_INODE_BYTES 1024
#define HANDLE_ARGUMENT_WORDS 4

/* By rpc_task. An entry is overwritten when its memory is next used, since an RPC may end twice. */
MAP(submissions, LRU_HASH, 1, u64, struct submission);

/* Tells apart the RPCs that use one address in turn. tk_start cannot, as a restart resets it. */
static __always_inline u32 serial_of(u64 rpc)
{
	return mix((u64)RPC_READ(rpc_task, rpc, tk_client), RPC_READ(rpc_task, rpc, tk_pid));
}

static __always_inline struct rpc_xprt *transport_of(u64 rpc)
{
	return RPC_READ(rpc_task, rpc, tk_xprt) ?:
		       RPC_READ(rpc_clnt, RPC_READ(rpc_task, rpc, tk_client), cl_xprt);
}

static __always_inline u64 server_id(u64 rpc)
{
	return text_id((u64)RPC_READ(rpc_xprt, transport_of(rpc), servername));
}

/* Procedures are constants of their module, so the address is enough to know one by. */
static __always_inline u64 op_id(u64 rpc)
{
	u64 procedure = (u64)RPC_READ(rpc_message, rpc + rpc_layout.rpc_task.tk_msg, rpc_proc);
	u64 question = mix(EVENT_RPC, procedure);

	return recall(question) ?:
		       remember(question, text_id((u64)RPC_READ(rpc_procinfo, procedure, p_name)));
}

/* Arguments are a handle or start with one, in NFSv4 after the session's part. */
static __always_inline bool has_handle_of(u64 rpc, u64 inode)
{
	u64 at = (u64)RPC_READ(rpc_message, rpc + rpc_layout.rpc_task.tk_msg, rpc_argp);
	u64 words[HANDLE_ARGUMENT_WORDS] = {}, found = inode - at < HANDLE_TO_INODE_BYTES;

	bpf_probe_read_kernel(words, sizeof(words), (void *)at);
	for (int i = 0; i < HANDLE_ARGUMENT_WORDS; i++)
		found |= is_zero((inode - words[i]) / HANDLE_TO_INODE_BYTES);
	return found;
}

static __always_inline void describe_subject(u64 *ctx, struct scratch *scratch,
					     struct submission *submission)
{
	enum place place = find_running_file(ctx, SLOT_RPC, scratch);
	struct inode *inode = inode_of(scratch->aim.dentry);

	if (scratch->aim.pending_name)
		submission->flags |= SUBMITTED_FOR_NEW_NAME;
	if ((BPF_CORE_READ(inode, i_mode) & S_IFMT) == S_IFDIR && has_handle_of(ctx[0], (u64)inode))
		submission->flags |= SUBMITTED_TO_DIRECTORY;
	if (scratch->syscall.traits & TRAIT_DESCRIPTOR) {
		struct file *file = (void *)file_of_call(scratch);

		submission->open_flags = BPF_CORE_READ(file, f_flags);
		submission->read_ahead_bytes =
			BPF_CORE_READ(file, f_ra.ra_pages) * config.page_size;
		submission->asked_bytes = scratch->syscall.arguments[2];
	}
	submission->file = id_of_place(SLOT_RPC, scratch, place);
}

/* Runs in the thread that submits the RPC, whoever completes it. */
SEC("raw_tp")
int on_rpc_begin(u64 *ctx)
{
	struct scratch *scratch = scratch_in(SLOT_RPC);
	u64 rpc = ctx[0];

	if (!scratch || !rpcs_are_readable() || window_state != WINDOW_OPEN)
		return 0;
	struct submission *submission = &scratch->submission;
	struct task_struct *task = running_task();
	bool is_kernel = READ_FIELD(config.typed_helpers, task, flags) & PF_KTHREAD;
	struct thread *thread = is_kernel ? NULL : current_thread_if_selected();

	*submission = (struct submission){ .flags = is_kernel ? SUBMITTED_BY_KERNEL : 0 };
	if (thread && enter_call(SLOT_RPC, scratch, thread, false)) {
		submission->flags =
			SUBMITTED_BY_SELECTED |
			(READ_FIELD(config.typed_helpers, task, nameidata) ? SUBMITTED_IN_WALK : 0);
		submission->call_start_ns = thread->call.start_ns;
		submission->call_site = thread->call_site;
		submission->task = thread->call.task;
		submission->tid = scratch->subject.tid;
		submission->call = thread->call.id;
		submission->flushes = thread->flushes;
		if (config.reports_rpcs)
			describe_subject(ctx, scratch, submission);
		thread->call.file = submission->file ?: thread->call.file;
	}
	if (submission->flags)
		submission->rpc_serial = serial_of(rpc);
	struct submission *earlier = bpf_map_lookup_elem(&submissions, &rpc);

	if (earlier)
		*earlier = *submission;
	else
		bpf_map_update_elem(&submissions, &rpc, submission, BPF_ANY);
	return 0;
}

static __always_inline void report_rpc(u64 rpc, s32 status, struct submission *submission,
				       u64 user_stack)
{
	u64 start_ns = RPC_READ(rpc_task, rpc, tk_start), end_ns = bpf_ktime_get_ns();
	bool is_slow = end_ns - start_ns >= config.slow_ns;
	struct rpc_rqst *request =
		config.reports_rpcs || is_slow ? RPC_READ(rpc_task, rpc, tk_rqstp) : NULL;

	if (!request)
		return;
	u64 op = op_id(rpc), server = is_slow ? server_id(rpc) : 0;
	struct rpc_event *event = has_spare_room() ? reserve(EVENT_RPC, sizeof(*event)) : NULL;

	if (!event) {
		count_loss(LOSS_RPCS_UNCOUNTED, 0);
		return;
	}
	event->submission = *submission;
	event->op = op;
	event->user_stack = user_stack;
	event->start_ns = start_ns;
	event->end_ns = end_ns;
	event->sent_bytes = RPC_READ(rpc_rqst, request, rq_xmit_bytes_sent);
	event->received_bytes = RPC_READ(rpc_rqst, request, rq_reply_bytes_recvd);
	event->status = status;
	event->is_slow = is_slow;
	event->server = server;
	if (is_slow) {
		event->sent_ns = RPC_READ(rpc_rqst, request, rq_xtime);
		event->round_trip_ns = RPC_READ(rpc_rqst, request, rq_rtt);
		event->xid = __builtin_bswap32(RPC_READ(rpc_rqst, request, rq_xid));
		event->transmissions = RPC_READ(rpc_rqst, request, rq_ntrans);
	}
	submit(event);
}

/* Returns whether its submission was seen. As in mountstats, one without a request is no RPC. */
__noinline int end_submission(u64 rpc, s32 status)
{
	if (!config.times_calls || window_state != WINDOW_OPEN)
		return false;
	struct submission *submission = bpf_map_lookup_elem(&submissions, &rpc);

	/* If the kernel skipped on_rpc_begin, the entry is that of an earlier RPC. */
	if (!submission || (submission->flags && submission->rpc_serial != serial_of(rpc))) {
		if (config.reports_rpcs && RPC_READ(rpc_task, rpc, tk_rqstp) &&
		    (u64)RPC_READ(rpc_task, rpc, tk_start) >= window_start_ns)
			count_loss(LOSS_RPCS_UNCOUNTED, 0);
		return false;
	}
	struct thread *thread =
		submission->flags & SUBMITTED_BY_SELECTED ? find_thread(submission->tid) : NULL;
	u64 user_stack = STACK_NONE;

	if (thread && thread->call.start_ns == submission->call_start_ns)
		note_result(&thread->call, status, submission->flags & SUBMITTED_IN_WALK);
	if (thread && thread->call_site == submission->call_site)
		user_stack = thread->call_user_stack;
	if (submission->flags)
		report_rpc(rpc, status, submission, user_stack);
	return true;
}
