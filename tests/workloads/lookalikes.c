/*
 * lookalikes ROUNDS: sleeps briefly in seven system calls, in a seeded order. All go through
 * syscall() from frames of one size, so their user stacks differ in two return addresses alone.
 */
#include "measure.h"

#include <linux/futex.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/syscall.h>

static struct timespec pause_for;
static struct epoll_event ready;
static sigset_t no_signals;
static int epoll, word;
static volatile long result;

#define SLEEPER(call, ...)                                                                         \
	static __attribute__((noinline)) void by_##call(void)                                      \
	{                                                                                          \
		result = syscall(SYS_##call, __VA_ARGS__);                                         \
	}

SLEEPER(nanosleep, &pause_for, 0L, 0L, 0L, 0L, 0L)
SLEEPER(clock_nanosleep, CLOCK_MONOTONIC, 0L, &pause_for, 0L, 0L, 0L)
SLEEPER(ppoll, 0L, 0L, &pause_for, 0L, 0L, 0L)
SLEEPER(pselect6, 0L, 0L, 0L, 0L, &pause_for, 0L)
SLEEPER(epoll_pwait, epoll, &ready, 1L, 2L, 0L, 0L)
SLEEPER(futex, &word, FUTEX_WAIT, 0L, &pause_for, 0L, 0L)
SLEEPER(rt_sigtimedwait, &no_signals, 0L, &pause_for, 8L, 0L, 0L)

int main(int argc, char **argv)
{
	void (*const sleepers[])(void) = { by_nanosleep,      by_clock_nanosleep, by_ppoll,
					   by_pselect6,	      by_epoll_pwait,	  by_futex,
					   by_rt_sigtimedwait };

	if (argc != 2)
		errx(2, "usage: lookalikes ROUNDS");
	epoll = epoll_create1(0);
	srand(7);
	wait_for_go();
	/* Three at a time, which is few enough for every cache to keep them all. */
	for (int round = 0; round < atoi(argv[1]); round++) {
		pause_for = (struct timespec){ .tv_nsec = 2000000 };
		sleepers[(round / 200 + rand() % 3) % 7]();
	}
	puts("0 0");
	return 0;
}
