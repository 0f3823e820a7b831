/*
 * spinner ROUNDS [busy]: each round scans a list for 30 ms of CPU time, and unless busy sleeps 70.
 * Prints the nanoseconds that all took, and the number of scans.
 */
#include "measure.h"

#define PACKETS 100000

static struct packet {
	struct packet *next;
	long sequence;
} packets[PACKETS];

__attribute__((noipa)) struct packet *scan_queue(struct packet *at, long wanted)
{
	/* clang-format off */
	while (at && at->sequence != wanted) at = at->next; /* the scan */
	/* clang-format on */
	return at;
}

int main(int argc, char **argv)
{
	long long scans = 0;

	if (argc < 2)
		errx(2, "usage: spinner ROUNDS [busy]");
	for (long i = 0; i < PACKETS - 1; i++)
		packets[i] = (struct packet){ &packets[i + 1], i };
	wait_for_go();
	long long start_ns = clock_ns(CLOCK_MONOTONIC);

	for (int round = atoi(argv[1]); round > 0; round--) {
		long long until_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + 30000000;

		for (; clock_ns(CLOCK_THREAD_CPUTIME_ID) < until_ns; scans++)
			scan_queue(packets, -1);
		if (argc == 2)
			usleep(70000);
	}
	printf("%lld %lld\n", clock_ns(CLOCK_MONOTONIC) - start_ns, scans);
	return 0;
}
