// jit: sleeps in a C++ method that is called from generated code, which it names in a perf map.
#undef _GNU_SOURCE
#include "measure.h"

#include <string.h>
#include <sys/mman.h>

namespace shop
{
template <typename Item> struct Cart {
	__attribute__((noipa)) static int wait()
	{
		return usleep(400000) + 1;
	}
};
} // namespace shop

int main()
{
#if defined(__x86_64__) // push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret
	const unsigned char code[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 };
#else // stp x29,x30,[sp,#-16]!; mov x29,sp; blr x0; ldp x29,x30,[sp],#16; ret
	const unsigned code[] = { 0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0 };
#endif
	char name[64], *page = (char *)mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
					    MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	memcpy(page, code, sizeof(code));
	__builtin___clear_cache(page, page + sizeof(code));
	snprintf(name, sizeof(name), "/tmp/perf-%d.map", getpid());
	FILE *map = fopen(name, "w");

	fprintf(map, "%lx %zx JS:*checkout cart.js:7\n", (unsigned long)page, sizeof(code));
	fclose(map);
	wait_for_go();
	((int (*)(int (*)()))page)(shop::Cart<int>::wait);
	usleep(1500000); // Its map is read while it lives.
	puts("0 0");
	return unlink(name);
}
