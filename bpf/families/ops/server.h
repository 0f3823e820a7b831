/* Calls that this host receives: nfsd's and lockd's, and on a client the server's callbacks. */
#pragma once

#include "server_files.h"

#define SEQUENCE_IS_CUT 0xff

/* What a server thread is working on. */
struct request {
	struct operation operation;
	u64 started_ns;
	u64 arguments;
	u64 results;
	u64 compound_bytes;
	u64 dentry; /* what the labels' file and place stand for */
	u64 export_root;
	u8 sequence[MAX_SEQUENCE];
	u32 compound_flags;
	u8 compound_rule;
	bool is_active;
	bool is_compound;
	bool has_no_results;
	/* Kept from call to call: a compound often repeats the last, and numbers cost two reads. */
	struct {
		u64 name;
		u64 number;
	} last_steps[4];
};

MAP(requests, LRU_HASH, 1, u32, struct request);

static const struct request no_request;

static __always_inline struct request *current_request(void)
{
	u32 tid = bpf_get_current_pid_tgid();
	struct request *request = bpf_map_lookup_elem(&requests, &tid);

	return request && request->is_active ? request : NULL;
}

static __always_inline struct request *new_request(void)
{
	u32 tid = bpf_get_current_pid_tgid();
	struct request *request = bpf_map_lookup_elem(&requests, &tid);

	if (request) {
		__builtin_memset(request, 0, offsetof(struct request, last_steps));
		return request;
	}
	bpf_map_update_elem(&requests, &tid, &no_request, BPF_NOEXIST);
	request = bpf_map_lookup_elem(&requests, &tid);
	if (!request)
		count_loss(LOSS_OPERATIONS_DROPPED, 0);
	return request;
}

static __always_inline bool is_compound(struct svc_rqst *call)
{
	return call->rq_vers == 4 && call->rq_prog == NFS_PROGRAM &&
	       call->rq_proc == NFSPROC4_COMPOUND;
}

/* A compound starts with its tag, and so far only the RPC's header has been decoded. */
static __always_inline u64 tag_of(struct svc_rqst *call)
{
	u64 start = bpf_core_field_exists(call->rq_accept_statp) ?
			    (u64)BPF_CORE_READ(call, rq_arg_stream.p) :
			    (u64)BPF_CORE_READ(call, rq_arg.head[0].iov_base);
	u32 length = __builtin_bswap32(read_word(start));

	return length ? joined_text_id(start + sizeof(length), length, 0, false) ?: FILE_OTHER : 0;
}

static __always_inline int begin_request(const bool typed, struct svc_rqst *call)
{
	if (!call || window_state != WINDOW_OPEN)
		return 0;
	enum family family =
		family_of(READ_FIELD(typed, call, rq_prog), READ_FIELD(typed, call, rq_vers));
	u32 procedure = READ_FIELD(typed, call, rq_proc);
	struct request *request = new_request();

	if (!request || family == FAMILIES || is_callback(family, procedure) == op_config.on_server)
		return 0;
	struct operation *operation = &request->operation;

	if (!read_peer(&operation->labels, &call->rq_addr))
		return 0;
	operation->labels.op = op_of(family, procedure);
	operation->xid = __builtin_bswap32(READ_FIELD(typed, call, rq_xid));
	operation->flags = HAS_XID;
	if (!op_config.on_server) {
		/* Replies to callbacks pass no tracepoint. */
		operation->labels.owner = NO_OWNER;
		operation->end_ns = bpf_ktime_get_ns();
		if (passes(operation, rule_of(operation->labels.op)))
			deliver(operation);
		return 0;
	}
	operation->labels.owner = READ_FIELD(typed, call, rq_cred.cr_uid.val);
	operation->end_ns = request->started_ns = READ_FIELD(typed, call, rq_stime);
	request->arguments = (u64)READ_FIELD(typed, call, rq_argp);
	request->results = (u64)READ_FIELD(typed, call, rq_resp);
	if (family == FAMILY_NLM && bpf_core_field_exists(call->rq_accept_statp))
		request->results = (u64)BPF_CORE_READ(call, rq_accept_statp);
	request->is_compound = family == FAMILY_V4 && procedure == NFSPROC4_COMPOUND;
	if (request->is_compound && op_config.kept.tag)
		operation->labels.tag = tag_of(call);
	request->is_active = true;
	return 0;
}

SEC("tp_btf/svc_process")
int on_request(u64 *ctx)
{
	return begin_request(true, (void *)ctx[0]);
}

SEC("raw_tp")
int on_request_untyped(u64 *ctx)
{
	return begin_request(false, (void *)ctx[0]);
}

static __always_inline void note_file(struct request *request, struct dentry *dentry,
				      struct svc_export *export)
{
	struct labels *labels = &request->operation.labels;

	request->dentry = (u64)dentry;
	if (op_config.kept.file)
		labels->file = dentry_id(dentry, 0);
	if (!op_config.kept.place)
		return;
	struct dentry *root = dentry ? root_of(export) : NULL;

	if ((u64)root != request->export_root)
		labels->place = dentry_id(root, 0);
	request->export_root = (u64)root;
}

static __noinline int note_handle(struct request *request, u64 handle)
{
	if (!op_config.kept.file && !op_config.kept.place)
		return 0;
	struct dentry *dentry = dentry_in(handle);

	if ((u64)dentry != request->dentry)
		note_file(request, dentry, op_config.kept.place ? export_in(handle) : NULL);
	return 0;
}

/* Before NFSv4, an operation's file is the first that it names. It is released before the reply. */
static __always_inline bool wants_first_file(struct request *request)
{
	return !request->dentry && rule_of(request->operation.labels.op) & OP_WANTED;
}

SEC("tp_btf/nfsd_fh_verify")
int on_handle(u64 *ctx)
{
	struct svc_rqst *call = (void *)ctx[0];
	u64 handle = ctx[1];
	struct request *request = call && !is_compound(call) && handle ? current_request() : NULL;

	if (request && wants_first_file(request))
		note_handle(request, handle);
	return 0;
}

/* On nfsd_permission, which each handle is checked by, for kernels that can't load the above. */
SEC("kprobe")
int on_permission(struct pt_regs *registers)
{
	struct request *request = current_request();
	u64 export = SECOND_ARGUMENT(registers), dentry = THIRD_ARGUMENT(registers);

	if (!request)
		return 0;
	if (!knows_server_types())
		learn_offsets(request->is_compound ? request->results : 0, dentry, export);
	if (!request->is_compound && wants_first_file(request))
		note_file(request, (void *)dentry, (void *)export);
	return 0;
}

SEC("raw_tp")
int on_data(u64 *ctx)
{
	struct request *request = current_request();

	if (request)
		request->operation.bytes += (u32)ctx[3];
	return 0;
}

/* The call could not be decoded, or is answered from the cache of replies. */
SEC("raw_tp")
int on_not_run(u64 *ctx)
{
	struct request *request = current_request();

	if (request)
		request->has_no_results = true;
	return 0;
}

SEC("raw_tp")
int on_delegation_given(u64 *ctx)
{
	struct request *request = current_request();

	if (request)
		request->operation.flags |= GRANTED_DELEGATION;
	return 0;
}

/* The tracepoint gives only a name, and for operations that nfsd does not support, none. */
static __always_inline u32 number_of_step(struct request *request, u32 index, u64 name)
{
	typeof(&request->last_steps[0]) last = &request->last_steps[index % 4];

	if (name && last->name == name)
		return last->number;
	last->name = name;
	if (bpf_core_type_exists(struct nfsd4_op)) {
		struct nfsd4_compoundargs *arguments = (void *)request->arguments;
		void *steps = BPF_CORE_READ(arguments, ops);
		struct nfsd4_op *step = steps + (u64)(index - 1) * bpf_core_type_size(*step);

		last->number = BPF_CORE_READ(step, opnum);
	} else {
		last->number = (u32)op_named(name, FAMILY_SIZE - 1) % FAMILY_SIZE;
	}
	return last->number;
}

SEC("raw_tp")
int on_compound_step(u64 *ctx)
{
	u32 length = ctx[0], index = ctx[1];
	struct request *request = current_request();

	if (!request)
		return 0;
	struct operation *operation = &request->operation;

	/* The kernel skipped the probes between two calls, so this step is not the known one's. */
	if (index <= operation->index) {
		request->is_active = false;
		return 0;
	}
	u32 number = number_of_step(request, index, ctx[3]);
	u64 now_ns = bpf_ktime_get_ns();

	/* The protocol leaves 2 unused. */
	operation->labels.op = op_of(FAMILY_V4, number == OP_ILLEGAL ? 2 : number);
	operation->latency_ns = now_ns - operation->end_ns;
	operation->end_ns = now_ns;
	operation->index = index;
	operation->status = __builtin_bswap32(ctx[2]);
	operation->flags |= HAS_STATUS | HAS_LATENCY;
	if (number == OP_SEQUENCE && length == 1)
		operation->flags |= RENEWED_LEASE;
	u8 rule = rule_of(operation->labels.op);
	bool is_shown = op_config.operations && passes(operation, rule);

	if ((is_shown || op_config.compounds) && number != OP_SEQUENCE)
		note_handle(request, current_handle(request->results));
	if (is_shown)
		deliver(operation);
	if (op_config.compounds) {
		request->sequence[at_most(index - 1, MAX_SEQUENCE - 1)] =
			index > MAX_SEQUENCE ? SEQUENCE_IS_CUT : operation->labels.op % FAMILY_SIZE;
		request->compound_rule |= rule;
		request->compound_bytes += operation->bytes;
		request->compound_flags |= operation->flags;
	}
	operation->bytes = 0;
	operation->flags &= ~GRANTED_DELEGATION;
	return 0;
}

/*
 * From the encoded reply, whose layout is the protocol's: RPC's own status, a cookie, and then the
 * lock's. lockd's structures for it have changed since Linux 7.0.
 */
static __always_inline void read_lock_reply(struct operation *operation, u64 reply)
{
	u32 cookie_bytes = __builtin_bswap32(read_word(reply + 4));

	if (!has_lock_status(operation) || (u32)read_word(reply) || cookie_bytes > NLM_COOKIE_BYTES)
		return;
	operation->status = __builtin_bswap32(read_word(reply + 8 + ((cookie_bytes + 3) & ~3)));
	operation->flags |= HAS_STATUS;
}

/* The status comes first in the results of every procedure but NULL. */
static __always_inline void read_status(struct request *request)
{
	struct operation *operation = &request->operation;

	if (operation->labels.op / FAMILY_SIZE == FAMILY_NLM) {
		if (bpf_core_field_exists(struct svc_rqst, rq_accept_statp))
			read_lock_reply(operation, request->results);
		else
			read_lock_status(operation, (void *)request->results);
		return;
	}
	if (operation->labels.op % FAMILY_SIZE)
		operation->status = __builtin_bswap32(read_word(request->results));
	operation->flags |= HAS_STATUS;
}

static __always_inline int end_request(u32 flags)
{
	struct request *request = current_request();

	if (!request)
		return 0;
	struct operation *operation = &request->operation;

	request->is_active = false;
	if (!(request->is_compound ? op_config.compounds : op_config.operations))
		return 0;
	if (request->is_compound) {
		operation->labels.op = op_of(FAMILY_V4, NFSPROC4_COMPOUND);
		__builtin_memcpy(operation->labels.who, request->sequence, MAX_SEQUENCE);
		operation->index = 0;
		operation->bytes = request->compound_bytes;
		operation->flags |= request->compound_flags;
	} else if (!request->has_no_results && !flags) {
		read_status(request);
	}
	operation->end_ns = bpf_ktime_get_ns();
	operation->latency_ns = operation->end_ns - request->started_ns;
	operation->flags |= flags | HAS_LATENCY;
	if (passes(operation, (rule_of(operation->labels.op) | request->compound_rule)))
		deliver(operation);
	return 0;
}

SEC("tp_btf/svc_stats_latency")
int on_reply(u64 *ctx)
{
	struct svc_rqst *call = (void *)ctx[0];

	return call && (op_config.compounds || !is_compound(call)) ? end_request(0) : 0;
}

SEC("raw_tp")
int on_reply_untyped(u64 *ctx)
{
	return end_request(0);
}

/* Also when the call is put aside until mountd answers. It then runs, and counts, again. */
SEC("raw_tp")
int on_drop(u64 *ctx)
{
	return end_request(WAS_DROPPED);
}
