/*
 * Answers that were costly to work out, by a hash of their question. Any may be forgotten. This is
 * a plain array, since a lookup in a hash map costs five times as much, and an update twenty.
 */
#pragma once

#include "state.h"

#define ANSWER_BITS 13

/* All answers are void once this rises. User space raises it too, when it forgets names. */
volatile u32 generation;
static u32 answers_in_generation;

/* `proof` also has the value in it, so one that another CPU has half written fits no question. */
struct answer {
	u64 proof;
	u64 value;
};

struct answers {
	struct answer newer, older;
};

MAP(answers, ARRAY, 1 << ANSWER_BITS, u32, struct answers);

static __always_inline struct answers *answers_to(u64 question)
{
	u32 index = index_of(question, ANSWER_BITS);

	return bpf_map_lookup_elem(&answers, &index);
}

static __always_inline u64 as_asked_now(u64 question)
{
	return question + ((u64)generation << 32);
}

/* 0 if it is not known. */
__noinline long recall(u64 question)
{
	volatile struct answers *found = answers_to(question);

	if (!found)
		return 0;
	u64 asked = as_asked_now(question), value = found->newer.value;

	if ((found->newer.proof ^ value) == asked)
		return value;
	value = found->older.value;
	return (found->older.proof ^ value) == asked ? value : 0;
}

/* Returns the value. */
__noinline long remember(u64 question, u64 value)
{
	struct answers *found = answers_to(question);

	if (!found || !value)
		return value;
	found->older = found->newer;
	found->newer = (struct answer){ as_asked_now(question) ^ value, value };
	if (++answers_in_generation >= config.answers_in_a_generation) {
		answers_in_generation = 0;
		generation++;
	}
	return value;
}
