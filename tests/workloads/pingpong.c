/*
 * pingpong ROUNDS PAIRS [SIGNAL_US]: threads ping-N and pong-N pass a byte through two pipes.
 * With SIGNAL_US, a signal arrives that often and cuts sleeps short.
 * Prints the nanoseconds that all took, and how long the threads slept.
 */
#include "measure.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>

struct player {
	pthread_t thread;
	int number, in, out;
};

static int rounds;
static pthread_barrier_t go;
static _Atomic long long slept_ns;

static void send_ball(int fd)
{
	if (write(fd, "o", 1) != 1)
		err(1, "write");
}

static void *play(void *argument)
{
	struct player *player = argument;
	int serves = player->number % 2 == 0, schedstat = open_schedstat();
	char name[16], ball;

	snprintf(name, sizeof(name), "%s-%hu", serves ? "ping" : "pong",
		 (unsigned short)(player->number / 2));
	prctl(PR_SET_NAME, name);
	pthread_barrier_wait(&go);
	long long before_ns = asleep_ns(schedstat);

	for (int round = 0; round < rounds; round++) {
		if (serves)
			send_ball(player->out);
		while (read(player->in, &ball, 1) != 1)
			if (errno != EINTR)
				err(1, "read");
		if (!serves)
			send_ball(player->out);
	}
	slept_ns += asleep_ns(schedstat) - before_ns;
	return NULL;
}

static void ignore(int signal)
{
	(void)signal;
}

static void signal_other_threads(int interval_us)
{
	sigset_t alarm;

	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	pthread_sigmask(SIG_BLOCK, &alarm, NULL);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ignore }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, interval_us }, { 0, interval_us } }, NULL);
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: pingpong ROUNDS PAIRS [SIGNAL_US]");
	int count = 2 * atoi(argv[2]);
	struct player players[count];

	rounds = atoi(argv[1]);
	pthread_barrier_init(&go, NULL, count + 1);
	for (int i = 0; i < count; i++) {
		int ends[2];

		if (pipe(ends))
			err(1, "pipe");
		players[i].number = i;
		players[i].in = ends[0];
		players[i ^ 1].out = ends[1];
	}
	for (int i = 0; i < count; i++)
		if (pthread_create(&players[i].thread, NULL, play, &players[i]))
			errx(1, "too many threads");
	wait_for_go();
	if (argc > 3)
		signal_other_threads(atoi(argv[3]));
	long long start_ns = clock_ns(CLOCK_MONOTONIC);

	pthread_barrier_wait(&go);
	for (int i = 0; i < count; i++)
		pthread_join(players[i].thread, NULL);
	printf("%lld %lld\n", clock_ns(CLOCK_MONOTONIC) - start_ns, slept_ns);
	return 0;
}
