/*
 * Holds programs that do nothing on the scheduler's three tracepoints, until it is killed.
 * With --rpcs, also on the four that every RPC passes.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct bpf_insn return_zero[] = {
	{ .code = BPF_ALU64 | BPF_MOV | BPF_K },
	{ .code = BPF_JMP | BPF_EXIT },
};

/* The tracer attaches to the kernel's tracepoints by type, and to those of modules by name. */
static void attach_by_type(const char *tracepoint)
{
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_TRACE_RAW_TP,
		    .attach_btf_id = libbpf_find_vmlinux_btf_id(tracepoint, BPF_TRACE_RAW_TP));
	int program =
		bpf_prog_load(BPF_PROG_TYPE_TRACING, "empty", "GPL", return_zero, 2, &options);

	if (program < 0 || bpf_raw_tracepoint_open(NULL, program) < 0)
		err(1, "%s", tracepoint);
}

static void attach_by_name(const char *tracepoint)
{
	int program =
		bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, "empty", "GPL", return_zero, 2, NULL);

	if (program < 0 || bpf_raw_tracepoint_open(tracepoint, program) < 0)
		err(1, "%s", tracepoint);
}

int main(int argc, char **argv)
{
	attach_by_type("sched_switch");
	attach_by_type("sched_waking");
	attach_by_type("sched_wakeup");
	if (argc > 1 && !strcmp(argv[1], "--rpcs")) {
		attach_by_name("rpc_task_begin");
		attach_by_name("rpc_task_sleep");
		attach_by_name("rpc_task_wakeup");
		attach_by_name("rpc_task_end");
	}
	fputs("Tracing nothing\n", stderr);
	return pause();
}
