/*
 * storm ROUNDS HOT WARM COLD: stats the files 15, 5 and 1 times a round, as getattr-storm does.
 * On a `noac` mount each is one GETATTR. Prints the nanoseconds that all took, and 0.
 */
#include "measure.h"

#include <sys/stat.h>

int main(int argc, char **argv)
{
	const int shares[] = { 15, 5, 1 };
	int fds[3];
	struct stat status;

	if (argc != 5)
		errx(2, "usage: storm ROUNDS HOT WARM COLD");
	for (int file = 0; file < 3; file++)
		fds[file] = open(argv[2 + file], O_PATH);
	wait_for_go();
	long long start_ns = clock_ns(CLOCK_MONOTONIC);

	for (int round = atoi(argv[1]); round > 0; round--)
		for (int file = 0; file < 3; file++)
			for (int i = 0; i < shares[file]; i++)
				if (fstat(fds[file], &status))
					err(1, "%s", argv[2 + file]);
	printf("%lld 0\n", clock_ns(CLOCK_MONOTONIC) - start_ns);
	return 0;
}
