/* Reading, bounding and hashing 64-bit numbers. */
#pragma once

#include "kernel.h"

static __always_inline u64 read_word(u64 address)
{
	u64 word = 0;

	bpf_probe_read_kernel(&word, sizeof(word), (void *)address);
	return word;
}

/* Keeps the compiler from moving or dropping a bound that the verifier needs to see. */
static __always_inline u64 at_most(u64 value, const u64 limit)
{
	asm volatile("if %0 <= %1 goto +1; %0 = %1" : "+r"(value) : "i"(limit));
	return value;
}

/* Without a branch, which the verifier would follow both ways in each turn of a loop. */
static __always_inline u64 is_zero(u64 value)
{
	u64 below = value - 1;

	barrier_var(below);
	return (below & ~value) >> 63;
}

static __always_inline u64 mix(u64 hash, u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
	return hash ^ (hash >> 32);
}

/* Spreads addresses and hashes over a table of 2^bits. */
static __always_inline u32 index_of(u64 key, const u32 bits)
{
	return key * 0x9e3779b97f4a7c15ULL >> (64 - bits);
}

__noinline int log2_of(u64 value)
{
	int log = 0;

#pragma unroll
	for (int step = 32; step; step /= 2) {
		if (value >> step) {
			value >>= step;
			log += step;
		}
	}
	return log;
}
