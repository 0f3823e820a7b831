/*
 * opener ROUNDS PATH...: a thread for each path opens it ROUNDS times. The first is the main
 * thread. Prints the nanoseconds that all took, how long the threads slept in their opens, and how
 * long they were off the CPU in them.
 */
#include "measure.h"

#include <pthread.h>
#include <sys/syscall.h>

static int rounds;
static pthread_barrier_t all_ready, go;
static _Atomic long long slept_ns, away_ns;

__attribute__((noinline)) static int load_page(const char *path)
{
	/* Debian's open() uses the frame pointer for data, which would hide its callers. */
	int fd = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY);

	if (fd < 0)
		err(1, "%s", path);
	return fd;
}

__attribute__((noinline)) static void serve_requests(const char *path, int schedstat)
{
	long long before_ns = asleep_ns(schedstat), away_before_ns = off_cpu_ns();

	/* The last stays open until the exit, so that one round is one open and nothing else. */
	for (int round = 1, fd = load_page(path); round < rounds; round++) {
		close(fd);
		fd = load_page(path);
	}
	away_ns += off_cpu_ns() - away_before_ns;
	slept_ns += asleep_ns(schedstat) - before_ns;
}

static void *work(void *path)
{
	int schedstat = open_schedstat();

	pthread_barrier_wait(&all_ready);
	pthread_barrier_wait(&go);
	serve_requests(path, schedstat);
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: opener ROUNDS PATH...");
	pthread_t threads[argc];
	pthread_attr_t small;
	int schedstat = open_schedstat();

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
	serve_requests(argv[2], schedstat);
	for (int i = 3; i < argc; i++)
		pthread_join(threads[i], NULL);
	printf("%lld %lld %lld\n", clock_ns(CLOCK_MONOTONIC) - start_ns, slept_ns, away_ns);
	return 0;
}
