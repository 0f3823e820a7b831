/* A thread's own account of its time, which owes nothing to the tracer. */
#pragma once

#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

static inline long long clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static inline int open_schedstat(void)
{
	int fd = open("/proc/thread-self/schedstat", O_RDONLY);

	if (fd < 0)
		err(1, "schedstat");
	return fd;
}

static inline long long runqueue_ns(int schedstat)
{
	char text[128] = "";
	long long waited_ns;

	if (pread(schedstat, text, sizeof(text) - 1, 0) < 0 ||
	    sscanf(text, "%*s %lld", &waited_ns) != 1)
		err(1, "schedstat");
	return waited_ns;
}

/* Advances only while the thread is not on a CPU. */
static inline long long off_cpu_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC) - clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

/* Advances only while the thread is neither on a CPU nor waiting for one. */
static inline long long asleep_ns(int schedstat)
{
	long long before, idle_ns;

	do {
		before = runqueue_ns(schedstat);
		idle_ns = off_cpu_ns();
	} while (runqueue_ns(schedstat) != before);
	return idle_ns - before;
}

/* Says that it is ready, and goes on at the first byte or the end of standard input. */
static inline void wait_for_go(void)
{
	char go;

	puts("ready");
	fflush(stdout);
	if (read(0, &go, 1) < 0)
		err(1, "standard input");
}
