/* deep ROUNDS PATH: opens PATH from a few calls down. It is built without frame pointers. */
#include "measure.h"

static volatile int work_after_calls; /* so that none becomes a jump */

__attribute__((noinline)) int load_page(const char *path)
{
	int fd = open(path, O_RDONLY); /* the open */

	if (fd < 0)
		err(1, "%s", path);
	return fd;
}

static inline __attribute__((always_inline)) void render(const char *path)
{
	close(load_page(path)); /* the inlined call */
	work_after_calls++;
}

__attribute__((noinline)) void handle_get(const char *path)
{
	render(path);
	work_after_calls++;
}

/* As deep as handle_get, so that only a return address tells their stacks apart. */
__attribute__((noinline)) void handle_post(const char *path)
{
	render(path);
	work_after_calls += 2;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: deep ROUNDS PATH");
	wait_for_go();
	long long start_ns = clock_ns(CLOCK_MONOTONIC);

	for (int round = 0, rounds = atoi(argv[1]); round < rounds; round++)
		(round % 4 == 3 ? handle_post : handle_get)(argv[2]);
	printf("%lld 0\n", clock_ns(CLOCK_MONOTONIC) - start_ns);
	return 0;
}
