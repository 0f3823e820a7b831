/*
 * sleeps ROUNDS: two threads pass a word back and forth, by 64 kinds of sleep in turn. Each kind is
 * a channel and a way to wait on it.
 * Prints the nanoseconds that all took, and how many kinds there were.
 */
#include "measure.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#define KINDS 64

enum channel { PIPE, EVENT, UNIX_STREAM, UNIX_DATAGRAM, UNIX_PACKET, UDP, TCP, CHANNELS };
/* The first six have a twin that sends, and the second three of those need a socket. */
enum way {
	PLAIN,
	VECTOR,
	AT_OFFSET,
	SOCKET,
	MESSAGE,
	MESSAGES,
	POLL,
	PPOLL,
	SELECT,
	PSELECT,
	EPOLL,
	EPOLL_MASKED
};

static struct {
	int in, out, epoll;
} ends[2][CHANNELS];
static struct kind {
	enum channel channel;
	enum way receive, send;
} kinds[KINDS];
static int rounds;

static int check(long result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

static void connect_on_loopback(int type, int pair[2])
{
	struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) }, {} };
	socklen_t length = sizeof(address);
	int yes = 1;

	pair[0] = socket(AF_INET, type, 0);
	pair[1] = socket(AF_INET, type, 0);
	check(bind(pair[0], &address, length), "bind");
	check(getsockname(pair[0], &address, &length), "getsockname");
	if (type == SOCK_STREAM)
		check(listen(pair[0], 1), "listen");
	check(connect(pair[1], &address, length), "connect");
	if (type != SOCK_STREAM)
		return;
	pair[0] = check(accept(pair[0], NULL, NULL), "accept");
	check(setsockopt(pair[1], IPPROTO_TCP, TCP_NODELAY, &yes, sizeof(yes)), "setsockopt");
}

static void open_channel(int side, enum channel channel)
{
	const int types[] = {
		[UNIX_STREAM] = SOCK_STREAM, SOCK_DGRAM, SOCK_SEQPACKET, SOCK_DGRAM, SOCK_STREAM
	};
	struct epoll_event disarmed = { .events = EPOLLONESHOT };
	int pair[2], epoll = epoll_create1(0);

	if (channel == PIPE)
		check(pipe(pair), "pipe");
	else if (channel == EVENT)
		pair[0] = pair[1] = eventfd(0, 0);
	else if (channel < UDP)
		check(socketpair(AF_UNIX, types[channel], 0, pair), "socketpair");
	else
		connect_on_loopback(types[channel], pair);
	check(epoll_ctl(epoll, EPOLL_CTL_ADD, pair[0], &disarmed), "epoll_ctl");
	ends[side][channel].in = pair[0];
	ends[side][channel].out = pair[1];
	ends[side][channel].epoll = epoll;
}

static long transfer(int fd, enum way way, int sends)
{
	long word = 1;
	struct iovec vector = { &word, sizeof(word) };
	struct mmsghdr message = { .msg_hdr = { .msg_iov = &vector, .msg_iovlen = 1 } };

	switch (way) {
	case VECTOR:
		return (sends ? writev : readv)(fd, &vector, 1);
	case AT_OFFSET:
		return (sends ? pwritev2 : preadv2)(fd, &vector, 1, -1, 0);
	case SOCKET:
		return sends ? send(fd, &word, sizeof(word), 0) : recv(fd, &word, sizeof(word), 0);
	case MESSAGE:
		return sends ? sendmsg(fd, &message.msg_hdr, 0) : recvmsg(fd, &message.msg_hdr, 0);
	case MESSAGES:
		return sends ? sendmmsg(fd, &message, 1, 0) : recvmmsg(fd, &message, 1, 0, NULL);
	default:
		return sends ? write(fd, &word, sizeof(word)) : read(fd, &word, sizeof(word));
	}
}

static void send_to(int side, const struct kind *kind)
{
	check(transfer(ends[side][kind->channel].out, kind->send, 1), "send");
}

static void receive_at(int side, const struct kind *kind)
{
	int fd = ends[side][kind->channel].in, epoll = ends[side][kind->channel].epoll;
	struct pollfd polled = { .fd = fd, .events = POLLIN };
	struct epoll_event event = { .events = EPOLLIN | EPOLLONESHOT };
	fd_set selected;

	FD_ZERO(&selected);
	FD_SET(fd, &selected);
	if (kind->receive >= EPOLL)
		check(epoll_ctl(epoll, EPOLL_CTL_MOD, fd, &event), "epoll_ctl");
	switch (kind->receive) {
	case POLL:
		poll(&polled, 1, -1);
		break;
	case PPOLL:
		ppoll(&polled, 1, NULL, NULL);
		break;
	case SELECT:
#ifdef SYS_select /* libc's select() is pselect6. */
		syscall(SYS_select, fd + 1, &selected, NULL, NULL, NULL);
		break;
#endif
	case PSELECT:
		pselect(fd + 1, &selected, NULL, NULL, NULL, NULL);
		break;
	case EPOLL:
		epoll_wait(epoll, &event, 1, -1);
		break;
	case EPOLL_MASKED:
		epoll_pwait(epoll, &event, 1, -1, NULL);
		break;
	default:
		break;
	}
	check(transfer(fd, kind->receive, 0), "receive");
}

static void *answer(void *unused)
{
	for (int round = 0; round < rounds; round++) {
		receive_at(1, &kinds[round % KINDS]);
		send_to(0, &kinds[round % KINDS]);
	}
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t other;
	int count = 0;

	if (argc != 2)
		errx(2, "usage: sleeps ROUNDS");
	rounds = atoi(argv[1]);
	for (enum channel channel = 0; channel < CHANNELS; channel++) {
		open_channel(0, channel);
		open_channel(1, channel);
	}
	for (enum way way = 0; count < KINDS; way++)
		for (enum channel channel = 0; channel < CHANNELS && count < KINDS; channel++) {
			int is_socket = channel >= UNIX_STREAM;

			if (is_socket || way < SOCKET || way > MESSAGES)
				kinds[count++] = (struct kind){ channel, way,
								way % (is_socket ? POLL : SOCKET) };
		}
	if (pthread_create(&other, NULL, answer, NULL))
		errx(1, "too many threads");
	wait_for_go();
	long long start_ns = clock_ns(CLOCK_MONOTONIC);

	for (int round = 0; round < rounds; round++) {
		send_to(1, &kinds[round % KINDS]);
		receive_at(0, &kinds[round % KINDS]);
	}
	pthread_join(other, NULL);
	printf("%lld %d\n", clock_ns(CLOCK_MONOTONIC) - start_ns, count);
	return 0;
}
