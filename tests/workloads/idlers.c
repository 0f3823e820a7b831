/* idlers THREADS PATH: each thread opens PATH once and then sleeps. It is ready when all have. */
#include "measure.h"

#include <pthread.h>
#include <semaphore.h>

static sem_t opened;

static void *open_and_sleep(void *path)
{
	int fd = open(path, O_RDONLY);

	if (fd < 0)
		err(1, "%s", (char *)path);
	close(fd);
	sem_post(&opened);
	for (;;)
		pause();
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: idlers THREADS PATH");
	pthread_attr_t small;
	pthread_t thread;

	sem_init(&opened, 0, 0);
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 65536);
	for (int i = atoi(argv[1]); i > 0; i--) {
		if (pthread_create(&thread, &small, open_and_sleep, argv[2]))
			errx(1, "too many threads");
		sem_wait(&opened);
	}
	wait_for_go();
	return 0;
}
