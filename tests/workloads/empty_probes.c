/* Holds programs that do nothing on the tracer's three tracepoints, until it is killed. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <stdio.h>
#include <unistd.h>

int main(void)
{
	const char *tracepoints[] = { "sched_switch", "sched_waking", "sched_wakeup" };
	const struct bpf_insn return_zero[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K },
		{ .code = BPF_JMP | BPF_EXIT },
	};

	for (int i = 0; i < 3; i++) {
		LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_TRACE_RAW_TP,
			    .attach_btf_id =
				    libbpf_find_vmlinux_btf_id(tracepoints[i], BPF_TRACE_RAW_TP));
		int program = bpf_prog_load(BPF_PROG_TYPE_TRACING, "empty", "GPL", return_zero, 2,
					    &options);

		if (program < 0 || bpf_raw_tracepoint_open(NULL, program) < 0)
			err(1, "%s", tracepoints[i]);
	}
	fputs("Tracing nothing\n", stderr);
	return pause();
}
