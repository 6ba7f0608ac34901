/* Holding each new cgroup's path against the watch patterns, before anything can run in it. */
#pragma once

#define MAX_PATTERNS 32
#define MATCH_STEPS 65536
#define WITHIN(index) ((index) & (CGROUP_PATH_SIZE - 1))

struct pattern {
	char text[CGROUP_PATH_SIZE]; /* a `*` stands for any part of one name */
};

/* The kernel makes one cgroup at a time, so one of these is enough. */
struct matching {
	struct watched cgroup;
	struct pattern pattern;
	u32 in_path, in_pattern;
	u32 star, resumed; /* after the last `*`, and where in the path its match ends */
	u32 fits;
};

DEFINE_MAP(patterns, ARRAY, u32, struct pattern, MAX_PATTERNS, 0);
DEFINE_MAP(matching, ARRAY, u32, struct matching, 1, 0);

FUNCTION long match_letter(u32 step, struct matching **held)
{
	struct matching *m = *held;
	char wanted = m->pattern.text[WITHIN(m->in_pattern)];
	char given = m->cgroup.path[WITHIN(m->in_path)];

	if (wanted == '*') {
		m->star = ++m->in_pattern;
		m->resumed = m->in_path;
		return 0;
	}
	if (wanted == given) {
		m->in_pattern++;
		m->in_path++;
		m->fits = !given;
		return !given;
	}
	given = m->cgroup.path[WITHIN(m->resumed)];
	if (!m->star || !given || given == '/')
		return 1;
	m->in_pattern = m->star;
	m->in_path = ++m->resumed;
	return 0;
}

FUNCTION long match_pattern(u32 index, struct matching **held)
{
	struct pattern *pattern = bpf_map_lookup_elem(MAP(patterns), &index);
	struct matching *m = *held;

	if (!pattern)
		return 1;
	bpf_probe_read_kernel(&m->pattern, sizeof(m->pattern), pattern);
	m->cgroup.pattern = index;
	m->in_path = m->in_pattern = m->star = m->resumed = 0;
	REPEAT(MATCH_STEPS, match_letter, held);
	return m->fits != 0;
}

INLINE void consider_cgroup(u64 id, const char *path)
{
	u32 only = 0;
	struct matching *m = bpf_map_lookup_elem(MAP(matching), &only);
	struct watcher *state = watcher_state();

	if (!m || !state)
		return;
	m->fits = 0;
	bpf_probe_read_kernel_str(m->cgroup.path, CGROUP_PATH_SIZE, path);
	REPEAT(state->patterns, match_pattern, &m);
	if (m->fits && bpf_map_update_elem(MAP(watched), &id, &m->cgroup, 0))
		__sync_fetch_and_add(&state->missed, 1);
}
