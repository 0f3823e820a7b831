/*
 * opener ROUNDS PATH...: a thread for each path opens it ROUNDS times. The first is the main one.
 * Prints the nanoseconds that all took, and how long the threads were off the CPU in their opens.
 * That includes the run queue: Linux 6.12's schedstat books some whole sleeps as time there.
 */
#include "measure.h"

#include <pthread.h>
#include <sys/syscall.h>

static int rounds;
static pthread_barrier_t all_ready, go;
static _Atomic long long away_ns;

__attribute__((noinline)) static int load_page(const char *path)
{
	/* Debian's open() uses the frame pointer for data, which would hide its callers. */
	int fd = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY);

	if (fd < 0)
		err(1, "%s", path);
	return fd;
}

__attribute__((noinline)) static void serve_requests(const char *path)
{
	long long before_ns = off_cpu_ns();

	/* The last stays open until the exit, so that one round is one open and nothing else. */
	for (int round = 1, fd = load_page(path); round < rounds; round++) {
		close(fd);
		fd = load_page(path);
	}
	away_ns += off_cpu_ns() - before_ns;
}

static void *work(void *path)
{
	pthread_barrier_wait(&all_ready);
	pthread_barrier_wait(&go);
	serve_requests(path);
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: opener ROUNDS PATH...");
	pthread_t threads[argc];
	pthread_attr_t small;

	rounds = atoi(argv[1]);
	pthread_barrier_init(&all_ready, NULL, argc - 2);
	pthread_barrier_init(&go, NULL, argc - 2);
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 65536);
	for (int i = 3; i < argc; i++)
		if (pthread_create(&threads[i], &small, work, argv[i]))
			errx(1, "too many threads");
	pthread_barrier_wait(&all_ready);
	wait_for_go();
	long long start_ns = clock_ns(CLOCK_MONOTONIC);

	pthread_barrier_wait(&go);
	serve_requests(argv[2]);
	for (int i = 3; i < argc; i++)
		pthread_join(threads[i], NULL);
	printf("%lld %lld\n", clock_ns(CLOCK_MONOTONIC) - start_ns, away_ns);
	return 0;
}
